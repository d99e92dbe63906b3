"""Setting and reading pools, and the check that comes before anything may start by itself."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError

from treadle.activities.pools import last_account, require_account
from treadle.client.control import Control
from treadle.errors import MissingKey, TreadleError, warn_once
from treadle.prd.loader import with_caps
from treadle.prd.schema import Budget, Prd
from treadle.prd.spellings import pool_name
from treadle.protocol.pool import ACCOUNT_KEY, POOL_WORKFLOW, Pool, pool_id
from treadle.reporting.pools import PoolLine, line_of
from treadle.workflows.pool import POOL_TASK_TIMEOUT

_POOLS = f"WorkflowType = '{POOL_WORKFLOW}' AND ExecutionStatus != 'ContinuedAsNew'"
_SET_SECONDS = 60


def read_pool(name: str, per_day: str) -> Pool:
    """From what a person typed."""
    try:
        name = pool_name(name)
    except ValueError as error:
        raise TreadleError(f"{error}.") from None
    with suppress(TreadleError):
        if (limit := with_caps(Budget(), max_cost_usd=per_day).max_cost_usd) is not None:
            return Pool(name=name, per_day=limit)
    raise TreadleError(f"--per-day takes US dollars, such as 20 or $2.50, and not {per_day[:60]!r}.")


async def set_pool(control: Control, wanted: Pool) -> PoolLine:
    """A pool whose workflow was ended goes on from its last account."""
    from treadle.host.pools import serving_pools

    client, name = control.client, wanted.name
    last, _ = await last_account(client, name)
    pool = (last or wanted).limited_to(wanted.per_day)
    try:
        await client.start_workflow(
            POOL_WORKFLOW,
            pool,
            id=pool_id(name),
            task_queue=pool_id(name),
            task_timeout=POOL_TASK_TIMEOUT,
            memo={ACCOUNT_KEY: pool},
        )
    except WorkflowAlreadyStartedError:
        try:
            async with serving_pools(client) as pools, asyncio.timeout(_SET_SECONDS):
                pool = await pools.update(name, "set_limit", wanted.per_day)
        except TimeoutError:
            raise TreadleError(f"The pool {name} did not answer. See `treadle pool list`.") from None
    if last:
        await _wake_the_waiting(control, name)
    return line_of(pool, datetime.now(UTC))


async def pool_lines(client: Client) -> list[PoolLine]:
    """By name. Those that no key here opens are left out."""
    names = {found.id.removeprefix(pool_id("")) async for found in client.list_workflows(_POOLS)}
    lines = []
    for name in sorted(names):
        try:
            pool, is_open = await last_account(client, name)
        except MissingKey as error:
            warn_once(f"The pool {name} cannot be read. {error}")
            continue
        lines += [line_of(pool, datetime.now(UTC), is_open=is_open)] if pool else []
    return lines


async def _wake_the_waiting(control: Control, name: str) -> None:
    """Also those without a host, which may be asking the pool at this moment."""
    with suppress(MissingKey):
        for run in await control.runs(limit=0):
            if run.state == "waiting" and (run.shortfall.pool == name if run.shortfall else not run.queue):
                with suppress(TreadleError):
                    await control.signal(run.loop_id, "pool_changed")


async def require_pool(
    client: Client, prd: Prd, pool: str | None = None, *, no_pool: bool = False
) -> str | None:
    """The pool that runs of `prd` will borrow from, for `CapChanges.pool`. `pool` outranks the PRD's.

    Raises unless it exists and can hold every agent of the PRD. None only with `no_pool`.
    """
    from treadle.agents.preflight import cautions

    budget = with_caps(prd.budget, pool=pool) if pool else prd.budget
    if budget.pool is None:
        if no_pool:
            return None
        raise TreadleError(
            "Runs that start by themselves need a pool, or their cost has no limit. Make one with "
            "`treadle pool set NAME --per-day USD` and give --pool NAME. Or give --no-pool."
        )
    if no_pool:
        where = "--pool" if pool else "`budget.pool`"
        raise TreadleError(f"--no-pool was given, but {where} names the pool {budget.pool}. Leave one out.")
    await require_account(client, budget.pool)
    await asyncio.to_thread(cautions, prd.but(budget=budget))
    return budget.pool
