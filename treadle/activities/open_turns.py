"""A turn outlives the execution that started it. So the next one joins it, and a lost run's are ended."""

from contextlib import suppress
from typing import cast

from temporalio import activity
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
)
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from treadle.activities.lookup import if_found
from treadle.protocol.activities import JoinTurn
from treadle.protocol.ending import Ending
from treadle.protocol.request import TURN_WORKFLOW
from treadle.protocol.status import MEMO_KEY
from treadle.storage.folder import RunFolder

_OPEN = f"WorkflowType = '{TURN_WORKFLOW}' AND ExecutionStatus = 'Running'"


async def join_turn(folder: RunFolder, call: JoinTurn) -> Ending:
    handle = activity.client().get_workflow_handle(call.workflow_id, result_type=Ending)
    try:
        return cast(Ending, await handle.result())
    except WorkflowFailureError as failure:
        cause = failure.cause.__cause__ or failure.cause
        raise cause if isinstance(cause, ApplicationError) else failure from None


async def end_turns_of(client: Client, run_id: str) -> None:
    async for turn in client.list_workflows(f"{_OPEN} AND WorkflowId STARTS_WITH '{run_id}/'"):
        await _end(client, turn.id, turn.run_id)


async def end_stray_turns(client: Client, queue: str) -> list[str]:
    """Those on `queue` whose run was terminated, or has moved to another host. Gives their executions."""
    ended = []
    async for turn in client.list_workflows(f"{_OPEN} AND TaskQueue = '{queue}'"):
        run = await open_execution(client, turn.id.partition("/")[0])
        if run is None or (await run.memo_value(MEMO_KEY, {})).get("queue") != queue:
            await _end(client, turn.id, turn.run_id)
            ended.append(turn.run_id)
    return ended


async def open_execution(
    client: Client, workflow_id: str, execution: str | None = None
) -> WorkflowExecutionDescription | None:
    """None once it has closed, or has been deleted."""
    found = await if_found(client.get_workflow_handle(workflow_id, run_id=execution).describe())
    return found if found and found.status is WorkflowExecutionStatus.RUNNING else None


async def _end(client: Client, workflow_id: str, execution: str) -> None:
    # Temporal's list lags, so the turn may be over.
    with suppress(RPCError):
        await client.get_workflow_handle(workflow_id, run_id=execution).terminate(reason="Its run is gone.")
