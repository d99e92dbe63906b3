"""An activity's heartbeat: it shows that the host lives, and its answer says when the workflow is gone."""

import asyncio

from temporalio import activity
from temporalio.client import WorkflowHistoryEventFilterType
from temporalio.service import RPCError, RPCStatusCode

from treadle.protocol.pace import QUICK, SPARING

_CLOSE = WorkflowHistoryEventFilterType.CLOSE_EVENT


async def keep_beating() -> None:
    """At the pace that the workflow asked for. Most activities are over before the first beat."""
    await asyncio.sleep(QUICK.beat_seconds)
    if activity.info().heartbeat_timeout == SPARING.silence:
        await _beat_sparingly()
    while True:
        activity.heartbeat()
        await asyncio.sleep(QUICK.beat_seconds)


async def _beat_sparingly() -> None:
    """Until the workflow closes. Waiting for that is not billed, and a terminated run must stop soon."""
    closed = asyncio.create_task(_until_closed())
    try:
        while not (await asyncio.wait([closed], timeout=SPARING.beat_seconds))[0]:
            activity.heartbeat()
    finally:
        closed.cancel()


async def _until_closed() -> None:
    info = activity.info()
    handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    while True:
        try:
            async for _ in handle.fetch_history_events(wait_new_event=True, event_filter_type=_CLOSE):
                return
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return
        await asyncio.sleep(QUICK.beat_seconds)
