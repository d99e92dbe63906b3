"""A pool's account. Its open loans, plus what was charged in the last 24 hours, never pass its limit.

Each model call is one loan of its worst case, and is charged when it has ended. So whichever 24 hours one
takes of the provider's bill, all of their calls were being counted when the last of them was lent for.
"""

from datetime import datetime, timedelta
from decimal import Decimal

from treadle.protocol.ledger import WARN_AT
from treadle.protocol.value import Value

POOL_WORKFLOW = "TreadlePool"
ACCOUNT_KEY = "pool"
"""The memo that holds the account, so that reading it takes no worker."""
WINDOW = timedelta(hours=24)
CALL_TIME = timedelta(minutes=3)
"""For how long a loan is expected back soon, and so worth waiting for."""
SEAT_TIME = timedelta(minutes=15)

# Charges within one such span are kept as one, at the time of the last. That bounds the account's size.
_SPAN_SECONDS = 900
_SEAT = Decimal(1)
_WARN_AGAIN_UNDER = Decimal("0.7")
_NOTHING = Decimal(0)


def pool_id(name: str) -> str:
    """Of its workflow and its task queue. No run's id has a colon."""
    return f"pool:{name}"


class Ask(Value):
    """For one call. It is lent `least` only when no more is to be had by waiting."""

    id: str
    run_id: str
    least: Decimal
    enough: Decimal
    """For an answer of a usual length."""
    most: Decimal
    seconds: float
    """Within which the call will have ended."""


class Loan(Value):
    run_id: str
    amount: Decimal
    since: datetime
    due: datetime
    """Past this, its run is taken to be gone, and the loan to be spent in full."""


class Repayment(Value):
    id: str
    cost: Decimal
    certain: bool = True
    """False where the call's end was not seen, so the provider may be at work on it until the loan is due."""


class Shortfall(Value):
    """What a run waits for, or halted for."""

    pool: str
    needs: Decimal
    room_at: datetime | None = None
    """None where time alone will not make room."""


class Pool(Value):
    name: str
    per_day: Decimal
    charges: tuple[tuple[datetime, Decimal], ...] = ()
    loans: dict[str, Loan] = {}
    seats: dict[str, datetime] = {}
    """The triggered runs that were let in and have made no call yet, each with when its seat lapses."""
    warned_by: str | None = None
    """The loan whose repayment raised the alert."""

    def at(self, now: datetime) -> "Pool":
        """Less what no longer counts. The methods below take an account that is up to date."""
        pool = self.but(
            charges=tuple(charge for charge in self.charges if charge[0] + WINDOW > now),
            loans={key: loan for key, loan in self.loans.items() if loan.due + WINDOW > now},
            seats={run_id: until for run_id, until in self.seats.items() if until > now},
        )
        return pool.but(warned_by=None) if pool.used(now) < pool.per_day * _WARN_AGAIN_UNDER else pool

    @property
    def spent(self) -> Decimal:
        return sum((cost for _, cost in self.charges), _NOTHING)

    @property
    def lent(self) -> Decimal:
        return sum((loan.amount for loan in self.loans.values()), _NOTHING)

    @property
    def room(self) -> Decimal:
        return max(self.per_day - self.spent - self.lent, _NOTHING)

    @property
    def seat(self) -> Decimal:
        """The room that is worth starting a run for."""
        return min(_SEAT, self.per_day / 2) or _SEAT

    def used(self, now: datetime) -> Decimal:
        """All but the loans that are expected back soon."""
        old = (loan.amount for loan in self.loans.values() if not _is_fresh(loan, now))
        return sum(old, self.spent)

    def unsettled(self, now: datetime) -> list[Loan]:
        """The loans that have been out for longer than a call usually takes, oldest first."""
        return sorted((one for one in self.loans.values() if not _is_fresh(one, now)), key=lambda x: x.since)

    def offer(self, ask: Ask, now: datetime) -> Decimal | None:
        """Beyond `enough`, a call gets at most half of what is left, so a slow one shuts no other out."""
        if self.room >= ask.enough:
            return min(ask.most, max(ask.enough, self.room / 2))
        return self.room if self.room >= ask.least and not self.may_soon_have(ask.enough, now) else None

    def may_soon_have(self, amount: Decimal, now: datetime) -> bool:
        return self.per_day - self.used(now) >= amount

    def lend(self, ask: Ask, now: datetime) -> "Pool":
        """Asking twice makes one loan."""
        if ask.id in self.loans or (amount := self.offer(ask, now)) is None:
            return self
        loan = Loan(run_id=ask.run_id, amount=amount, since=now, due=now + timedelta(seconds=ask.seconds))
        return self.without_seat(ask.run_id).but(loans={**self.loans, ask.id: loan})

    def settle(self, repayment: Repayment, now: datetime) -> "Pool":
        """Settling twice charges once."""
        if (loan := self.loans.get(repayment.id)) is None:
            return self
        pool = self.but(loans={key: one for key, one in self.loans.items() if key != repayment.id})
        if repayment.cost:
            pool = pool._charged(now if repayment.certain else max(now, loan.due), repayment.cost)
        if pool.warned_by is None and pool.used(now) >= pool.per_day * Decimal(str(WARN_AT)) > 0:
            return pool.but(warned_by=repayment.id)
        return pool

    def limited_to(self, per_day: Decimal) -> "Pool":
        return self if per_day == self.per_day else self.but(per_day=per_day, warned_by=None)

    def admit(self, run_id: str, now: datetime) -> "Pool":
        """Seats keep a crowd of waiting runs from all starting for one run's room. They hold up no call."""
        if run_id in self.seats or self.room < self.seat * (len(self.seats) + 1):
            return self
        return self.but(seats={**self.seats, run_id: now + SEAT_TIME})

    def without_seat(self, run_id: str) -> "Pool":
        return self.but(seats={other: until for other, until in self.seats.items() if other != run_id})

    def shortfall(self, needs: Decimal, now: datetime) -> Shortfall:
        """When there is that much room, if nothing more is spent and every open loan is spent in full."""
        owed = sorted([*self.charges, *((loan.due, loan.amount) for loan in self.loans.values())])
        lacking, room_at = needs + self.spent + self.lent - self.per_day, now
        for since, cost in owed:
            if lacking > 0:
                lacking, room_at = lacking - cost, since + WINDOW
        return Shortfall(pool=self.name, needs=needs, room_at=None if needs > self.per_day else room_at)

    def _charged(self, at: datetime, cost: Decimal) -> "Pool":
        def span(time: datetime) -> float:
            return time.timestamp() // _SPAN_SECONDS

        near = [(at, cost), *(charge for charge in self.charges if span(charge[0]) == span(at))]
        merged = max(time for time, _ in near), sum((cost for _, cost in near), _NOTHING)
        others = (charge for charge in self.charges if span(charge[0]) != span(at))
        return self.but(charges=tuple(sorted([*others, merged])))


def _is_fresh(loan: Loan, now: datetime) -> bool:
    return now < min(loan.since + CALL_TIME, loan.due)
