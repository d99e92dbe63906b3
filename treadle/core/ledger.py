"""The budget. Each open iteration holds a loan, and what is spent plus what is lent never passes a cap."""

from decimal import ROUND_DOWN, Decimal

from treadle.core.spend import Allowance, Resource, Spend
from treadle.core.value import Value

WARN_AT = 0.8
_SMALLEST_COIN = Decimal("1e-9")


class Caps(Value):
    iterations: int
    tokens: int
    cost: Decimal | None
    seconds: float
    iteration_tokens: int
    iteration_cost: Decimal
    """Keeps a loan small, because a lost host's loans are charged in full."""
    iteration_seconds: float


class Ledger(Value):
    caps: Caps
    spent: Spend = Spend()
    """By finished iterations."""
    loans: dict[int, Allowance] = {}
    """By iteration."""
    tight: bool = False
    """A share of the remainder proved too small for a call, so it is now lent whole."""
    exhausted: Resource | None = None
    """Even the whole remainder proved too small."""

    @property
    def unlent(self) -> Allowance:
        tokens = self.caps.tokens - self.spent.tokens - sum(loan.tokens for loan in self.loans.values())
        if self.caps.cost is None:
            return Allowance(tokens=max(tokens, 0), cost=None)
        cost = self.caps.cost - self.spent.cost - sum(loan.cost or 0 for loan in self.loans.values())
        return Allowance(tokens=max(tokens, 0), cost=max(cost, Decimal(0)))

    @property
    def out_of(self) -> Resource | None:
        """What has run out for good. Nothing has while a loan may yet come back unspent."""
        if self.loans:
            return None
        return self.exhausted or ("tokens" if self.unlent.tokens == 0 else None) or self._out_of_money

    @property
    def _out_of_money(self) -> Resource | None:
        # A cap of zero is no halt in itself: it allows any agent that costs nothing.
        return "cost" if self.unlent.cost == 0 and self.caps.cost else None

    @property
    def can_lend(self) -> bool:
        in_use = self.tight and self.loans
        return not (self.exhausted or in_use or self.unlent.tokens == 0 or self._out_of_money)

    def offer(self, free_lanes: int) -> Allowance:
        unlent, shares = self.unlent, 1 if self.tight else free_lanes
        tokens = min(unlent.tokens // shares, self.caps.iteration_tokens)
        if unlent.cost is None:
            return Allowance(tokens=tokens, cost=None)
        share = (unlent.cost / shares).quantize(_SMALLEST_COIN, ROUND_DOWN) if shares > 1 else unlent.cost
        return Allowance(tokens=tokens, cost=min(share, self.caps.iteration_cost))

    def lend(self, iteration: int, allowance: Allowance) -> "Ledger":
        return self.but(loans={**self.loans, iteration: allowance})

    def lend_again(self, iteration: int, used: Spend) -> tuple["Ledger", Allowance]:
        """A second allowance, for an iteration's reviewer. The loan then covers that and what was `used`."""
        extra = self.settle(iteration, used).offer(free_lanes=1)
        cost = None if extra.cost is None else extra.cost + used.cost
        return self.lend(iteration, Allowance(tokens=extra.tokens + used.tokens, cost=cost)), extra

    def held_back_by_a_cap(self, iteration: int, short_of: Resource | None) -> bool:
        """Whether a refused call was the run's caps at work, and not the limit on one iteration."""
        loan = self.loans[iteration]
        if short_of == "tokens":
            return loan.tokens < self.caps.iteration_tokens or self.unlent.tokens == 0
        if short_of == "cost" and loan.cost is not None:
            return loan.cost < self.caps.iteration_cost or self.unlent.cost == 0
        return False

    def settle(self, iteration: int, spend: Spend, short_of: Resource | None = None) -> "Ledger":
        others = {number: loan for number, loan in self.loans.items() if number != iteration}
        settled = self.but(spent=self.spent + spend, loans=others)
        if short_of is None or not self.held_back_by_a_cap(iteration, short_of):
            return settled
        left = self.unlent.tokens if short_of == "tokens" else self.unlent.cost
        return settled.but(tight=True, exhausted=short_of if not others and left == 0 else None)

    def write_off(self) -> "Ledger":
        """Charge every loan in full: the host that could say what was really spent is gone."""
        spent = self.spent
        for loan in self.loans.values():
            cost = self.caps.iteration_cost if loan.cost is None else loan.cost
            spent += Spend(tokens=loan.tokens, cost=cost, estimated=True)
        return self.but(spent=spent, loans={})
