"""Judging one iteration: from what the checks found to the run's new standing."""

from treadle.core import ladder, measure, plan
from treadle.core.ending import Ending, How
from treadle.core.events import IterationResult
from treadle.core.halts import ERROR_WINDOW
from treadle.core.measure import Versus
from treadle.core.note import Note
from treadle.core.phrases import counted
from treadle.core.results import Inspection
from treadle.core.standing import FINISH, CheckScore, Standing
from treadle.core.text import one_line
from treadle.core.value import Value
from treadle.prd.schema import Agent, Prd

_COMMITS_TO_REVIEW = 8
_SET_ASIDE_REMEMBERED = 32
_PROVIDER_FAULTS = {How.PROVIDER_FAILED, How.PROVIDER_REFUSED}


class Attempt(Value):
    """What an iteration did, before any check has run."""

    task: int
    ending: Ending
    note: Note
    changed: bool
    unseen: bool
    """Its tree is one that the run has not seen before."""
    held_back: bool = False
    """A cap of the run cut it short."""
    outranked: bool = False
    """While it worked, another lane moved the run up the ladder, past its agent."""
    sent_back: bool = False
    """By the reviewer."""

    @property
    def errored(self) -> bool:
        return self.ending.how is How.ERRORED or self.ending.how in _PROVIDER_FAULTS

    @property
    def had_its_chance(self) -> bool:
        """Errors have breakers of their own, and a cap is not the agent's fault."""
        return not (self.errored or self.held_back or self.outranked)


class Verdict(Value):
    standing: Standing
    result: IterationResult
    closed: bool = False
    feedback: tuple[str, ...] = ()
    """For the next agent on this task."""
    climbed: bool = False
    """The task has passed to the next agent on the ladder."""

    def telling(self, *feedback: str) -> "Verdict":
        return self.but(feedback=(*self.feedback, *feedback))


def agent_for(prd: Prd, standing: Standing, task: int) -> Agent:
    return ladder.agents(prd, task)[ladder.rung_of(prd, standing, task)]


def ready_tasks(prd: Prd, standing: Standing) -> tuple[int, ...]:
    # Twice the lanes, because as many as there are lanes may be in hand already.
    return plan.ready(prd.tasks, standing.tasks, limit=2 * prd.parallel, begun=standing.efforts)


def closes(prd: Prd, standing: Standing, attempt: Attempt, inspection: Inspection) -> bool:
    """Whether the iteration finishes its task."""
    if attempt.sent_back or inspection.setup_failed:
        return False
    if attempt.task == FINISH:
        return inspection.passed
    if prd.tasks[attempt.task].acceptance_criteria:
        return all(check.passed for check in inspection.checks if check.task_id is not None)
    return (
        attempt.note.status == "done"
        and (attempt.changed or standing.effort(attempt.task).changed_files)
        and not _left_broken(prd, standing, attempt, inspection)
    )


def judge(prd: Prd, standing: Standing, attempt: Attempt, inspection: Inspection) -> Verdict:
    task, closed = attempt.task, closes(prd, standing, attempt, inspection)
    closed_a_task = closed and task != FINISH
    after = _with_the_work(prd, standing, attempt, inspection)
    if closed_a_task:
        after = after.but(tasks=plan.mark(after.tasks, [task], plan.closed_status(prd.tasks[task])))
    after = measure.taken(prd, after, inspection)

    versus = measure.versus_best(prd, after)
    goal_met = closed and inspection.passed and plan.all_closed(after.tasks)
    worse = versus <= Versus.WORSE and not goal_met
    if worse and attempt.changed and prd.on_regression == "revert":
        verdict = Verdict(standing=standing.with_effort(task, unmerged=None), result="reverted").telling(
            f"The last iteration was taken back, because {measure.why_worse(prd, after)}. "
            "Its changes are not in your files."
        )
        return _conclude(prd, verdict, attempt, stalls=True)

    if versus is Versus.BETTER or (goal_met and versus is Versus.SAME):
        after = measure.as_best(after)
    elif prd.on_regression == "keep" and (attempt.changed or attempt.had_its_chance):
        after = _track_drift(prd, after, drifting=worse and versus is Versus.PAST_TOLERANCE)
    progressed = (
        closed_a_task
        or versus is Versus.BETTER
        or (attempt.changed and after.effort(task).best_count > standing.effort(task).best_count)
        or (attempt.unseen and not measure.is_fine_grained(prd, standing, inspection))
    )
    if progressed:
        after = after.with_effort(task, stalled=0)
    result: IterationResult = "worse" if worse else "progress" if progressed else "no_progress"
    verdict = Verdict(standing=after, result="sent_back" if attempt.sent_back else result, closed=closed)
    if attempt.note.status == "done" and not closed and not attempt.sent_back:
        verdict = verdict.telling(_why_not_done(prd, after, task))
    return _conclude(prd, verdict, attempt, stalls=not (progressed or attempt.sent_back))


def judge_conflict(prd: Prd, standing: Standing, attempt: Attempt, commit: str, *, again: bool) -> Verdict:
    """Work that cannot be merged goes back to an agent. Only failing to resolve it counts as stalling."""
    standing = standing.with_effort(attempt.task, unmerged=commit)
    return _conclude(prd, Verdict(standing=standing, result="conflict"), attempt, stalls=again)


def _with_the_work(prd: Prd, standing: Standing, attempt: Attempt, inspection: Inspection) -> Standing:
    effort = standing.effort(attempt.task)
    own_count = sum(measure.count_of(check) for check in inspection.checks if check.task_id is not None)
    to_review = (inspection.commit,) if prd.review and inspection.commit != standing.head else ()
    on_its_word = attempt.task != FINISH and not prd.tasks[attempt.task].acceptance_criteria
    return standing.with_effort(
        attempt.task,
        best_count=max(effort.best_count, own_count),
        changed_files=effort.changed_files or attempt.changed,
        broke=_left_broken(prd, standing, attempt, inspection) if on_its_word else (),
        commits=(*effort.commits, *to_review)[-_COMMITS_TO_REVIEW:],
        times_sent_back=effort.times_sent_back + attempt.sent_back,
        unmerged=None,
    )


def _left_broken(
    prd: Prd, standing: Standing, attempt: Attempt, inspection: Inspection
) -> tuple[CheckScore, ...]:
    """What this task broke, now or in an earlier iteration, and has not mended."""
    before = {score.name: score for score in (*standing.checks, *standing.effort(attempt.task).broke)}
    return measure.broken(before, measure.scores(prd, inspection))


def _why_not_done(prd: Prd, standing: Standing, task: int) -> str:
    if task == FINISH or prd.tasks[task].acceptance_criteria:
        return "The last iteration said that it was done, but the checks disagree."
    cause = "its work broke a check" if standing.effort(task).changed_files else "no file has changed"
    return f"The last iteration said that this task was done, but it stays open because {cause}."


def _track_drift(prd: Prd, standing: Standing, *, drifting: bool) -> Standing:
    streak = standing.worse_streak + 1 if drifting else 0
    if streak < prd.drift.patience:
        return standing.but(worse_streak=streak)
    why = measure.why_worse(prd, standing)
    drift = f"For {counted(streak, 'iteration')} in a row the code has been worse than its best: {why}."
    return standing.but(worse_streak=streak, drift=drift)


def _conclude(prd: Prd, verdict: Verdict, attempt: Attempt, *, stalls: bool) -> Verdict:
    """Count the iteration against the breakers and the task's patience, and see what is ready next."""
    task, standing = attempt.task, _track_errors(prd, verdict.standing, attempt)
    stuck = False
    if verdict.closed and task != FINISH:
        standing = standing.without_efforts([task])
    else:
        standing, stuck = _track_patience(prd, standing, attempt, stalls=stalls)
        if ladder.rung_of(prd, standing, task) > ladder.rung_of(prd, verdict.standing, task):
            verdict = verdict.but(climbed=True).telling("The work has passed to you from another agent.")
    if stuck and task != FINISH:
        standing = _set_aside(prd, standing, task)
    ready = () if stuck and task == FINISH else ready_tasks(prd, standing)
    return verdict.but(standing=standing.but(ready=ready))


def _track_errors(prd: Prd, standing: Standing, attempt: Attempt) -> Standing:
    how = attempt.ending.how
    if how in _PROVIDER_FAULTS and attempt.outranked:
        return standing
    if how in _PROVIDER_FAULTS and ladder.can_climb(prd, standing, attempt.task):
        return ladder.leave_provider(prd, standing, attempt.task)
    return standing.but(
        recent_errors=(*standing.recent_errors, attempt.errored)[-ERROR_WINDOW:],
        last_error=attempt.ending.detail if attempt.errored else standing.last_error,
        provider_failures=standing.provider_failures + 1 if how is How.PROVIDER_FAILED else 0,
        provider_refused=standing.provider_refused or how is How.PROVIDER_REFUSED,
    )


def _track_patience(prd: Prd, standing: Standing, attempt: Attempt, *, stalls: bool) -> tuple[Standing, bool]:
    """The standing, and whether the task is stuck."""
    task = attempt.task
    subject = "" if task == FINISH else f"Task {one_line(prd.tasks[task].id, 60)}: "
    if attempt.note.status == "blocked":
        reason = one_line(attempt.note.summary, 500) or "The agent gave up and gave no reason."
        return standing.but(gave_up=subject + reason), True
    stalled = standing.effort(task).stalled + (stalls and attempt.had_its_chance)
    if stalled < prd.stagnation.iterations:
        return standing.with_effort(task, stalled=stalled), False
    if ladder.can_climb(prd, standing, task):
        return ladder.climb(prd, standing, task), False
    cause = f" The last one ended early: {attempt.ending.detail}" if attempt.ending.detail else ""
    why = f"{subject}{counted(stalled, 'iteration')} in a row made no progress.{cause}"
    return standing.but(stalled=why), True


def _set_aside(prd: Prd, standing: Standing, task: int) -> Standing:
    """The efforts of the latest few are kept for a `resume`. All of them would swell the state."""
    tasks = plan.set_aside(prd.tasks, standing.tasks, task)
    standing = standing.but(tasks=tasks).with_effort(task, broke=(), commits=())
    aside = [n for n in standing.efforts if n != FINISH and plan.status_of(tasks, n) == "set_aside"]
    return standing.without_efforts(aside[:-_SET_ASIDE_REMEMBERED])
