"""A triggered run waits for room in its pool before it takes a host, which costs next to nothing."""

from collections.abc import Callable
from datetime import timedelta
from itertools import count

from temporalio import workflow

from treadle.protocol.activities import ADMIT, Admit
from treadle.workflows.controls import record_interventions
from treadle.workflows.effects import perform
from treadle.workflows.run import Run
from treadle.workflows.showing import show
from treadle.workflows.waiting import wait_until

_FIRST_LOOK = timedelta(seconds=2)
_MOST_DOUBLINGS = 9


async def wait_for_room(run: Run) -> None:
    """Returns once it is let in, or killed."""
    if run.request.triggered and run.request.state is None and workflow.patched("wait-for-pool"):
        await _wait(run, Admit(run_id=run.state.run_id, request=run.request), lambda: run.halt is not None)


async def wait_for_room_again(run: Run) -> None:
    """A seat holds up no other run's calls, so the room may be gone by this run's first."""

    def is_called_away() -> bool:
        return bool(run.halt or run.amendment or run.winding_down)

    if is_called_away() or not (_lost_the_race(run) and workflow.patched("wait-for-pool-again")):
        return
    call = Admit(run_id=run.state.run_id, request=run.request.but(caps=run.state.cap_changes), anew=True)
    # With no wait, there is room for a run but not for this call, and trying again would only spin.
    if await _wait(run, call, is_called_away):
        run.state = run.state.but(ledger=run.state.ledger.but(exhausted=None))
        run.shortfall = None


def _lost_the_race(run: Run) -> bool:
    """It has done nothing yet, and only its pool keeps it from going on."""
    state, ledger = run.state, run.state.ledger
    has_worked = ledger.spent.tokens or ledger.review_owed or state.standing.head != state.base_commit
    if not run.request.triggered or ledger.out_of != "pool" or has_worked:
        return False
    return state.but(ledger=ledger.but(exhausted=None)).next_halt(run.elapsed) is None


async def _wait(run: Run, call: Admit, is_over: Callable[[], bool]) -> bool:
    """False where it was let in at once."""
    for look in count():
        run.pool_changed = False
        answer = await perform(ADMIT, call, "Ask the pool for room")
        was_waiting, run.shortfall, run.waits_because = run.shortfall, answer.shortfall, answer.why
        if was_waiting or answer.shortfall:
            show(run)
        if answer.shortfall is None:
            return was_waiting is not None
        soon = _FIRST_LOOK * 2 ** min(look, _MOST_DOUBLINGS)
        await wait_until(
            lambda: run.pool_changed or is_over() or bool(run.claimed and run.unrecorded),
            max(answer.not_before - workflow.now(), _FIRST_LOOK) if answer.not_before else soon,
            "Wait for room in the pool",
        )
        if is_over():
            break
        if run.claimed:
            await record_interventions(run)
    return True
