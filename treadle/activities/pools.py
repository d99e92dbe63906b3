"""Reaching a pool's workflow."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, cast

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.service import RPCError, RPCStatusCode

from treadle.activities.lookup import if_found
from treadle.errors import TreadleError
from treadle.protocol.pool import ACCOUNT_KEY, Pool, pool_id

Update = Literal["borrow", "repay", "set_limit", "admit", "leave"]
_REFUSALS = (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED)
_AGAIN_SECONDS = 0.5


@dataclass(frozen=True)
class Pools:
    client: Client
    serve: Callable[[str], None]
    """Has this process poll for a pool's workflow."""

    async def update(self, name: str, update: Update, argument: object) -> Pool:
        """It outlasts an outage of the server, so the caller sets the time limit."""
        self.serve(name)
        handle = self.client.get_workflow_handle(pool_id(name))
        while True:
            try:
                return cast(Pool, await handle.execute_update(update, argument, result_type=Pool))
            except WorkflowUpdateRPCTimeoutOrCancelledError:
                # The SDK turns our own cancellation into this too.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from None
            except RPCError as error:
                if error.status in _REFUSALS:
                    raise TreadleError(f"Temporal refused an update of the pool {name}: {error}") from None
            await asyncio.sleep(_AGAIN_SECONDS)
            await self.account(name)

    async def account(self, name: str) -> Pool:
        while True:
            try:
                return await require_account(self.client, name)
            except RPCError:
                await asyncio.sleep(_AGAIN_SECONDS)


async def last_account(client: Client, name: str) -> tuple[Pool | None, bool]:
    """And whether its workflow is open. It needs no worker, and Temporal Cloud does not bill it."""
    if (found := await if_found(client.get_workflow_handle(pool_id(name)).describe())) is None:
        return None, False
    pool: Pool = await found.memo_value(ACCOUNT_KEY, type_hint=Pool)
    return pool.at(datetime.now(UTC)), found.status is WorkflowExecutionStatus.RUNNING


async def require_account(client: Client, name: str) -> Pool:
    pool, is_open = await last_account(client, name)
    if pool and is_open:
        return pool
    make = f"`treadle pool set {name} --per-day {pool.per_day if pool else 'USD'}`"
    if pool:
        raise TreadleError(f"The workflow of the pool {name} was ended. Open it again with {make}.")
    raise TreadleError(f"There is no pool {name}. Make it with {make}, or see `treadle pool list`.")
