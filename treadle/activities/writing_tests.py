"""Landing a test writer's turn: its tests are proved to fail, and wait beside the branch for the work."""

from treadle.activities.next_handoff import failing_on_the_branch, leave_handoff, with_drops_listed
from treadle.activities.work import Landing, Work, journal_for
from treadle.agents.preflight import describe_agent
from treadle.checks.histories import excused_tests
from treadle.checks.proof import Proof, Prover, criteria_from
from treadle.checks.protection.frozen_tests import file_for_review, freeze_tests
from treadle.checks.written_tests import versions_to_freeze, with_tests
from treadle.core.assignment import Assignment
from treadle.core.judge import judge_unlanded
from treadle.core.outcome import Outcome
from treadle.core.patience import is_the_last_chance
from treadle.core.plan import task_at
from treadle.core.preparation import Addition, pending_tests
from treadle.core.results import CheckResult
from treadle.core.trim import trim
from treadle.git.commits import commit_work
from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.protocol.activities import Land
from treadle.protocol.events import IterationResult, Notice, RedCheck
from treadle.protocol.preparation import Preparation, WrittenTests
from treadle.protocol.state import Iteration
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import safe_line

_TESTS_NAMED = 10
_MOST_TESTS = 200
_RED_OUTPUT = 2_000


async def land_tests(folder: RunFolder, call: Land, work: Work, outcome: Outcome) -> Landing:
    return await _Tests(folder, call, work, outcome).land()


async def freeze_written(folder: RunFolder, iteration: Iteration, written: WrittenTests, head: str) -> None:
    """As they land. What is frozen is their first form: a revision waits for review like any changed test."""
    store, journal, first = Store(folder), journal_for(folder, iteration), (written.revises or written).commit

    async def work_out() -> _Versions:
        return _Versions(files=await versions_to_freeze(store, first, head))

    await freeze_tests(folder, (await journal.once("pins", _Versions, work_out)).files)
    if written.revises:
        task = task_at(frozen_run(folder).prd, iteration.task)
        unrevised = await with_tests(store, first, f"{written.commit}^")
        why = f"A test writer revised it after a dispute: {written.dispute} Its answer: {written.summary}"
        for change in await store.changes(unrevised, written.commit):
            file_for_review(folder, change.path, why, task.id if task else None)


class _Versions(Value):
    files: dict[str, Entry | None]


class _Tests:
    def __init__(self, folder: RunFolder, call: Land, work: Work, outcome: Outcome) -> None:
        self.folder, self.iteration, self.work, self.outcome = folder, call.iteration, work, outcome
        loaded, self.store = frozen_run(folder).loaded, Store(folder)
        self.prd, self.standing, self.task = loaded.prd, call.state.standing, loaded.prd.tasks[outcome.task]
        earlier = pending_tests(loaded, self.task)
        self.disputed = earlier if self.standing.effort(outcome.task).dispute else None
        if earlier and not self.disputed:
            # They clash with another lane's, and are written anew.
            self.task = self.task.but(acceptance_criteria=())
        self.commit, self.proof = self.iteration.base, Proof()

    async def land(self) -> Landing:
        handoff = self.work.handoff
        self.commit = await commit_work(
            self.store, self.iteration, self.work.account, self.work.tree, self.iteration.base
        )
        if self.task.acceptance_criteria and not self.disputed:
            # An amendment has given the task checks of the user's own.
            return await self._conclude("no_progress", None, "", stalls=False)
        if not (self.outcome.had_its_chance or handoff.status == "done"):
            return await self._conclude("no_progress", None, self.outcome.ending.detail, stalls=False)
        if self.disputed:
            return await self._answer(self.disputed)
        if handoff.status == "blocked":
            return await self._conclude("no_progress", None, "", stalls=True)
        if handoff.status == "done" and not handoff.checks:
            return await self._conclude("untested", WrittenTests(summary=handoff.summary), "", stalls=False)
        self.task = self.task.but(acceptance_criteria=criteria_from(handoff.checks, self.prd))
        if not (fault := await self._fault()):
            self.task = self.task.but(acceptance_criteria=self.proof.criteria)
            return await self._conclude("tested", await self._written(), "", stalls=False)
        if is_the_last_chance(self.prd, self.standing, self.outcome.task):
            given_up = WrittenTests(summary=f"No test was proved to fail without it. {fault}")
            return await self._conclude("untested", given_up, "", stalls=False)
        return await self._conclude("sent_back", None, f"The tests were not taken. {fault}", stalls=True)

    async def _answer(self, disputed: WrittenTests) -> Landing:
        """There is one answer. A revision that is not proved leaves the tests as they were."""
        dispute = self.standing.effort(self.outcome.task).dispute
        said = f"The disputed tests stand. A second test writer says: {self.work.handoff.summary}"
        if self.work.tree != await with_tests(self.store, disputed.commit, self.iteration.base):
            if not (fault := await self._fault()):
                revised = (await self._written()).but(dispute=dispute, revises=disputed)
                said = "The disputed tests were revised. The change will wait for a person's review."
                return await self._conclude("tested", revised, said, stalls=False)
            said, self.proof = (
                f"The disputed tests stand, since their revision was not taken. {fault}",
                Proof(),
            )
        return await self._conclude("tested", disputed.but(dispute=dispute), said, stalls=False)

    async def _fault(self) -> str:
        if not self.task.acceptance_criteria:
            return 'The handoff needs the status "done" and its "checks".'
        if self.commit == self.iteration.base:
            return "No test file was added or extended."
        excused = excused_tests(self.folder, self.prd.acceptance_criteria[0])
        failing = {*failing_on_the_branch(self.folder, self.standing), *map(safe_line, excused)}
        prover = Prover(
            self.folder, self.iteration.number, self.task, self.commit, self.work.handoff.summary, failing
        )
        self.proof = await prover.prove()
        return self.proof.fault

    async def _written(self) -> WrittenTests:
        assignment = journal_for(self.folder, self.iteration).require("assignment", Assignment)
        return WrittenTests(
            summary=self.work.handoff.summary,
            author=describe_agent(assignment.agent),
            commit=self.commit,
            files=tuple(one.path for one in await self.store.changes(self.iteration.base, self.commit)),
            tests=tuple(one_line(test, 120) for test in self.proof.tests[:_TESTS_NAMED]),
            defines=self.proof.defines[:_MOST_TESTS],
        )

    async def _conclude(
        self, result: IterationResult, written: WrittenTests | None, remark: str, *, stalls: bool
    ) -> Landing:
        index, addition = self.outcome.task, None
        has_commit = self.commit != self.iteration.base
        ref = f"tests/{self.iteration.key}" if has_commit else None
        standing = self.standing.with_effort(index, draft=self.commit if has_commit and not written else None)
        outcome = self.outcome
        if written:
            # The coder starts afresh, unless it has only been waiting for the answer to its dispute.
            standing = standing.with_effort(index, dispute="", best_count=0, stalled=0)
            standing = standing if self.disputed else standing.with_effort(index, rung=0)
            outcome = outcome.but(handoff=outcome.handoff.but(status="done"))
            addition = Addition(
                tasks=(self.task if written.commit else self.task.but(acceptance_criteria=()),),
                preparation=Preparation(tests={self.task.id: written}),
            )
        judgement = judge_unlanded(self.prd, standing, outcome, result, stalls=stalls)
        if ref:
            await self.store.keep(ref, self.commit)
        feedback = [*judgement.feedback, *filter(None, [remark])]
        # The coder needs to see only that they fail. Their writer needs to see why.
        shown = [
            one.but(output=trim(one.output, _RED_OUTPUT)) if written else one for one in self.proof.results
        ]
        shown = [] if result == "untested" else shown
        standing = await with_drops_listed(self.store, self.standing.head, judgement.standing, self.work)
        standing = leave_handoff(
            self.folder, standing, self.iteration, self.work, feedback, None, taken_back=shown
        )
        if written and not written.commit:
            remark = f"Task {self.task.id} gets no tests, so it can only be claimed. {written.summary}"
        level = "info" if result == "tested" else "warning"
        return Landing(
            commit=self.commit,
            standing=standing,
            result=result,
            measure=standing.measure,
            ref=ref,
            notices=(Notice(level=level, text=remark),) if remark and result != "no_progress" else (),
            addition=addition,
            red=tuple(self._red(one) for one in shown if written),
        )

    def _red(self, result: CheckResult) -> RedCheck:
        """Where its tests could not be loaded, it names none, and all that were added stand for them."""
        named = [test for test in self.proof.tests if test in result.failures] or self.proof.tests
        tests = tuple(one_line(test) for test in named[:_MOST_TESTS])
        return RedCheck(name=result.name, commit=self.commit, tests=tests, output=result.output)
