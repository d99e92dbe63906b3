"""Finding a host for a run, and noticing when it has news, leaves or is lost."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.exceptions import TimeoutError as TemporalTimeout

from treadle.protocol.activities import (
    CLAIM,
    NO_ROOM,
    VOLUNTEER,
    WATCH,
    Advanced,
    Claim,
    News,
    SeeksHost,
    Watch,
)
from treadle.protocol.request import SHARED_QUEUE
from treadle.protocol.status import IN_LINE_KEY
from treadle.workflows.clock import discount
from treadle.workflows.effects import perform
from treadle.workflows.run import Run
from treadle.workflows.showing import show
from treadle.workflows.waiting import wait_until

# After its silence, a host has this long to come back before another takes over.
_HOST_PATIENCE = timedelta(seconds=10)
_PATIENCE_ONCE_KILLED = timedelta(seconds=5)
_WAITS_IN_LINE = "wait-in-line"


async def claim(run: Run) -> None:
    """Have a worker freeze the PRD or load the checkpoint, unless the run is killed while none will."""
    request, info = run.request, workflow.info()
    if request.state and (request.turns or not (request.needs_host or request.resume)):
        run.claimed = run.prepared = True
        return
    if request.needs_host:
        show(run)
    shared = info.task_queue == SHARED_QUEUE
    # One that only carries an amendment still has its host.
    waits = workflow.patched(_WAITS_IN_LINE) and shared and (request.needs_host or request.state is None)
    argument = Claim(
        run_id=info.workflow_id, request=request, execution=info.run_id, shared=shared, waits=waits
    )
    claiming = asyncio.create_task(_claim_in_turn(run, argument))
    await workflow.wait_condition(lambda: claiming.done() or run.halt is not None)
    if not (claiming.done() or (run.in_line and request.state is None)):
        # A run that has work to account for waits for a host to close it, however long that takes.
        if shared and request.state is None:
            await wait_until(claiming.done, _PATIENCE_ONCE_KILLED)
        else:
            await workflow.wait_condition(claiming.done)
    if claiming.done():
        run.state = claiming.result().state.but(halt=run.halt, paused=run.state.paused)
        run.claimed = True


async def _claim_in_turn(run: Run, argument: Claim) -> Advanced:
    """Any host is asked once. After that, only the one that calls."""
    queue = None
    while True:
        try:
            patience = _HOST_PATIENCE if queue else None
            call = argument.but(called=queue is not None)
            return await perform(CLAIM, call, "Take the run on a host", queue, patience)
        except ActivityError as error:
            if not (_is_refusal(error) or (queue and isinstance(error.cause, TemporalTimeout))):
                raise
        queue = await _wait_in_line(run)


async def _live_host(run: Run) -> str:
    """The queue of one that has room."""
    call = SeeksHost(run_id=run.state.run_id, waits=workflow.patched(_WAITS_IN_LINE))
    try:
        return (await perform(VOLUNTEER, call, "Look for a live host")).queue
    except ActivityError as error:
        if not _is_refusal(error):
            raise
    return await _wait_in_line(run)


async def _wait_in_line(run: Run) -> str:
    """With no timer and no retry, so that waiting is free. Gives the queue of the host that called."""
    run.in_line, run.called_by = True, None
    workflow.upsert_memo({IN_LINE_KEY: True})
    await workflow.wait_condition(lambda: run.called_by is not None)
    run.in_line = False
    workflow.upsert_memo({IN_LINE_KEY: False})
    assert run.called_by
    return run.called_by


def _is_refusal(error: ActivityError) -> bool:
    return isinstance(error.cause, ApplicationError) and error.cause.type == NO_ROOM


async def watch_host(run: Run) -> None:
    """The host polls the kill files, and this long activity's heartbeat shows that it lives."""
    host, run_id = run.state.host, run.state.run_id
    known = run.state.clock.since
    while not run.closed:
        watch = Watch(
            run_id=run_id, knows_halt=run.halt is not None, knows_draining=run.draining, knows_until=known
        )
        try:
            patience = _HOST_PATIENCE if host.shared else None
            news = await run.perform(WATCH, watch, "Watch for kill files", patience=patience)
        except ActivityError as error:
            if not isinstance(error.cause, TemporalTimeout):
                raise
            # The host itself may be the first worker back, and then nothing is lost.
            if await _live_host(run) != host.queue:
                run.host_lost = True
                return
            continue
        if news == News():
            return
        discount(run, news)
        known = news.suspensions[-1][1] if news.suspensions else known
        run.stop(news.halt)
        run.draining = run.draining or news.draining
