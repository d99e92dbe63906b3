"""Setting and reading pools, and the check that comes before anything may start by itself."""

import asyncio

from temporalio.client import Client

from treadle.activities.pools import require_account
from treadle.errors import TreadleError
from treadle.prd.loader import with_caps
from treadle.prd.schema import Prd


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
