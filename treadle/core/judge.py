"""Judging one iteration: from what the checks found to the run's new standing."""

from treadle.core import measure, plan
from treadle.core.ending import Ending, How
from treadle.core.events import IterationResult
from treadle.core.halts import ERROR_WINDOW
from treadle.core.measure import Versus
from treadle.core.note import Note
from treadle.core.phrases import counted
from treadle.core.results import Inspection
from treadle.core.standing import FINISH, Effort, Standing
from treadle.core.text import one_line
from treadle.core.value import Value
from treadle.prd.schema import Agent, Prd

_COMMITS_TO_REVIEW = 8
_PROVIDER_FAULTS = {How.PROVIDER_FAILED, How.PROVIDER_REFUSED}
_ERRORS = {How.ERRORED, *_PROVIDER_FAULTS}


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
    sent_back: bool = False
    """By the reviewer."""


class Verdict(Value):
    standing: Standing
    result: IterationResult
    remarks: tuple[str, ...] = ()
    """For the next agent."""


def agent_for(prd: Prd, standing: Standing, task: int) -> Agent:
    first = prd.agent if task == FINISH else prd.tasks[task].agent or prd.agent
    return (first, *prd.escalation.agents)[_rung(standing, task)]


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
        and not measure.broke_something(standing.checks, measure.scores(prd, inspection))
    )


def judge(prd: Prd, standing: Standing, attempt: Attempt, inspection: Inspection) -> Verdict:
    task, effort = attempt.task, standing.effort(attempt.task)
    closed = closes(prd, standing, attempt, inspection)
    tasks = standing.tasks
    if closed and task != FINISH:
        tasks = plan.mark(tasks, [task], plan.closed_status(prd.tasks[task]))
    scores, now = measure.scores(prd, inspection), measure.measure_of(prd, inspection, tasks)
    versus = measure.versus_best(prd, standing, now, scores)
    goal_met = closed and inspection.passed and plan.all_closed(tasks)
    worse = versus <= Versus.WORSE and not goal_met
    why = measure.why_worse(prd, standing, now, scores) if worse else ""

    if worse and prd.on_regression == "revert":
        if not attempt.changed:
            return _conclude(prd, standing, attempt, effort, "no_progress")
        remark = f"The last iteration was taken back, because {why}. Its changes are not in your files."
        return _conclude(prd, standing, attempt, effort.but(unmerged=None), "reverted", remark)

    own_count = sum(measure.count_of(check) for check in inspection.checks if check.task_id is not None)
    progressed = (
        (closed and task != FINISH)
        or versus is Versus.BETTER
        or own_count > effort.best_count
        or (attempt.unseen and not worse and not measure.is_fine_grained(prd, standing, inspection))
    )
    commits = (inspection.commit,) if inspection.commit != standing.head else ()
    standing = standing.but(head=inspection.commit, checks=scores, measure=now, tasks=tasks)
    if versus is Versus.BETTER or (goal_met and versus is Versus.SAME):
        standing = measure.as_best(standing)
    elif attempt.changed or _had_its_chance(attempt):
        standing = _track_drift(prd, standing, worse and versus is Versus.PAST_TOLERANCE, why)
    effort = effort.but(
        best_count=max(effort.best_count, own_count),
        changed_files=effort.changed_files or attempt.changed,
        commits=(*effort.commits, *commits)[-_COMMITS_TO_REVIEW:],
        times_sent_back=effort.times_sent_back + attempt.sent_back,
        unmerged=None,
    )
    result: IterationResult = "progress" if progressed else "worse" if worse else "no_progress"
    remarks = [f"The code is now worse than at {standing.best_commit[:12]}: {why}."] if worse else []
    if attempt.note.status == "done" and not closed and not attempt.sent_back:
        remarks.append(_why_not_done(prd, attempt, effort))
    result = "sent_back" if attempt.sent_back else result
    return _conclude(prd, standing, attempt, None if closed and task != FINISH else effort, result, *remarks)


def judge_conflict(prd: Prd, standing: Standing, attempt: Attempt, commit: str, *, again: bool) -> Verdict:
    """Work that cannot be merged goes back to an agent. Only failing to resolve it counts as stalling."""
    effort = standing.effort(attempt.task).but(unmerged=commit, changed_files=True)
    return _conclude(prd, standing, attempt, effort, "conflict", stalls=again)


def _why_not_done(prd: Prd, attempt: Attempt, effort: Effort) -> str:
    if attempt.task == FINISH or prd.tasks[attempt.task].acceptance_criteria:
        return "The last iteration said that it was done, but the checks disagree."
    cause = "it broke a check" if effort.changed_files else "no file has changed"
    return f"The last iteration said that this task was done, but it stays open because {cause}."


def _had_its_chance(attempt: Attempt) -> bool:
    """Errors have breakers of their own, and a cap is not the agent's fault."""
    return attempt.ending.how not in _ERRORS and not attempt.held_back


def _rung(standing: Standing, task: int) -> int:
    return max(standing.lowest_rung, standing.effort(task).rung)


def _track_drift(prd: Prd, standing: Standing, drifting: bool, why: str) -> Standing:
    streak = standing.worse_streak + 1 if drifting else 0
    if streak < prd.drift.patience or not drifting:
        return standing.but(worse_streak=streak)
    drift = f"For {counted(streak, 'iteration')} in a row the code has been worse than its best: {why}."
    return standing.but(worse_streak=streak, drift=drift)


def _track_errors(prd: Prd, standing: Standing, attempt: Attempt) -> Standing:
    how, rung = attempt.ending.how, _rung(standing, attempt.task)
    if how in _PROVIDER_FAULTS and rung < len(prd.escalation.agents):
        return standing.but(lowest_rung=rung + 1, provider_failures=0)
    return standing.but(
        recent_errors=(*standing.recent_errors, how in _ERRORS)[-ERROR_WINDOW:],
        last_error=attempt.ending.detail if how in _ERRORS else standing.last_error,
        provider_failures=standing.provider_failures + 1 if how is How.PROVIDER_FAILED else 0,
        provider_refused=standing.provider_refused or how is How.PROVIDER_REFUSED,
    )


def _conclude(
    prd: Prd,
    standing: Standing,
    attempt: Attempt,
    effort: Effort | None,
    result: IterationResult,
    *remarks: str,
    stalls: bool = True,
) -> Verdict:
    """Count the iteration against the breakers and the task's patience. `effort` is None once it closed."""
    task, rung = attempt.task, _rung(standing, attempt.task)
    subject = "" if task == FINISH else f"Task {one_line(prd.tasks[task].id, 60)}: "
    standing = _track_errors(prd, standing, attempt)
    stuck = False
    if effort is not None:
        if result == "progress":
            effort = effort.but(stalled=0)
        elif stalls and result != "sent_back" and _had_its_chance(attempt):
            effort = effort.but(stalled=effort.stalled + 1)
        if attempt.note.status == "blocked":
            reason = one_line(attempt.note.summary, 500) or "The agent gave up and gave no reason."
            standing, stuck = standing.but(gave_up=subject + reason), True
        elif effort.stalled >= prd.stagnation.iterations and rung < len(prd.escalation.agents):
            effort = effort.but(stalled=0, rung=rung + 1)
            remarks = (*remarks, "Another agent made no progress here, so the work has passed to you.")
        elif effort.stalled >= prd.stagnation.iterations:
            cause = f" The last one ended early: {attempt.ending.detail}" if attempt.ending.short_of else ""
            stalled = f"{subject}{counted(effort.stalled, 'iteration')} in a row made no progress.{cause}"
            standing, stuck = standing.but(stalled=stalled), True
    efforts = {index: other for index, other in standing.efforts.items() if index != task}
    if effort is not None and (not stuck or effort.unmerged):
        efforts[task] = effort
    tasks = plan.set_aside(prd.tasks, standing.tasks, task) if stuck and task != FINISH else standing.tasks
    standing = standing.but(tasks=tasks, efforts=efforts)
    ready = () if stuck and task == FINISH else ready_tasks(prd, standing)
    return Verdict(standing=standing.but(ready=ready), result=result, remarks=remarks)


def ready_tasks(prd: Prd, standing: Standing) -> tuple[int, ...]:
    # Twice the lanes, because as many as there are lanes may be in hand already.
    return plan.ready(prd.tasks, standing.tasks, limit=2 * prd.parallel)
