"""A run's way into its pool, and out of it."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from treadle.activities.loans import REFUSED, repay_loans
from treadle.activities.pools import Pools
from treadle.errors import TreadleError
from treadle.prd.loader import load_prd, unpack, with_caps
from treadle.prd.schema import Budget
from treadle.protocol.activities import Admission, Admit
from treadle.protocol.halts import Reason
from treadle.protocol.pool import Shortfall
from treadle.protocol.request import RunRequest
from treadle.protocol.state import RunState
from treadle.reporting.pools import why_short
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import journal_of

# Open loans may come back at any time. Otherwise only `pool set` makes room early, and it says so.
_WITH_LOANS_OPEN, _AT_THE_LATEST = timedelta(minutes=30), timedelta(hours=24)
_LEAVE_SECONDS = 10


async def admit_run(pools: Pools, folder: RunFolder, call: Admit) -> Admission:
    if (name := await asyncio.to_thread(_pool_of, call.request)) is None:
        return Admission()
    pool = await (pools.update(name, "leave", call.run_id) if call.anew else pools.account(name))
    now = datetime.now(UTC)
    if call.run_id in pool.admit(call.run_id, now).seats:
        pool = await pools.update(name, "admit", call.run_id)
    if call.run_id in pool.seats:
        return Admission()
    shortfall = pool.shortfall(pool.seat, now)
    answer = Admission(shortfall=shortfall, why=f"Waiting to start. {why_short(pool, shortfall, now)}")
    if pool.may_soon_have(pool.seat, now):
        return answer.but(shortfall=shortfall.but(room_at=now))
    latest = now + (_WITH_LOANS_OPEN if pool.loans else _AT_THE_LATEST)
    return answer.but(not_before=min(shortfall.room_at or latest, latest))


async def leave_pool(pools: Pools, folder: RunFolder, state: RunState) -> RunState:
    """At a halt: settle every loan, give up the seat, and say when a spent pool has room again."""
    await repay_loans(pools, folder)
    with suppress(TreadleError, TimeoutError, OSError):
        async with asyncio.timeout(_LEAVE_SECONDS):
            halt, refused = state.halt, journal_of(folder, 0).get(REFUSED, Shortfall)
            if halt and refused and halt.reason is Reason.COST_CAP and state.ledger.exhausted == "pool":
                state = state.but(halt=halt.but(shortfall=refused))
                pool, now = await pools.account(refused.pool), datetime.now(UTC)
                shortfall = pool.shortfall(refused.needs, now)
                state = state.but(halt=halt.but(shortfall=shortfall, detail=why_short(pool, shortfall, now)))
            name = frozen_run(folder).prd.budget.pool
            if name and state.run_id in (await pools.account(name)).seats:
                await pools.update(name, "leave", state.run_id)
    return state


def _pool_of(request: RunRequest) -> str | None:
    if named := (request.resume and request.resume.caps.pool) or request.caps.pool:
        return with_caps(Budget(), pool=named).pool
    if request.packed_prd:
        return unpack(request.packed_prd).prd.budget.pool
    return load_prd(request.prd).prd.budget.pool if request.prd else None
