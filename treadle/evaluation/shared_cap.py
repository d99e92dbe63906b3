"""One cap over many runs. Each open run holds a grant as its own cap, so their meters keep the whole."""

from collections.abc import Iterable
from decimal import ROUND_DOWN, Decimal

from treadle.prd.schema import Budget
from treadle.protocol.halts import Reason
from treadle.protocol.spend import Allowance, Spend
from treadle.protocol.value import Value

_SMALLEST_COIN = Decimal("1e-9")


class Left(Value):
    """Of the shared cap. None is no cap."""

    cost: Decimal | None = None
    tokens: int | None = None

    def after(self, taken: Iterable[Spend | Allowance]) -> "Left":
        """Negative where more is taken than there is. A grant with no cost cap takes any."""
        cost, tokens = self.cost, self.tokens
        for one in taken:
            cost = None if cost is None else cost - (Decimal("Infinity") if one.cost is None else one.cost)
            tokens = None if tokens is None else tokens - one.tokens
        return self.but(cost=cost, tokens=tokens)

    @property
    def is_overdrawn(self) -> bool:
        return (self.cost or 0) < 0 or (self.tokens or 0) < 0

    def out_of(self, cap: "Left") -> Reason | None:
        """A cost cap of zero allows any agent that costs nothing, as it does in one run."""
        if self.cost is not None and (self.cost < 0 or (self.cost == 0 and cap.cost)):
            return Reason.COST_CAP
        return Reason.TOKEN_CAP if self.tokens is not None and self.tokens <= 0 else None

    def grant(self, spent: Spend, own: Budget, shares: int) -> Allowance:
        """For a run that has `spent` so much already: one of so many shares more, up to its own limits."""
        costs = [] if own.max_cost_usd is None else [own.max_cost_usd]
        if self.cost is not None:
            costs.append(spent.cost + (self.cost / shares).quantize(_SMALLEST_COIN, ROUND_DOWN))
        tokens = own.max_tokens_total if self.tokens is None else spent.tokens + max(self.tokens // shares, 1)
        return Allowance(cost=min(costs, default=None), tokens=min(tokens, own.max_tokens_total))


def is_more(one: Allowance | Budget, than: Allowance, of: Reason | None) -> bool:
    """Whether `one` would take a run past a halt at the cap `of`, which it met under `than`."""
    cost, tokens = (
        (one.max_cost_usd, one.max_tokens_total) if isinstance(one, Budget) else (one.cost, one.tokens)
    )
    if of is Reason.COST_CAP:
        return than.cost is not None and (cost is None or cost > than.cost)
    return of is Reason.TOKEN_CAP and tokens > than.tokens
