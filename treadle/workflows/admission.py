"""A triggered run waits for room in its pool before it takes a host, which costs next to nothing."""

from contextlib import suppress
from datetime import timedelta
from itertools import count

from temporalio import workflow

from treadle.protocol.activities import ADMIT, Admit
from treadle.workflows.effects import perform
from treadle.workflows.run import Run
from treadle.workflows.showing import show

_FIRST_LOOK = timedelta(seconds=2)
_MOST_DOUBLINGS = 9


async def wait_for_room(run: Run) -> None:
    """Returns once it is let in, or killed."""
    if not (run.request.triggered and run.request.state is None and workflow.patched("wait-for-pool")):
        return
    call = Admit(run_id=run.state.run_id, request=run.request)
    for look in count():
        run.pool_changed = False
        answer = await perform(ADMIT, call, "Ask the pool for room")
        was_waiting, run.shortfall, run.waits_because = run.shortfall, answer.shortfall, answer.why
        if was_waiting or answer.shortfall:
            show(run)
        if answer.shortfall is None:
            return
        soon = _FIRST_LOOK * 2 ** min(look, _MOST_DOUBLINGS)
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: run.pool_changed or run.halt is not None,
                timeout=max(answer.not_before - workflow.now(), _FIRST_LOOK) if answer.not_before else soon,
                timeout_summary="Wait for room in the pool",
            )
        if run.halt:
            return
