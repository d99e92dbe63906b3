"""One try's work as a candidate for the branch: merged, committed and checked, but not judged."""

from treadle.activities.task_file import changes_nothing, with_ticks
from treadle.activities.work import (
    Work,
    as_begun,
)
from treadle.checks.runner import Rehearsal, run_checks
from treadle.checks.undone import undone_tasks
from treadle.checks.written_tests import clash, commit_with_tests, without_the_coders_tests
from treadle.core.outcome import Outcome
from treadle.core.plan import task_at
from treadle.core.preparation import pending_tests, whole_of
from treadle.core.results import CheckResults
from treadle.git.command import line, records
from treadle.git.commits import commit_work
from treadle.git.store import Store
from treadle.protocol.activities import Land
from treadle.protocol.ending import How
from treadle.protocol.events import Notice
from treadle.protocol.preparation import WrittenTests
from treadle.protocol.tasks import mark
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

_BY_THEMSELVES = "A task's written tests are run without the test files that its coder adds or changes."


class Candidate:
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
        self.rehearsal: Rehearsal | None = None

    async def _take_up_the_tests(self, tests: WrittenTests) -> None:
        effort = self.standing.effort(self.iteration.task)
        self.onto = await commit_with_tests(self.store, tests.commit, self.onto, self.iteration.started_at)
        if effort.awaits_review and effort.unmerged:
            # No agent has had a turn, and the work that waits is not on the branch.
            self.iteration = self.iteration.but(
                base=line(await self.store.git("rev-parse", f"{effort.unmerged}^"))
            )
            self.work = self.work.but(tree=await self.store.tree_of(effort.unmerged))

    async def _markers_left(self) -> list[str]:
        """Where the work still shows a conflict. Only a merge's own markers carry a commit id."""

        async def marked(tree: str) -> set[str]:
            found = await self.store.git("grep", "-lzIE", "^(<{7}|>{7}) [0-9a-f]{40}", tree, check=False)
            return {record.partition(":")[2] for record in records(found)}

        if self.standing.effort(self.iteration.task).unmerged is None:
            return []
        return sorted(await marked(self.work.tree) - await marked(self.iteration.base))

    async def _merge(self, changed: bool) -> str | None:
        """The work on top of the newest head, or None where they conflict."""
        head = self.onto
        if self.tests and await clash(self.store, self.tests, self.standing.head):
            return None
        if not changed:
            return await self.store.tree_of(head)
        if head == self.iteration.base:
            return self.work.tree
        if self.tests:
            merged = await self.store.merge_since(self.iteration.base, head, self.work.tree)
        else:
            merged = await self.store.merge(head, await self._commit(self.work.tree, self.iteration.base))
        return None if merged.conflicts else merged.tree

    async def _as_merged(self, outcome: Outcome, tree: str) -> Outcome:
        self.undone = await undone_tasks(self.store, self.call.state, tree)
        claims = bool(self.task and not self.task.acceptance_criteria) and outcome.handoff.status == "done"
        shows_nothing = claims and await changes_nothing(self.folder, tree)
        return outcome.but(undone=self.undone, nothing_to_show=shows_nothing)

    def _may_close(self, outcome: Outcome) -> bool:
        return bool(self.task and self.task.acceptance_criteria) or outcome.handoff.status == "done"

    async def _fails_by_itself(self, tests: WrittenTests, tree: str) -> CheckResults | None:
        """The task's own checks go first, without the coder's tests. If they fail, no suite is run."""
        bare = await without_the_coders_tests(self.store, tests, self.onto, tree)
        commit = await self._ticked_commit(bare, closing=True)
        checked = await self._check(commit, only_tasks=True)
        if bare != tree and not checked.passed:
            self.remarks.append(_BY_THEMSELVES)
        return None if checked.passed else checked

    async def _commit(self, tree: str, parent: str) -> str:
        return await commit_work(self.store, self.iteration, self.work.account, tree, parent)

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
            rehearsal=self.rehearsal,
        )
