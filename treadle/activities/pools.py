"""Reaching a pool's workflow."""

from datetime import UTC, datetime

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from treadle.errors import TreadleError
from treadle.protocol.pool import ACCOUNT_KEY, Pool, pool_id


async def last_account(client: Client, name: str) -> tuple[Pool | None, bool]:
    """And whether its workflow is open. It needs no worker, and Temporal Cloud does not bill it."""
    try:
        found = await client.get_workflow_handle(pool_id(name)).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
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
