"""Judging one iteration: from what the checks found to the run's new standing."""

from treadle.core import measure, plan
from treadle.core.closing import (
    awaits_telling,
    breaks_more,
    closes,
    left_broken,
    turned_green,
    why_not_done,
)
from treadle.core.measure import Versus
from treadle.core.outcome import Judgement, Outcome
from treadle.core.patience import conclude
from treadle.core.results import CheckResults
from treadle.prd.schema import Prd
from treadle.protocol.events import IterationResult
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.tasks import all_closed, mark
from treadle.protocol.text import counted

_COMMITS_TO_REVIEW = 8
_MOST_WAITS_FOR_SETUP = 2
_KEPT_FOR_SETUP = (
    "The last iteration's change of dependencies made things worse, so it is not on the branch yet. "
    "It is in your files, and installed: finish it."
)
_BREAKS_MORE = "The work so far breaks what passed before. It lands once that is mended."
_SOME_DROPPED = (
    "The task stays open because changes were dropped. See that it is complete without them, or make them "
    "in a way that is allowed."
)


def judge(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> Judgement:
    task, closed = outcome.task, closes(prd, standing, outcome, checked)
    closed_a_task = closed and task != FINISH
    after = plan.reopen(prd, _with_the_work(prd, standing, outcome, checked), outcome.undone)
    if closed_a_task:
        for index in [task] if outcome.whole is None else [task, outcome.whole]:
            after = after.but(tasks=mark(after.tasks, [index], plan.closed_status(prd.tasks[index])))
    after = measure.taken(prd, after, checked)
    if turned_green(standing, checked) or (closed_a_task and prd.tasks[task].acceptance_criteria):
        after = after.but(evidenced=True)
    if (
        excused := outcome.awaits_setup
        and not closed
        and standing.effort(task).setups < _MOST_WAITS_FOR_SETUP
    ):
        standing, after = (
            one.with_effort(task, setups=one.effort(task).setups + 1) for one in (standing, after)
        )

    versus = measure.versus_best(prd, after)
    goal_met = closed and checked.passed and all_closed(after.tasks)
    worse = versus <= Versus.WORSE and not goal_met
    gainless = versus is Versus.SAME and not excused and _offers_only_a_gain(prd, standing, outcome, checked)
    if (worse or gainless) and outcome.changed and prd.on_regression == "revert":
        if excused:
            kept = Judgement(standing=standing.with_effort(task, unmerged=checked.commit), result="reverted")
            return conclude(prd, kept.telling(_KEPT_FOR_SETUP), outcome, stalls=False)
        why = measure.why_worse(prd, after) if worse else measure.why_no_gain(after)
        judgement = Judgement(standing=standing.with_effort(task, unmerged=None), result="reverted").telling(
            f"The last iteration was taken back, because {why}. Its changes are not in your files."
        )
        return conclude(prd, judgement, outcome, stalls=True)

    if versus is Versus.BETTER or (goal_met and versus is Versus.SAME):
        after = measure.as_best(after)
    elif prd.on_regression == "keep" and (outcome.changed or outcome.had_its_chance) and not excused:
        after = _track_drift(prd, after, drifting=worse and versus is Versus.PAST_TOLERANCE)
    progressed = (
        closed_a_task
        or versus is Versus.BETTER
        or (outcome.changed and after.effort(task).best_count > standing.effort(task).best_count)
        or (outcome.unseen and not measure.is_fine_grained(prd, standing, checked))
    )
    if progressed:
        after = after.with_effort(task, stalled=0)
    result: IterationResult = "worse" if worse else "progress" if progressed else "no_progress"
    judgement = Judgement(standing=after, result="sent_back" if outcome.sent_back else result, closed=closed)
    if versus is Versus.SAME and after.compared and outcome.changed and not closed:
        judgement = judgement.telling(f"The last iteration set no new best: {measure.why_no_gain(after)}.")
    if awaits_telling(standing, outcome):
        judgement = judgement.telling(_SOME_DROPPED)
    elif outcome.handoff.status == "done" and not (closed or outcome.sent_back or outcome.unreviewed):
        judgement = judgement.telling(why_not_done(prd, after, outcome))
    return conclude(prd, judgement, outcome, stalls=not (progressed or outcome.sent_back or excused))


def judge_conflict(
    prd: Prd, standing: Standing, outcome: Outcome, commit: str | None, *, again: bool
) -> Judgement:
    """Work that cannot be merged goes back to an agent. Only failing to resolve it counts as stalling."""
    standing = standing.with_effort(outcome.task, unmerged=commit)
    return conclude(prd, Judgement(standing=standing, result="conflict"), outcome, stalls=again)


def judge_held(
    prd: Prd,
    standing: Standing,
    outcome: Outcome,
    checked: CheckResults,
    commit: str | None,
    *,
    may_dispute: bool,
) -> Judgement:
    """Work that does not pass its written tests yet. It waits with them, beside the branch."""
    task, before = outcome.task, standing.effort(outcome.task)
    effort = _with_the_work(prd, standing, outcome, checked).effort(task)
    progressed = (outcome.changed and effort.best_count > before.best_count) or (
        outcome.unseen and not measure.is_fine_grained(prd, standing, checked)
    )
    dispute = outcome.handoff.dispute if may_dispute else ""
    effort = effort.but(
        unmerged=commit, commits=(), dispute=dispute, stalled=0 if progressed else before.stalled
    )
    judgement = Judgement(
        standing=standing.with_effort(task, **dict(effort)),
        result="sent_back" if outcome.sent_back else "progress" if progressed else "no_progress",
    )
    if awaits_telling(standing, outcome):
        judgement = judgement.telling(_SOME_DROPPED)
    if breaks_more(prd, standing, outcome, checked):
        judgement = judgement.telling(_BREAKS_MORE)
    if dispute:
        outcome = outcome.but(handoff=outcome.handoff.but(status="continue"))
    return conclude(prd, judgement, outcome, stalls=not (progressed or dispute or outcome.sent_back))


def judge_unlanded(
    prd: Prd, standing: Standing, outcome: Outcome, result: IterationResult, *, stalls: bool
) -> Judgement:
    """A planner's or a test writer's turn, which leaves the branch as it is."""
    return conclude(prd, Judgement(standing=standing, result=result), outcome, stalls=stalls)


def _offers_only_a_gain(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> bool:
    """Whether the measure is all that could speak for the work."""
    if not measure.keeps_only_gains(prd) or standing.best is None:
        return False
    mends = measure.broken({score.name: score for score in measure.scores(prd, checked)}, standing.checks)
    return outcome.task == FINISH and not (checked.passed or mends)


def _with_the_work(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> Standing:
    effort = standing.effort(outcome.task)
    own_count = sum(measure.count_of(check) for check in checked.checks if check.task_id is not None)
    to_review = (checked.commit,) if prd.review and checked.commit != standing.head else ()
    on_its_word = outcome.task != FINISH and not prd.tasks[outcome.task].acceptance_criteria
    return standing.with_effort(
        outcome.task,
        best_count=max(effort.best_count, own_count),
        changed_files=effort.changed_files or outcome.changed,
        broke=left_broken(prd, standing, outcome, checked) if on_its_word else (),
        commits=(*effort.commits, *to_review)[-_COMMITS_TO_REVIEW:],
        times_sent_back=effort.times_sent_back + outcome.sent_back,
        awaits_review=outcome.unreviewed is not None,
        unmerged=None,
        conflicts=(),
    )


def _track_drift(prd: Prd, standing: Standing, *, drifting: bool) -> Standing:
    streak = standing.worse_streak + 1 if drifting else 0
    if streak < prd.drift.patience:
        return standing.but(worse_streak=streak)
    why = measure.why_worse(prd, standing)
    drift = f"For {counted(streak, 'iteration')} in a row the code has been worse than its best: {why}."
    return standing.but(worse_streak=streak, drift=drift)
