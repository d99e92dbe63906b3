"""Judging one iteration: from what the checks found to the run's new standing."""

from treadle.core import ladder, measure, plan
from treadle.core.measure import Versus
from treadle.core.results import MOST_FAILURES, CheckResults
from treadle.prd.schema import Agent, Prd
from treadle.protocol.ending import Ending, How
from treadle.protocol.events import IterationResult
from treadle.protocol.halts import ERROR_WINDOW
from treadle.protocol.handoff import Handoff
from treadle.protocol.standing import FINISH, CheckScore, Standing
from treadle.protocol.tasks import all_closed, mark, status_of
from treadle.protocol.text import counted, one_line
from treadle.protocol.value import Value

_COMMITS_TO_REVIEW = 8
_MOST_HOLDS = 3
_PATHS_TOLD = 20
_SET_ASIDE_REMEMBERED = 32
_MOST_SILENCES = 3
_MOST_WAITS_FOR_SETUP = 2
_KEPT_FOR_SETUP = (
    "The last iteration's change of dependencies made things worse, so it is not on the branch yet. "
    "It is in your files, and installed: finish it."
)
_HAND_OFF = (
    "The last iteration left no handoff. This task has no checks of its own, so it stays open until you "
    'hand off with the status "done".'
)
_SOME_DROPPED = (
    "The task stays open because changes were dropped. See that it is complete without them, or make them "
    "in a way that is allowed."
)
_PROVIDER_FAULTS = {How.PROVIDER_FAILED, How.PROVIDER_REFUSED}


class Outcome(Value):
    """What an iteration did, before any check has run."""

    task: int
    ending: Ending
    handoff: Handoff
    changed: bool
    unseen: bool
    """Its tree is one that the run has not seen before."""
    held_back: bool = False
    """A cap of the run cut it short."""
    outranked: bool = False
    """While it worked, another lane moved the run up the ladder, past its agent."""
    sent_back: bool = False
    """By the reviewer."""
    unreviewed: Ending | None = None
    """How a reviewer ended that gave no verdict."""
    undone: tuple[int, ...] = ()
    """The closed tasks whose files it put back."""
    attended: bool = True
    """An agent worked on it, and was not called away in a wait."""
    silent: bool = False
    """It left no handoff, and only a handoff can close its task."""
    in_vain: bool = False
    """It changed files, but none of that was kept."""
    nothing_to_show: bool = False
    """With its work, the branch differs from the base in no more than ticks."""
    awaits_setup: bool = False
    """It changed a manifest and is to go on, with what `setup` installs for that."""
    unheard_drops: tuple[str, ...] = ()
    """The first few dropped paths that the agent did not hear of during its turn."""
    failing_before: frozenset[str] | None = None
    """The tests that fail without it, for a task whose checks a model wrote. It may break no other."""
    whole: int | None = None
    """The task that was split, and closes with this last part."""
    may_split: bool = False

    @property
    def errored(self) -> bool:
        return _is_error(self.ending)

    @property
    def had_its_chance(self) -> bool:
        """Errors have breakers of their own, and a cap is not the agent's fault."""
        return self.attended and not (self.errored or self.held_back or self.outranked or self.unreviewed)


class Judgement(Value):
    standing: Standing
    result: IterationResult
    closed: bool = False
    feedback: tuple[str, ...] = ()
    """For the next agent on this task."""
    climbed: bool = False
    """The task has passed to the next agent on the ladder."""

    def telling(self, *feedback: str) -> "Judgement":
        return self.but(feedback=(*self.feedback, *feedback))


def agent_for(prd: Prd, standing: Standing, task: int) -> Agent:
    return ladder.agents(prd, task)[ladder.rung_of(prd, standing, task)]


def ready_tasks(prd: Prd, standing: Standing) -> tuple[int, ...]:
    if standing.goal_first or standing.is_merging or standing.unplanned:
        return (FINISH,)
    # Twice the lanes, because as many as there are lanes may be in hand already.
    return plan.ready(prd.tasks, standing.tasks, limit=2 * prd.parallel, begun=standing.efforts)


def closes(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> bool:
    """Whether the iteration finishes its task."""
    if outcome.sent_back or outcome.unreviewed or checked.setup_failed:
        return False
    if awaits_telling(standing, outcome):
        return False
    if outcome.task == FINISH:
        return checked.passed
    if prd.tasks[outcome.task].acceptance_criteria:
        passes = all(check.passed for check in checked.checks if check.task_id is not None)
        return passes and not _breaks_more(prd, standing, outcome, checked)
    return (
        outcome.handoff.status == "done"
        and (standing.effort(outcome.task).changed_files or not outcome.in_vain)
        and not _would_accept_on_claims(standing, outcome, checked)
        and not _left_broken(prd, standing, outcome, checked)
    )


def awaits_telling(standing: Standing, outcome: Outcome) -> bool:
    """Whether changes were dropped that no agent on the task has been told of.

    Ever new ones, such as generated files, keep it open only so often.
    """
    effort = standing.effort(outcome.task)
    if effort.unheard and (not outcome.attended or outcome.ending.how in _PROVIDER_FAULTS):
        return True
    return effort.times_held < _MOST_HOLDS and not set(outcome.unheard_drops) <= set(effort.told)


def with_drops_to_tell(standing: Standing, task: int, paths: tuple[str, ...], *, held: bool) -> Standing:
    effort = standing.effort(task)
    is_new = held and not set(paths) <= set(effort.told)
    told = tuple(dict.fromkeys([*paths, *effort.told]))[:_PATHS_TOLD]
    return standing.with_effort(task, unheard=held, told=told, times_held=effort.times_held + is_new)


def judge(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> Judgement:
    task, closed = outcome.task, closes(prd, standing, outcome, checked)
    closed_a_task = closed and task != FINISH
    after = plan.reopen(prd, _with_the_work(prd, standing, outcome, checked), outcome.undone)
    if closed_a_task:
        for index in [task] if outcome.whole is None else [task, outcome.whole]:
            after = after.but(tasks=mark(after.tasks, [index], plan.closed_status(prd.tasks[index])))
    after = measure.taken(prd, after, checked)
    if _turned_green(standing, checked) or (closed_a_task and prd.tasks[task].acceptance_criteria):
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
    if worse and outcome.changed and prd.on_regression == "revert":
        if excused:
            kept = Judgement(standing=standing.with_effort(task, unmerged=checked.commit), result="reverted")
            return _conclude(prd, kept.telling(_KEPT_FOR_SETUP), outcome, stalls=False)
        judgement = Judgement(standing=standing.with_effort(task, unmerged=None), result="reverted").telling(
            f"The last iteration was taken back, because {measure.why_worse(prd, after)}. "
            "Its changes are not in your files."
        )
        return _conclude(prd, judgement, outcome, stalls=True)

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
    if awaits_telling(standing, outcome):
        judgement = judgement.telling(_SOME_DROPPED)
    elif outcome.handoff.status == "done" and not (closed or outcome.sent_back or outcome.unreviewed):
        judgement = judgement.telling(_why_not_done(prd, after, outcome))
    return _conclude(prd, judgement, outcome, stalls=not (progressed or outcome.sent_back or excused))


def judge_conflict(prd: Prd, standing: Standing, outcome: Outcome, commit: str, *, again: bool) -> Judgement:
    """Work that cannot be merged goes back to an agent. Only failing to resolve it counts as stalling."""
    standing = standing.with_effort(outcome.task, unmerged=commit)
    return _conclude(prd, Judgement(standing=standing, result="conflict"), outcome, stalls=again)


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
    if _breaks_more(prd, standing, outcome, checked):
        judgement = judgement.telling(
            "The work so far breaks what passed before. It lands once that is mended."
        )
    if dispute:
        outcome = outcome.but(handoff=outcome.handoff.but(status="continue"))
    return _conclude(prd, judgement, outcome, stalls=not (progressed or dispute or outcome.sent_back))


def judge_unlanded(
    prd: Prd, standing: Standing, outcome: Outcome, result: IterationResult, *, stalls: bool
) -> Judgement:
    """A planner's or a test writer's turn, which leaves the branch as it is."""
    return _conclude(prd, Judgement(standing=standing, result=result), outcome, stalls=stalls)


def is_the_last_chance(prd: Prd, standing: Standing, task: int) -> bool:
    """Whether one more stall would set the task aside."""
    is_due = standing.effort(task).stalled + 1 >= prd.stagnation.iterations
    return is_due and not ladder.can_climb(prd, standing, task)


def _breaks_more(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> bool:
    """New tests that pass would hide a broken one from a count, so the names are compared too."""
    if outcome.failing_before is None:
        return False
    failing = (check for check in checked.checks if check.task_id is None and not check.passed)
    named = {test for check in failing if len(check.failures) < MOST_FAILURES for test in check.failures}
    return bool(named - outcome.failing_before or _left_broken(prd, standing, outcome, checked))


def _with_the_work(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> Standing:
    effort = standing.effort(outcome.task)
    own_count = sum(measure.count_of(check) for check in checked.checks if check.task_id is not None)
    to_review = (checked.commit,) if prd.review and checked.commit != standing.head else ()
    on_its_word = outcome.task != FINISH and not prd.tasks[outcome.task].acceptance_criteria
    return standing.with_effort(
        outcome.task,
        best_count=max(effort.best_count, own_count),
        changed_files=effort.changed_files or outcome.changed,
        broke=_left_broken(prd, standing, outcome, checked) if on_its_word else (),
        commits=(*effort.commits, *to_review)[-_COMMITS_TO_REVIEW:],
        times_sent_back=effort.times_sent_back + outcome.sent_back,
        awaits_review=outcome.unreviewed is not None,
        unmerged=None,
        conflicts=(),
    )


def _left_broken(
    prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults
) -> tuple[CheckScore, ...]:
    """What this task broke, now or in an earlier iteration, and has not mended."""
    before = {score.name: score for score in (*standing.checks, *standing.effort(outcome.task).broke)}
    return measure.broken(before, measure.scores(prd, checked))


def _would_accept_on_claims(standing: Standing, outcome: Outcome, checked: CheckResults) -> bool:
    """A task may need no change, but the last one stays open while the whole run has nothing to show."""
    is_last = all_closed(mark(standing.tasks, [outcome.task], "claimed")) and not outcome.undone
    shown = standing.evidenced or _turned_green(standing, checked)
    return is_last and checked.passed and outcome.nothing_to_show and not shown


def _turned_green(standing: Standing, checked: CheckResults) -> bool:
    """On the way back from a break by this run, that shows nothing."""
    failing = {score.name for score in standing.checks if not score.passed} - {*standing.passed_at_best}
    return any(check.passed and check.task_id is None and check.name in failing for check in checked.checks)


def _why_not_done(prd: Prd, standing: Standing, outcome: Outcome) -> str:
    task = outcome.task
    if task == FINISH or prd.tasks[task].acceptance_criteria:
        return "The last iteration said that it was done, but the checks disagree."
    cause = "no file has changed" + ("" if outcome.in_vain else " in the whole run")
    if standing.effort(task).broke:
        cause = "its work broke a check"
    return f"The last iteration said that this task was done, but it stays open because {cause}."


def _track_drift(prd: Prd, standing: Standing, *, drifting: bool) -> Standing:
    streak = standing.worse_streak + 1 if drifting else 0
    if streak < prd.drift.patience:
        return standing.but(worse_streak=streak)
    why = measure.why_worse(prd, standing)
    drift = f"For {counted(streak, 'iteration')} in a row the code has been worse than its best: {why}."
    return standing.but(worse_streak=streak, drift=drift)


def _conclude(prd: Prd, judgement: Judgement, outcome: Outcome, *, stalls: bool) -> Judgement:
    """Count the iteration against the breakers and the task's patience, and see what is ready next."""
    task, standing = outcome.task, _track_errors(prd, judgement.standing, outcome)
    stuck, held = False, awaits_telling(standing, outcome)
    if held or standing.effort(task).unheard:
        standing = with_drops_to_tell(standing, task, outcome.unheard_drops, held=held)
    # It is not given up on before an agent has been told.
    is_last_chance = held and standing.effort(task).stalled + 1 >= prd.stagnation.iterations
    if judgement.closed and task != FINISH:
        standing = standing.without_efforts([task])
    else:
        standing, stuck = _track_patience(prd, standing, outcome, stalls=stalls and not is_last_chance)
        if ladder.rung_of(prd, standing, task) > ladder.rung_of(prd, judgement.standing, task):
            judgement = judgement.but(climbed=True).telling("The work has passed to you from another agent.")
    if outcome.silent and outcome.had_its_chance:
        judgement = judgement.telling(_HAND_OFF)
    if stuck and outcome.may_split and outcome.handoff.status != "blocked":
        standing = standing.with_effort(task, to_split=True, stalled=0)
    elif stuck and task != FINISH:
        standing = _set_aside(prd, standing, task)
    if task == FINISH and (stuck or judgement.closed):
        standing = standing.but(goal_first=False)
    ready = ready_tasks(prd, standing)
    if stuck and task == FINISH and ready == (FINISH,):
        ready = ()
    return judgement.but(standing=standing.but(ready=ready))


def _track_errors(prd: Prd, standing: Standing, outcome: Outcome) -> Standing:
    ending = outcome.unreviewed or outcome.ending
    if ending.waits:
        return standing
    # The ladder is the worker's: no rung stands in for a reviewer.
    if ending.how in _PROVIDER_FAULTS and not outcome.unreviewed:
        if outcome.outranked:
            return standing
        if ladder.can_climb(prd, standing, outcome.task):
            return ladder.leave_provider(prd, standing, outcome.task)
    return standing.but(
        recent_errors=(*standing.recent_errors, _is_error(ending))[-ERROR_WINDOW:],
        last_error=ending.detail if _is_error(ending) else standing.last_error,
        provider_failures=standing.provider_failures + 1 if ending.how is How.PROVIDER_FAILED else 0,
        provider_refused=standing.provider_refused
        or ending.how is How.PROVIDER_REFUSED
        or ending.out_of_patience,
    )


def _is_error(ending: Ending) -> bool:
    return (ending.how is How.ERRORED or ending.how in _PROVIDER_FAULTS) and not ending.waits


def _track_patience(prd: Prd, standing: Standing, outcome: Outcome, *, stalls: bool) -> tuple[Standing, bool]:
    """The standing, and whether the task is stuck."""
    task = outcome.task
    subject = "" if task == FINISH else f"Task {one_line(prd.tasks[task].id, 60)}: "
    if outcome.handoff.status == "blocked":
        reason = one_line(outcome.handoff.summary, 500) or "The agent gave up and gave no reason."
        return standing.but(gave_up=subject + reason), True
    stalled = standing.effort(task).stalled + (stalls and outcome.had_its_chance)
    # One that was cut short had no chance to hand off.
    silent = standing.effort(task).silent + (outcome.had_its_chance and outcome.ending.how is How.FINISHED)
    silent = silent if outcome.silent or not outcome.attended else 0
    if stalled < prd.stagnation.iterations and silent < _MOST_SILENCES:
        return standing.with_effort(task, stalled=stalled, silent=silent), False
    if ladder.can_climb(prd, standing, task):
        return ladder.climb(prd, standing, task), False
    cause = f" The last one ended early: {outcome.ending.detail}" if outcome.ending.detail else ""
    why = f"{subject}{counted(stalled, 'iteration')} in a row made no progress.{cause}"
    if silent >= _MOST_SILENCES:
        why = f"{subject}{silent} iterations in a row left no handoff, and no check can close it."
    elif outcome.handoff.status == "done" and outcome.nothing_to_show:
        why += " The agent says that it is done, but no file has changed."
    return standing.but(stalled=why), True


def _set_aside(prd: Prd, standing: Standing, task: int) -> Standing:
    """The efforts of the latest few are kept for a `resume`. All of them would swell the state."""
    tasks = plan.set_aside(prd.tasks, standing.tasks, task)
    standing = standing.but(tasks=tasks).with_effort(task, broke=(), commits=())
    aside = [n for n in standing.efforts if n != FINISH and status_of(tasks, n) == "set_aside"]
    return standing.without_efforts(aside[:-_SET_ASIDE_REMEMBERED])
