"""Evaluating an iteration: merge, check, judge, confirm. Nothing here reaches beyond the run's folder."""

import asyncio
from pathlib import PurePosixPath

from treadle.activities.candidate import Candidate
from treadle.activities.confirmation import confirm
from treadle.activities.gains import judge_by_samples
from treadle.activities.memory import proposed
from treadle.activities.next_handoff import leave_handoff, with_drops_listed
from treadle.activities.outcome import explained, outcome_of, review_of
from treadle.activities.planning import land_plan
from treadle.activities.unchecked import land_unchecked
from treadle.activities.work import (
    Evaluation,
    Landing,
    ReadyForReview,
    journal_for,
    role_of,
    work_of,
)
from treadle.activities.writing_tests import freeze_written, land_tests
from treadle.checks.histories import carry_over
from treadle.checks.protection.conflicts import file_resolutions
from treadle.core import acceptance
from treadle.core.closing import closes
from treadle.core.judge import judge_conflict, judge_held
from treadle.core.measure import measure_of
from treadle.core.outcome import Judgement, Outcome
from treadle.core.preparation import landed_tests
from treadle.core.results import CheckResults
from treadle.git.mentions import may_read
from treadle.protocol.activities import Done, Evaluated, Land
from treadle.protocol.ending import How
from treadle.protocol.events import Notice
from treadle.protocol.preparation import WrittenTests
from treadle.protocol.standing import FINISH, REMOVED
from treadle.protocol.text import one_line
from treadle.storage.folder import RunFolder
from treadle.storage.handoffs import Handoffs
from treadle.storage.meter import iteration_spend
from treadle.storage.stop_marker import raise_if_stopped

_UNDONE = "The last iteration put back all the files of finished tasks, whose work must be done again:"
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


class _Evaluator(Candidate):
    async def evaluate(self) -> Evaluation:
        if self.iteration.task == REMOVED:
            return Evaluation(await land_unchecked(self.folder, self.call.state, self.iteration, self.work))
        land = _PREPARATIONS.get(role_of(self.folder, self.iteration))
        if self.tests and not land:
            await self._take_up_the_tests(self.tests)
        outcome = await outcome_of(self.folder, self.call, self.iteration, self.work)
        if outcome.changed:
            outcome = outcome.but(
                unseen=Handoffs(self.folder).first_sight(self.work.tree, self.iteration.number)
            )
        if land:
            return Evaluation(await land(self.folder, self.call, self.work, outcome))
        memory, self.notices = await proposed(self.store, self.call.state, self.work.handoff, self.work.tree)
        self.standing = self.standing.but(memory=memory)
        markers = await self._markers_left()
        if self.standing.is_merging and not markers and not await self._takes_the_resolution(outcome):
            return Evaluation(await self._hand_back(outcome, markers))
        if markers or (tree := await self._merge(outcome.changed)) is None:
            return Evaluation(await self._hand_back(outcome, markers))
        outcome = await self._as_merged(outcome, tree)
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

    async def _check_with_ticks(self, outcome: Outcome, tree: str) -> CheckResults:
        """The tick belongs in the commit that is checked, so it is guessed.

        A wrong guess costs a second run only of checks that may read the task file.
        """
        guess = self._may_close(outcome)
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
