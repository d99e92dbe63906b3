"""Counting an iteration against the breakers and its task's patience, and giving up on a task."""

from treadle.core import ladder, plan
from treadle.core.closing import (
    awaits_telling,
    with_drops_to_tell,
)
from treadle.core.outcome import PROVIDER_FAULTS, Judgement, Outcome, is_error
from treadle.core.plan import ready_tasks
from treadle.prd.schema import Prd
from treadle.protocol.ending import How
from treadle.protocol.halts import ERROR_WINDOW
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.tasks import status_of
from treadle.protocol.text import counted, one_line

_SET_ASIDE_REMEMBERED = 32
_MOST_SILENCES = 3
_HAND_OFF = (
    "The last iteration left no handoff. This task has no checks of its own, so it stays open until you "
    'hand off with the status "done".'
)


def is_the_last_chance(prd: Prd, standing: Standing, task: int) -> bool:
    """Whether one more stall would set the task aside."""
    is_due = standing.effort(task).stalled + 1 >= prd.stagnation.iterations
    return is_due and not ladder.can_climb(prd, standing, task)


def conclude(prd: Prd, judgement: Judgement, outcome: Outcome, *, stalls: bool) -> Judgement:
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
    # The ladder is the coder's: no rung stands in for a reviewer.
    if ending.how in PROVIDER_FAULTS and not outcome.unreviewed:
        if outcome.outranked:
            return standing
        if rung := ladder.stand_in(prd, standing, outcome.task):
            return ladder.leave_provider(prd, standing, outcome.task, rung)
    return standing.but(
        recent_errors=(*standing.recent_errors, is_error(ending))[-ERROR_WINDOW:],
        last_error=ending.detail if is_error(ending) else standing.last_error,
        provider_failures=standing.provider_failures + 1 if ending.how is How.PROVIDER_FAILED else 0,
        provider_refused=standing.provider_refused
        or ending.how is How.PROVIDER_REFUSED
        or ending.out_of_patience,
    )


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
