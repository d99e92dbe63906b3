"""Going on quickly after a crash: what the dead worker held is released now, not when it times out."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from treadle.protocol.activities import JOIN_TURN, WATCH
from treadle.protocol.events import Notice
from treadle.protocol.halts import Halt
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import request_stop


def identity_on(client: Client, queue: str) -> str:
    """A worker's name in Temporal. It ends in the queue whose lock the worker holds."""
    return f"{client.identity}/{queue}"


async def release_dead_work(client: Client, workflow_id: str, queue: str) -> bool:
    """For the new owner of `queue`, before it polls: all others are dead. True if the workflow is open."""
    try:
        description = await client.get_workflow_handle(workflow_id).describe()
    except RPCError:
        return False
    if description.status is not WorkflowExecutionStatus.RUNNING:
        return False
    raw = description.raw_description
    execution = raw.workflow_execution_info.execution
    # The workflow may close, or an activity time out, at any moment.
    with suppress(RPCError):
        request = ResetStickyTaskQueueRequest(namespace=client.namespace, execution=execution)
        await client.workflow_service.reset_sticky_task_queue(request)
    for pending in raw.pending_activities:
        started = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        if started and pending.last_worker_identity.endswith(f"/{queue}"):
            handle = client.get_async_activity_handle(
                workflow_id=workflow_id, run_id=execution.run_id, activity_id=pending.activity_id
            )
            with suppress(RPCError):
                await handle.fail(ApplicationError("Its worker died."))
    turns = [child.workflow_id for child in raw.pending_children]
    turns += [one.activity_id for one in raw.pending_activities if one.activity_type.name == JOIN_TURN.name]
    await asyncio.gather(*(release_dead_work(client, turn, queue) for turn in turns))
    return True


async def record_the_loss(client: Client, run_id: str) -> None:
    """For a new worker, before it polls. A watch that is still pending was another worker's."""
    with suppress(RPCError, OSError):
        raw = (await client.get_workflow_handle(run_id).describe()).raw_description
        if any(pending.activity_type.name == WATCH.name for pending in raw.pending_activities):
            text = "The run lost its worker, and another has taken over."
            emit(RunFolder.of(run_id), f"worker-lost/{time.time()}", Notice(text=text))


async def honour_pending_kill(client: Client, run_id: str) -> None:
    """A kill that was sent while no worker lived must hold before any step runs again."""
    handle = client.get_workflow_handle(run_id)
    while True:
        with suppress(RPCError, WorkflowQueryFailedError):
            if (await handle.describe()).status is not WorkflowExecutionStatus.RUNNING:
                return
            if halt := await handle.query("pending_halt", rpc_timeout=timedelta(seconds=5)):
                request_stop(RunFolder.of(run_id), Halt.model_validate(halt))
            return
        await asyncio.sleep(0.2)
