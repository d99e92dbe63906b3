"""A run's loans from its pool: one for each model call, on disk before it is asked for."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from treadle.activities.pools import Pools
from treadle.agents.session import CutShort, Session
from treadle.errors import TreadleError
from treadle.protocol.ending import OUT_OF_TIME
from treadle.protocol.events import BudgetWarning, Step
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.pool import Ask, Repayment, Shortfall
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import journal_at, journal_of
from treadle.storage.meter import OutOfAllowance, Quote, Reservation, spend_on
from treadle.storage.stop_marker import Stopped, request_stop, unless_stopped

REFUSED = "pool/refused"
"""In the run's own journal: what its last refused call needed."""

_USUAL_ANSWER = 4_096
# A provider may work on for a while at a call whose caller has gone.
_GRACE_SECONDS = 600
_REPAY_SECONDS = 10
_LOOK_SECONDS = 0.5
_CLOSING = ".closing"

_in_use: set[str] = set()
"""The loans whose calls this process is making."""


class _Debt(Value):
    pool: str
    turn: str
    """The folder of the journal that has the call's charge, from the run's."""


class PoolLender:
    def __init__(self, pools: Pools, folder: RunFolder) -> None:
        self._pools, self._folder = pools, folder
        self.loans: set[str] = set()

    async def reserve(self, session: Session, quoted: Callable[[], Quote], min_output: int) -> Reservation:
        quote = quoted()
        # Read at each call, since an amendment may name another pool in the middle of a turn.
        if (name := frozen_run(self._folder).prd.budget.pool) is None:
            return session.meter.reserve(quote)
        if quote.rates is None:
            raise TreadleError(f"The model has no known price, so the pool {name} cannot hold it.")
        ask = Ask(
            id=secrets.token_hex(8),
            run_id=self._folder.run_id,
            least=quote.cost(min_output),
            enough=quote.cost(max(min_output, _USUAL_ANSWER)),
            most=quote.cost(quote.max_output),
            seconds=0,
        )
        self.loans.add(ask.id)
        _in_use.add(ask.id)
        debt, turn = self._folder.loans / f"{ask.id}.json", session.journal.directory
        save(debt, _Debt(pool=name, turn=str(turn.relative_to(self._folder.path))))
        fault_point("borrow:before")
        try:
            amount = await unless_stopped(self._folder, self._borrow(session, name, ask))
        except TreadleError as error:
            halt = Halt(reason=Reason.SETUP_FAILED, detail=str(error))
            request_stop(self._folder, halt)
            raise Stopped(halt) from None
        fault_point("borrow:done")
        if amount is None:
            debt.unlink(missing_ok=True)
            journal_of(self._folder, 0).put(REFUSED, Shortfall(pool=name, needs=ask.least))
            raise OutOfAllowance("pool")
        try:
            # Quoted again, since the run's own cap may have been lowered during the wait.
            reservation = session.meter.reserve(quoted().within(amount), ask.id)
        except OutOfAllowance:
            _in_use.discard(ask.id)
            raise
        # A process that settles a debt renames it before it reads the journal, so one of us sees the other.
        if not debt.exists():
            session.meter.release(reservation)
            raise TreadleError("Another worker has taken the run over.")
        return reservation

    async def repay(self, reservation: Reservation) -> None:
        if reservation.loan:
            _in_use.discard(reservation.loan)
            await repay_loans(self._pools, self._folder)

    async def _borrow(self, session: Session, name: str, ask: Ask) -> Decimal | None:
        """Calls in flight give most of their loans back, so only what was really spent refuses this one."""
        while True:
            ask = ask.but(seconds=max(session.seconds_left, 0) + _GRACE_SECONDS)
            pool = await self._pools.update(name, "borrow", ask)
            if ask.id in pool.loans:
                return pool.loans[ask.id].amount
            while pool.offer(ask, now := datetime.now(UTC)) is None:
                if not pool.may_soon_have(ask.least, now):
                    return None
                if session.seconds_left <= 0:
                    raise CutShort(OUT_OF_TIME)
                waiting = Step(
                    iter=session.assignment.iteration,
                    try_number=session.assignment.try_number,
                    text=f"waiting for a loan from {name}",
                )
                emit(self._folder, f"loan/{ask.id}/waiting", waiting)
                await asyncio.sleep(_LOOK_SECONDS)
                pool = await self._pools.account(name)
            # This clock may be ahead of the server's, and see room that the pool does not.
            await asyncio.sleep(_LOOK_SECONDS * secrets.randbelow(100) / 100)


@asynccontextmanager
async def lending(pools: Pools, folder: RunFolder) -> AsyncIterator[PoolLender]:
    """Around an activity that calls models. First it settles what a crash left open."""
    if _debts(folder):
        await unless_stopped(folder, repay_loans(pools, folder))
    lender = PoolLender(pools, folder)
    try:
        yield lender
    finally:
        _in_use.difference_update(lender.loans)
        await repay_loans(pools, folder)


async def repay_loans(pools: Pools, folder: RunFolder) -> None:
    """All that are not in use. One that cannot be repaid now goes on counting in full, until the next try."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_REPAY_SECONDS):
            for path in _debts(folder):
                if path.stem not in _in_use:
                    _in_use.add(path.stem)
                    try:
                        with suppress(TreadleError, OSError):
                            await _repay(pools, folder, path.rename(path.with_suffix(_CLOSING)))
                    finally:
                        _in_use.discard(path.stem)


def _debts(folder: RunFolder) -> list[Path]:
    return [path for path in folder.loans.glob("*") if path.suffix in (".json", _CLOSING)]


async def _repay(pools: Pools, folder: RunFolder, path: Path) -> None:
    if (debt := load(path, _Debt)) is None:
        return
    loan = path.stem
    spend = spend_on(journal_at(folder.path / debt.turn), loan)
    fault_point("repay:before")
    pool = await pools.update(
        debt.pool, "repay", Repayment(id=loan, cost=spend.cost, certain=not spend.estimated)
    )
    fault_point("repay:done")
    if pool.warned_by == loan:
        used = float(pool.used(datetime.now(UTC)))
        warning = BudgetWarning(cap="pool", pool=pool.name, used=used, limit=float(pool.per_day))
        emit(folder, f"loan/{loan}/warning", warning)
    path.unlink()
