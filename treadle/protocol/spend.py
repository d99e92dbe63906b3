"""Tokens and money: what was spent, and what an iteration may spend."""

from decimal import Decimal
from typing import Literal

from treadle.protocol.value import Value

CostStatus = Literal["exact", "estimated", "unpriced"]
Resource = Literal["tokens", "cost", "pool"]


class Usage(Value):
    """Token counts. The four kinds do not overlap: `input` leaves out the cached ones."""

    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""

    @property
    def tokens(self) -> int:
        """What counts against a token cap."""
        return self.input + self.cache_write + self.output

    @property
    def whole_input(self) -> int:
        """Cached or not."""
        return self.input + self.cache_write + self.cache_read


class Spend(Value):
    tokens: int = 0
    cache_read: int = 0
    cost: Decimal = Decimal(0)
    estimated: bool = False
    """Includes a reservation that was never settled, or a call whose tier or region has no known price."""
    unpriced: bool = False
    """Includes a call to a model with no known price."""

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            tokens=self.tokens + other.tokens,
            cache_read=self.cache_read + other.cache_read,
            cost=self.cost + other.cost,
            estimated=self.estimated or other.estimated,
            unpriced=self.unpriced or other.unpriced,
        )

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced else float(self.cost)

    @property
    def cost_status(self) -> CostStatus:
        return "unpriced" if self.unpriced else "estimated" if self.estimated else "exact"


class Allowance(Value):
    """The part of the budget granted to one iteration. The meter never lets it be passed."""

    tokens: int
    cost: Decimal | None
    """None where the run has no cost cap."""
    limit: int | None = None
    """The iteration's own limit on tokens, in which input that misses the cache counts only once."""
