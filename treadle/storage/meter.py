"""The door for spend. A call's worst case is on disk before it is made, and stands until it is settled."""

from collections.abc import Callable
from decimal import Decimal

from treadle.core.prices import Rates
from treadle.errors import TreadleError
from treadle.prd.schema import Budget
from treadle.protocol.ending import Ending, How
from treadle.protocol.spend import Allowance, Resource, Spend, Usage
from treadle.protocol.state import RunState
from treadle.protocol.value import Value
from treadle.storage.checkpoint import load_checkpoint, open_iterations
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal, journals_of
from treadle.storage.stop_marker import raise_if_stopped

# Each call has one entry here. It is `estimated` until the call's real usage replaces it.
_PREFIX = "spend/"


class OutOfAllowance(Exception):
    """`short_of` is None for the iteration's own limit, which says nothing of what the run has left."""

    def __init__(self, short_of: Resource | None) -> None:
        wanted = "few tokens" if short_of == "tokens" else "little money"
        short = f"The iteration's allowance has too {wanted} left for another call."
        short = "The pool has too little left for another call." if short_of == "pool" else short
        super().__init__(short if short_of else "The iteration reached max_tokens_per_iteration.")
        self.short_of = short_of

    @property
    def ending(self) -> Ending:
        return Ending(how=How.ALLOWANCE, detail=str(self), short_of=self.short_of)


class _Charge(Spend):
    spared: int = 0
    """The tokens that count against the run's caps, and not against the iteration's limit."""


class Reservation(Value):
    id: str
    max_output: int
    """The output limit to send: what was asked for, lowered to what is left."""
    rates: Rates | None
    repeated: int = 0
    """The tokens of input that an earlier call has sent too."""
    loan: str | None = None
    """From the run's pool."""


class Quote(Value):
    """A call's worst case, in which all of its input misses the cache."""

    rates: Rates | None
    input_bound: int
    input_cost: Decimal
    per_output: Decimal
    max_output: int
    repeated: int
    spared: int

    def cost(self, output: int) -> Decimal:
        return self.input_cost + min(output, self.max_output) * self.per_output

    def within(self, amount: Decimal) -> "Quote":
        if self.cost(self.max_output) <= amount:
            return self
        return self.but(max_output=int((amount - self.input_cost) // self.per_output))


class Meter:
    """All its state is in the journal, so a new object goes on where the last one stopped."""

    def __init__(self, folder: RunFolder, journal: Journal, allowance: Allowance) -> None:
        self._folder = folder
        self._journal = journal
        self._granted = allowance

    @property
    def allowance(self) -> Allowance:
        """As granted, but never more than the other lanes leave under a cap that was lowered since."""
        ceiling = load(self._folder.ceiling, Budget)
        if ceiling is None or (state := load_checkpoint(self._folder)) is None:
            return self._granted
        whole, own = live_spend(self._folder, state), spend_of(self._journal)
        tokens = ceiling.max_tokens_total - whole.tokens + own.tokens
        costs = [] if self._granted.cost is None else [self._granted.cost]
        costs += [] if ceiling.max_cost_usd is None else [ceiling.max_cost_usd - whole.cost + own.cost]
        per_iteration, limit = ceiling.max_tokens_per_iteration, self._granted.limit
        return Allowance(
            tokens=min(self._granted.tokens, tokens, tokens if limit else per_iteration),
            cost=min(costs, default=None),
            limit=limit and min(limit, per_iteration),
        )

    @property
    def used(self) -> int:
        """Of the iteration's limit."""
        return sum(charge.tokens - charge.spared for charge in self._journal.all(_PREFIX, _Charge).values())

    def quote(
        self,
        rates: Rates | None,
        input_bound: int,
        max_output: int,
        min_output: int = 1,
        *,
        hour_cache: bool = False,
        input_estimate: int | None = None,
        repeated: int = 0,
    ) -> Quote:
        """As much of a call as the allowance has room for.

        `hour_cache`: it may write to the dearer, one-hour cache. `repeated`: so much input was sent before.
        """
        raise_if_stopped(self._folder)
        allowance = self.allowance
        if rates is None and allowance.cost is not None:
            raise TreadleError(
                "The model has no known price, so max_cost_usd cannot be held. Give agent.prices in the PRD."
            )
        spent = spend_of(self._journal)
        free = (Decimal(0), Decimal(0))
        per_input, per_output = rates.dearest(input_bound, hour_cache=hour_cache) if rates else free

        room: dict[Resource | None, int] = {}
        if allowance.cost is not None and (per_input or per_output):
            for_output = allowance.cost - spent.cost - input_bound * per_input
            if for_output < 0:
                raise OutOfAllowance("cost")
            room["cost"] = int(for_output // per_output) if per_output else max_output
        room["tokens"] = allowance.tokens - spent.tokens - input_bound
        new_input = input_bound - repeated
        if allowance.limit is not None:
            # The bound is several times too high. Taken at its word, a large input would end a turn early.
            likely = (input_bound if input_estimate is None else input_estimate) - repeated
            new_input = min(new_input, max(likely, allowance.limit // 8))
            room[None] = allowance.limit - self.used - new_input
        for resource, output in room.items():
            if output < min(min_output, max_output):
                raise OutOfAllowance(resource)

        return Quote(
            rates=rates,
            input_bound=input_bound,
            input_cost=input_bound * per_input,
            per_output=per_output,
            max_output=min(max_output, *room.values()),
            repeated=repeated,
            spared=input_bound - new_input,
        )

    def reserve(self, quote: Quote, loan: str | None = None) -> Reservation:
        """Charge the worst case. The quote must be fresh."""
        raise_if_stopped(self._folder)
        reservation = Reservation(
            id=f"{_PREFIX}{loan or len(self._journal.all(_PREFIX, Spend))}",
            max_output=quote.max_output,
            rates=quote.rates,
            repeated=quote.repeated,
            loan=loan,
        )
        worst = _Charge(
            tokens=quote.input_bound + quote.max_output,
            cost=quote.cost(quote.max_output),
            estimated=True,
            unpriced=quote.rates is None,
            spared=quote.spared,
        )
        fault_point("reserve:before")
        self._journal.put(reservation.id, worst)
        fault_point("reserve:recorded")
        return reservation

    def settle(self, reservation: Reservation, usage: Usage) -> Decimal | None:
        """Replace the worst case with what the call really used. Gives its cost, where there is a price."""
        fault_point("settle:before")
        charge = self._close(reservation, _priced(reservation.rates, usage, reservation.repeated))
        fault_point("settle:recorded")
        return None if charge.unpriced else charge.cost

    def release(self, reservation: Reservation) -> None:
        """The provider refused the call, or never got it: it cost nothing."""
        self._close(reservation, Spend())

    def abandon(self, reservation: Reservation, seen: Usage | None = None) -> Decimal | None:
        """The call's fate is unknown, so it stays charged: in full, or for all its output and the input that
        the provider was `seen` to count."""
        if seen is None:
            charge = self._charge(reservation)
        else:
            worst = seen.model_copy(update={"output": reservation.max_output})
            charge = self._close(
                reservation, _priced(reservation.rates, worst, reservation.repeated, estimated=True)
            )
        return None if charge.unpriced else charge.cost

    def record(
        self, call: str, rates: Rates | None, usage: Usage, *, estimated: bool, repeated: int = 0
    ) -> Decimal | None:
        """Charge a call that was made without a reservation. A later record of it replaces an earlier."""
        charge = _priced(rates, usage, repeated, estimated=estimated)
        self._journal.put(f"{_PREFIX}reported/{call}", charge)
        return None if charge.unpriced else charge.cost

    def raise_if_used_up(self) -> None:
        spent, allowance = spend_of(self._journal), self.allowance
        if allowance.cost is not None and spent.cost and spent.cost >= allowance.cost:
            raise OutOfAllowance("cost")
        if spent.tokens >= allowance.tokens:
            raise OutOfAllowance("tokens")
        if allowance.limit is not None and self.used >= allowance.limit:
            raise OutOfAllowance(None)

    def _charge(self, reservation: Reservation) -> Spend:
        return self._journal.get(reservation.id, Spend) or Spend()

    def _close(self, reservation: Reservation, charge: Spend) -> Spend:
        standing = self._charge(reservation)
        if not standing.estimated:
            return standing
        self._journal.put(reservation.id, charge)
        return charge


def spend_of(journal: Journal) -> Spend:
    """All that an iteration has spent, with open reservations at their worst case."""
    return sum(journal.all(_PREFIX, Spend).values(), Spend())


def spend_on(journal: Journal, loan: str) -> Spend:
    """Nothing, where the loan's call was never reserved."""
    return journal.get(f"{_PREFIX}{loan}", Spend) or Spend()


def settled_spend_of(journal: Journal) -> Spend:
    """The part of `spend_of` that is known for certain."""
    return sum((charge for charge in journal.all(_PREFIX, Spend).values() if not charge.estimated), Spend())


def iteration_spend(folder: RunFolder, iteration: int, read: Callable[[Journal], Spend] = spend_of) -> Spend:
    return sum(map(read, journals_of(folder, iteration)), Spend())


def live_spend(folder: RunFolder, state: RunState, read: Callable[[Journal], Spend] = spend_of) -> Spend:
    """The whole run's. By default, calls in flight count at their worst case."""
    return sum((iteration_spend(folder, n, read) for n in open_iterations(folder, state)), state.ledger.spent)


def _priced(rates: Rates | None, usage: Usage, repeated: int, *, estimated: bool = False) -> _Charge:
    return _Charge(
        spared=min(max(repeated - usage.cache_read, 0), usage.input + usage.cache_write),
        tokens=usage.tokens,
        cache_read=usage.cache_read,
        cost=rates.cost(usage) if rates else Decimal(0),
        estimated=estimated or bool(rates and rates.guessed),
        unpriced=rates is None,
    )
