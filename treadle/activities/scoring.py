"""Scoring an iteration's tries. It leaves only journal entries, which the winner's evaluation reuses."""

from collections.abc import Sequence

from treadle.activities.candidate import Candidate
from treadle.activities.outcome import outcome_of
from treadle.activities.work import Start, Work, journal_for, work_of
from treadle.checks.runner import Rehearsal
from treadle.core import measure
from treadle.core.closing import closes
from treadle.core.outcome import Outcome, is_error
from treadle.core.plan import task_at
from treadle.core.ranking import Flaw, Score, Scores, noise_of
from treadle.core.results import CheckResults
from treadle.protocol.activities import Land
from treadle.protocol.standing import REMOVED, CheckMark
from treadle.protocol.state import Iteration
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run


async def score_tries(folder: RunFolder, calls: Sequence[Land]) -> Scores:
    prd, state, iteration = frozen_run(folder).prd, calls[0].state, calls[0].iteration
    works = [await work_of(folder, call.iteration) for call in calls]
    if iteration.task == REMOVED:
        return Scores(
            each=tuple(unchecked_score(folder, c.iteration, w) for c, w in zip(calls, works, strict=True))
        )
    scorers = [_Scorer(folder, call, work) for call, work in zip(calls, works, strict=True)]
    fits = [await scorer.merge() for scorer in scorers]
    if not all(fits):
        # Like is compared with like, so all are checked where they began.
        at_base = state.but(standing=state.standing.but(head=iteration.base))
        scorers = [_Scorer(folder, one.call.but(state=at_base), one.work) for one in scorers]
        for scorer in scorers:
            await scorer.merge()
    each = tuple([await scorer.score(fits=fit) for scorer, fit in zip(scorers, fits, strict=True)])
    has_rounds = prd.review and state.standing.effort(iteration.task).times_sent_back < prd.review.max_rounds
    return Scores(
        each=each,
        lower_is_better=bool(prd.progress and prd.progress.direction == "down"),
        noise=noise_of(prd, state.standing),
        may_review=bool(has_rounds) and prd.reviews(task_at(prd, iteration.task)),
    )


def unchecked_score(
    folder: RunFolder, iteration: Iteration, work: Work, *, errored: bool = False, fits: bool = True
) -> Score:
    start = journal_for(folder, iteration).get("start", Start)
    has_dropped = any(path != frozen_run(folder).task_file for path in work.dropped)
    is_unchanged = start is None or work.tree == start.tree
    flaws = {
        Flaw.DROPPED: has_dropped,
        Flaw.GAVE_UP: work.handoff.status == "blocked",
        Flaw.ERRORED: errored,
        Flaw.UNCHANGED: is_unchanged,
        Flaw.CHANGES_TESTS: bool(work.asked),
        Flaw.CONFLICTS: not fits,
    }
    return Score(
        try_number=iteration.try_number,
        tree=work.tree,
        diff=work.diff,
        flaw=next((flaw for flaw, has in flaws.items() if has), None),
        closes=work.handoff.status == "done",
    )


class _Scorer(Candidate):
    outcome: Outcome
    tree: str | None

    async def merge(self) -> bool:
        self.rehearsal = Rehearsal(self.iteration.try_number, asked=tuple(self.work.reasons))
        if self.tests:
            await self._take_up_the_tests(self.tests)
        self.outcome = await outcome_of(self.folder, self.call, self.iteration, self.work)
        self.tree = None if await self._markers_left() else await self._merge(self.outcome.changed)
        return self.tree is not None

    async def score(self, *, fits: bool) -> Score:
        outcome, tree = self.outcome, self.tree
        score = unchecked_score(
            self.folder, self.iteration, self.work, errored=is_error(outcome.ending), fits=fits
        )
        if tree is None or not (outcome.changed or (outcome.attended and not outcome.errored)):
            return score.but(closes=False)
        outcome = await self._as_merged(outcome, tree)
        checked = self.tests and await self._fails_by_itself(self.tests, tree)
        checked = checked or await self._check(
            await self._ticked_commit(tree, closing=self._may_close(outcome))
        )
        # A bare claim must not outrank work.
        has_worked = outcome.changed or self.standing.effort(outcome.task).changed_files
        is_claim = self.task is not None and not self.task.acceptance_criteria
        closed = closes(self.prd, self.standing, outcome, checked) and (has_worked or not is_claim)
        return score.but(
            commit=checked.commit,
            checks=tuple(CheckMark(name=check.name, passed=check.passed) for check in checked.checks),
            failing_tests=tuple(test for one in checked.checks if not one.passed for test in one.failures),
            tests_passing=0 if checked.passed else sum(map(measure.count_of, checked.checks)),
            measure=self._measure(outcome, checked, closed=closed),
            closes=closed,
        )

    def _measure(self, outcome: Outcome, checked: CheckResults, *, closed: bool) -> float | None:
        if self.prd.progress:
            # The same files get no second chance at a lucky sample.
            return checked.number if outcome.changed else self.standing.measure
        counted = measure.measure_of(self.prd, checked, self.standing.tasks) or 0
        return counted + (closed and self.task is not None) - len(outcome.undone)
