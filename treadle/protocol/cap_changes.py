"""Caps given on the command line. They outrank the PRD's, even an amended one's."""

from pydantic import ConfigDict

from treadle.protocol.value import Value


class CapChanges(Value):
    """Spelt as in a PRD."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    max_iterations: str | None = None
    max_tokens_total: str | None = None
    max_cost_usd: str | None = None
    max_wall_clock_hours: str | None = None
    max_tokens_per_iteration: str | None = None
    max_minutes_per_iteration: str | None = None
    pool: str | None = None

    def then(self, later: "CapChanges") -> "CapChanges":
        return self.but(**later.model_dump(exclude_none=True))
