"""Evaluating an iteration: merge, check, judge, confirm. Nothing here reaches beyond the run's folder."""

import asyncio
from pathlib import PurePosixPath

from treadle.activities.confirmation import confirm
from treadle.activities.gains import judge_by_samples
from treadle.activities.memory import proposed
from treadle.activities.next_handoff import leave_handoff, with_drops_listed
from treadle.activities.outcome import explained, outcome_of, review_of
from treadle.activities.planning import land_plan
from treadle.activities.task_file import changes_nothing, with_ticks
from treadle.activities.unchecked import land_unchecked
from treadle.activities.work import (
    Evaluation,
    Landing,
    ReadyForReview,
    Work,
    as_begun,
    journal_for,
    role_of,
    work_of,
)
from treadle.activities.writing_tests import freeze_written, land_tests
from treadle.checks.histories import carry_over
from treadle.checks.protection.conflicts import file_resolutions
from treadle.checks.runner import run_checks
from treadle.checks.undone import undone_tasks
from treadle.checks.written_tests import clash, commit_with_tests, without_the_workers_tests
from treadle.core import acceptance
from treadle.core.closing import closes
from treadle.core.judge import judge_conflict, judge_held
from treadle.core.measure import measure_of
from treadle.core.outcome import Judgement, Outcome
from treadle.core.plan import task_at
from treadle.core.preparation import landed_tests, pending_tests, whole_of
from treadle.core.results import CheckResults
from treadle.git.command import line, records
from treadle.git.commits import commit_work
from treadle.git.mentions import may_read
from treadle.git.store import Store
from treadle.protocol.activities import Done, Evaluated, Land
from treadle.protocol.ending import How
from treadle.protocol.events import Notice
from treadle.protocol.preparation import WrittenTests
from treadle.protocol.standing import FINISH, REMOVED
from treadle.protocol.tasks import mark
from treadle.protocol.text import one_line
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.handoffs import Handoffs
from treadle.storage.meter import iteration_spend
from treadle.storage.stop_marker import raise_if_stopped

_UNDONE = "The last iteration put back all the files of finished tasks, whose work must be done again:"
_BY_THEMSELVES = "A task's written tests are run without the test files that its worker adds or changes."
_PREPARATIONS = {"plan": land_plan, "test": land_tests}
_ROUNDS_USED = "The reviewer has used its rounds without approving, so the checks alone judged this work."


async def collect_work(folder: RunFolder, call: Land) -> Done:
    """From here on the iteration has no need of its working copy."""
    journal_for(folder, call.iteration).put("locks", await work_of(folder, call.iteration))
    return Done()


async def evaluate_iteration(folder: RunFolder, call: Land) -> Evaluated:
    raise_if_stopped(folder)
    evaluator = _Evaluator(folder, call, await work_of(folder, call.iteration))
    role = role_of(folder, call.iteration)
    key = f"landing/{role if role in _PREPARATIONS else 'reviewed' if call.review else 'checked'}"
    evaluation = await journal_for(folder, call.iteration).once(key, Evaluation, evaluator.evaluate)
    spend = iteration_spend(folder, call.iteration.number)
    return Evaluated(next="deliver" if isinstance(evaluation.root, Landing) else "review", spend=spend)


class _Evaluator:
    def __init__(self, folder: RunFolder, call: Land, work: Work) -> None:
        self.folder, self.call, self.work = folder, call, work
        frozen, self.store = frozen_run(folder), Store(folder)
        self.loaded, self.prd, self.standing = frozen.loaded, frozen.prd, call.state.standing
        self.iteration = as_begun(folder, call.iteration)
        if call.ending.how in (How.FINISHED, How.LIMIT) and not call.ending.waits:
            self.standing = self.standing.heard_by(self.iteration.number)
        self.task = task_at(self.prd, self.iteration.task)
        self.task_file, self.tests = frozen.task_file, pending_tests(frozen.loaded, self.task)
        self.onto = self.standing.head
        """What the work is merged with: the head, and the task's written tests."""
        self.undone: tuple[int, ...] = ()
        self.remarks: list[str] = []
        self.notices: list[Notice] = []

    async def evaluate(self) -> Evaluation:
        if self.iteration.task == REMOVED:
            return Evaluation(await land_unchecked(self.folder, self.call.state, self.iteration, self.work))
        land = _PREPARATIONS.get(role_of(self.folder, self.iteration))
        if self.tests and not land:
            await self._take_up_the_tests(self.tests)
        outcome = await outcome_of(self.folder, self.call, self.iteration, self.work)
        if land:
            return Evaluation(await land(self.folder, self.call, self.work, outcome))
        memory, self.notices = await proposed(self.store, self.call.state, self.work.handoff, self.work.tree)
        self.standing = self.standing.but(memory=memory)
        markers = await self._markers_left()
        if self.standing.is_merging and not markers and not await self._takes_the_resolution(outcome):
            return Evaluation(await self._hand_back(outcome, markers))
        clashes = self.tests and await clash(self.store, self.tests, self.standing.head)
        if markers or clashes or (tree := await self._merge(outcome.changed)) is None:
            return Evaluation(await self._hand_back(outcome, markers))
        self.undone = await undone_tasks(self.store, self.call.state, tree)
        outcome = outcome.but(undone=self.undone, nothing_to_show=await self._shows_nothing(outcome, tree))
        if self.tests and (checked := await self._fails_by_itself(self.tests, tree)):
            return Evaluation(await self._hold(outcome, tree, checked, self.tests))
        checked = await self._check_with_ticks(outcome, tree)
        if self.tests and not closes(self.prd, self.standing, outcome, checked):
            return Evaluation(await self._hold(outcome, tree, checked, self.tests))
        judgement, checked = await judge_by_samples(
            self.folder, self.standing, outcome, checked, self.iteration.number
        )
        if judgement.closed and self.prd.review and self.prd.reviews(self.task) and self.call.review is None:
            if self.standing.effort(self.iteration.task).times_sent_back < self.prd.review.max_rounds:
                return Evaluation(ReadyForReview(commit=checked.commit))
            self.notices.append(Notice(text=_ROUNDS_USED))
        judgement = judgement.but(
            standing=await with_drops_listed(self.store, self.standing.head, judgement.standing, self.work)
        )
        if self.tests and judgement.closed:
            await freeze_written(self.folder, self.iteration, self.tests, self.standing.head)
        if judgement.closed and acceptance.looks_done(judgement.standing):
            judgement, checked = await self._confirm(judgement)
        return Evaluation(await self._finish(outcome, judgement, checked.commit, checked))

    async def _take_up_the_tests(self, tests: WrittenTests) -> None:
        effort = self.standing.effort(self.iteration.task)
        self.onto = await commit_with_tests(self.store, tests.commit, self.onto, self.iteration.started_at)
        if effort.awaits_review and effort.unmerged:
            # No agent has had a turn, and the work that waits is not on the branch.
            self.iteration = self.iteration.but(
                base=line(await self.store.git("rev-parse", f"{effort.unmerged}^"))
            )
            self.work = self.work.but(tree=await self.store.tree_of(effort.unmerged))

    async def _fails_by_itself(self, tests: WrittenTests, tree: str) -> CheckResults | None:
        """The task's own checks go first, without the worker's tests. If they fail, no suite is run."""
        bare = await without_the_workers_tests(self.store, tests, self.onto, tree)
        commit = await self._ticked_commit(bare, closing=True)
        checked = await self._check(commit, only_tasks=True)
        if bare != tree and not checked.passed:
            self.remarks.append(_BY_THEMSELVES)
        return None if checked.passed else checked

    async def _hold(self, outcome: Outcome, tree: str, checked: CheckResults, tests: WrittenTests) -> Landing:
        commit = await self._commit(tree, self.onto)
        judgement = judge_held(
            self.prd,
            self.standing,
            outcome,
            checked,
            None if commit == self.onto else commit,
            may_dispute=not tests.dispute,
        )
        standing = await with_drops_listed(self.store, self.standing.head, judgement.standing, self.work)
        judgement = judgement.but(standing=standing)
        return await self._finish(outcome, judgement, commit, checked, held=True)

    async def _shows_nothing(self, outcome: Outcome, tree: str) -> bool:
        claims = bool(self.task and not self.task.acceptance_criteria) and outcome.handoff.status == "done"
        return claims and await changes_nothing(self.folder, tree)

    async def _markers_left(self) -> list[str]:
        """Where the work still shows a conflict. Only a merge's own markers carry a commit id."""

        async def marked(tree: str) -> set[str]:
            found = await self.store.git("grep", "-lzIE", "^(<{7}|>{7}) [0-9a-f]{40}", tree, check=False)
            return {record.partition(":")[2] for record in records(found)}

        if self.standing.effort(self.iteration.task).unmerged is None:
            return []
        return sorted(await marked(self.work.tree) - await marked(self.iteration.base))

    async def _takes_the_resolution(self, outcome: Outcome) -> bool:
        """Not every conflict with a new base shows markers, so an agent must have seen them through."""
        if (
            not outcome.attended
            or outcome.ending.how is not How.FINISHED
            or outcome.handoff.status == "blocked"
        ):
            return False
        conflicts = self.standing.effort(FINISH).conflicts
        changed = {change.path for change in await self.store.changes(self.standing.head, self.work.tree)}
        if given_up := [path for path in conflicts if path not in changed]:
            self.standing, paths = self.standing.with_dropped(given_up), one_line(", ".join(given_up), 500)
            self.notices.append(Notice(text=f"The resolution keeps nothing of the run's changes to: {paths}"))
        await file_resolutions(self.folder, conflicts, given_up, self.standing.delivered)
        return True

    async def _hand_back(self, outcome: Outcome, markers: list[str]) -> Landing:
        commit = await self._commit(self.work.tree, self.iteration.base)
        waiting = None if self.tests and commit == self.iteration.base else commit
        judgement = judge_conflict(
            self.prd, self.standing, outcome, waiting, again=bool(markers) or self.standing.is_merging
        )
        if markers:
            paths = one_line(", ".join(markers), 2_000)
            judgement = judgement.telling(f"The work cannot land while conflict markers remain in: {paths}")
        standing = await with_drops_listed(self.store, self.standing.head, judgement.standing, self.work)
        return await self._finish(outcome, judgement.but(standing=standing), commit, None)

    async def _merge(self, changed: bool) -> str | None:
        """The work on top of the newest head, or None where they conflict."""
        head = self.onto
        if not changed:
            return await self.store.tree_of(head)
        if head == self.iteration.base:
            return self.work.tree
        if self.tests:
            merged = await self.store.merge_since(self.iteration.base, head, self.work.tree)
        else:
            merged = await self.store.merge(head, await self._commit(self.work.tree, self.iteration.base))
        return None if merged.conflicts else merged.tree

    async def _commit(self, tree: str, parent: str) -> str:
        return await commit_work(self.store, self.iteration, self.work.account, tree, parent)

    async def _check_with_ticks(self, outcome: Outcome, tree: str) -> CheckResults:
        """The tick belongs in the commit that is checked, so it is guessed.

        A wrong guess costs a second run only of checks that may read the task file.
        """
        guess = bool(self.task and self.task.acceptance_criteria) or outcome.handoff.status == "done"
        checked = await self._check(await self._ticked_commit(tree, closing=guess))
        if not (self.task_file and self.task) or closes(self.prd, self.standing, outcome, checked) == guess:
            return checked
        commit = await self._ticked_commit(tree, closing=not guess)
        criteria = [*self.prd.acceptance_criteria, *self.task.acceptance_criteria]
        commands = "\n".join(one.run for one in (*criteria, self.prd.progress) if one)
        if await may_read(self.store, tree, commands, PurePosixPath(self.task_file).name):
            return await self._check(commit)
        await asyncio.to_thread(carry_over, self.folder, criteria, checked.commit, commit)
        return checked.but(commit=commit)

    async def _ticked_commit(self, tree: str, *, closing: bool) -> str:
        statuses = mark(self.standing.tasks, self.undone, "open")
        if closing and self.task:
            whole = whole_of(self.loaded, self.task)
            statuses = mark(statuses, [self.iteration.task, *([] if whole is None else [whole])], "claimed")
        return await self._commit(await with_ticks(self.folder, tree, statuses), self.standing.head)

    async def _check(self, commit: str, *, only_tasks: bool = False) -> CheckResults:
        tasks = [self.task] if self.task else []
        return await run_checks(
            self.folder,
            commit,
            iteration=self.iteration.number,
            key=commit,
            tasks=tasks,
            only_tasks=only_tasks,
        )

    async def _confirm(self, judgement: Judgement) -> tuple[Judgement, CheckResults]:
        found = await confirm(
            self.folder,
            judgement.standing,
            iteration=self.iteration.number,
            key=f"{judgement.standing.head}-confirm",
            when=self.iteration.started_at,
            since=self.standing.head,
        )
        self.remarks += found.remarks
        self.notices += filter(None, [found.notice])
        put_back = found.standing.head != judgement.standing.head and not found.standing.accepted
        result = "no_progress" if put_back else judgement.result if found.remarks else "progress"
        return judgement.but(standing=found.standing, result=result), found.checked

    async def _finish(
        self,
        outcome: Outcome,
        judgement: Judgement,
        commit: str,
        checked: CheckResults | None,
        *,
        held: bool = False,
    ) -> Landing:
        judgement, notices = explained(self.folder, self.call, self.work, judgement)
        reverted = checked if judgement.result == "reverted" else None
        aside = checked if reverted or held else None
        if self.undone and not aside:
            names = one_line(", ".join(self.prd.tasks[index].id for index in self.undone), 500)
            self.remarks.append(f"{_UNDONE} {names}")
        ref = (
            f"{'waiting' if held else judgement.result}/{self.iteration.key}"
            if aside or checked is None
            else None
        )
        await self.store.keep(ref or "head", commit)
        Handoffs(self.folder).first_sight(await self.store.tree_of(commit), self.iteration.number)
        standing = leave_handoff(
            self.folder,
            judgement.standing,
            self.iteration,
            self.work,
            judgement.feedback,
            None if ref else checked,
            remarks=self.remarks,
            taken_back=[check for check in aside.checks if not check.passed] if aside else (),
            fruitless=(outcome.errored or not outcome.attended) and not outcome.changed,
        )
        return Landing(
            commit=commit,
            standing=standing,
            result=judgement.result,
            measure=measure_of(self.prd, reverted, standing.tasks) if reverted else standing.measure,
            ref=ref,
            notices=(*self.notices, *notices),
            undone=self.undone,
            review=review_of(self.folder, self.call),
            addition=landed_tests(self.loaded, self.task, commit) if judgement.closed and not ref else None,
        )
