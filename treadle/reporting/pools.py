"""What is said of a pool, on the command line, on the dashboard and in a halt."""

from datetime import datetime, timedelta
from decimal import Decimal

from treadle.protocol.ledger import WARN_AT
from treadle.protocol.pool import WINDOW, Loan, Pool, Shortfall
from treadle.protocol.value import Value
from treadle.reporting.phrases import Tone, money

_MOST_NAMED = 3


class Unsettled(Value):
    run_id: str
    usd: float
    since: datetime
    counts_until: datetime


class PoolLine(Value):
    """One pool, as `pool list --json` prints it."""

    name: str
    per_day_usd: float
    spent_usd: float
    """In the last 24 hours."""
    lent_usd: float
    room_usd: float
    room_at: datetime | None = None
    """Where there is too little to start a run, when there will be enough."""
    unsettled: tuple[Unsettled, ...] = ()
    open: bool = True
    notes: tuple[str, ...] = ()

    @property
    def share(self) -> float:
        return min((self.spent_usd + self.lent_usd) / self.per_day_usd, 1) if self.per_day_usd else 1

    @property
    def tone(self) -> Tone:
        if self.room_at or not (self.open and self.per_day_usd):
            return "bad"
        return "warn" if self.share >= WARN_AT else "live"


def line_of(pool: Pool, now: datetime, *, is_open: bool = True) -> PoolLine:
    room_at = None if pool.may_soon_have(pool.seat, now) else pool.shortfall(pool.seat, now).room_at
    notes = [
        "" if is_open else f"Its workflow was ended, so it lends nothing. Open it with {_set(pool.name)}.",
        f"There is room for a run again at {_time(room_at)}." if room_at else "",
        _unsettled(pool.unsettled(now)),
    ]
    return PoolLine(
        name=pool.name,
        per_day_usd=float(pool.per_day),
        spent_usd=float(pool.spent),
        lent_usd=float(pool.lent),
        room_usd=float(pool.room),
        room_at=room_at,
        unsettled=tuple(
            Unsettled(
                run_id=one.run_id, usd=float(one.amount), since=one.since, counts_until=one.due + WINDOW
            )
            for one in pool.unsettled(now)
        ),
        open=is_open,
        notes=tuple(filter(None, notes)),
    )


def why_short(pool: Pool, shortfall: Shortfall, now: datetime) -> str:
    has = f"The pool {pool.name} has {_usd(pool.room)} left of its {_usd(pool.per_day)} a day."
    if shortfall.room_at is None:
        when = f"That can never cover {_usd(shortfall.needs)}: raise it with {_set(pool.name)}."
    elif shortfall.room_at <= now or pool.may_soon_have(shortfall.needs, now):
        when = "There is room again as soon as other runs leave some."
    else:
        when = f"There is room again at {_time(shortfall.room_at)}, or raise it with {_set(pool.name)}."
    return f"{has} {when} {_unsettled(pool.unsettled(now))}".strip()


def _unsettled(loans: list[Loan]) -> str:
    if not loans:
        return ""
    runs = list(dict.fromkeys(loan.run_id for loan in loans))
    named = ", ".join(runs[:_MOST_NAMED]) + (" and more" if len(runs) > _MOST_NAMED else "")
    amount, last = sum((loan.amount for loan in loans), Decimal(0)), max(loan.due for loan in loans)
    return (
        f"{_usd(amount)} lent to {named} has been unsettled since {_time(loans[0].since)}. "
        f"If no worker settles it, it counts as spent until {_time(last + WINDOW)}."
    )


def _set(name: str) -> str:
    return f"`treadle pool set {name} --per-day USD`"


def _usd(amount: Decimal) -> str:
    return money(float(amount))


def _time(moment: datetime) -> str:
    """Rounded up, so that what is promised for then holds."""
    return f"{moment + timedelta(seconds=59.999999):%Y-%m-%d %H:%M} UTC"
