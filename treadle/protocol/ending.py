"""How an agent's work on one iteration came to an end."""

from datetime import datetime
from enum import StrEnum

from treadle.protocol.spend import Resource
from treadle.protocol.value import Value


class How(StrEnum):
    FINISHED = "finished"
    """The agent ended its turn, or exited 0."""
    LIMIT = "limit"
    """The iteration's time, steps or context ran out. No error: the work is kept."""
    ALLOWANCE = "allowance"
    """The meter refused a call. No error either."""
    ERRORED = "errored"
    PROVIDER_FAILED = "provider_failed"
    """The provider kept failing through the retries."""
    PROVIDER_REFUSED = "provider_refused"
    """A bad key, no credit or an unknown model: trying again cannot help."""
    USAGE_LIMIT = "usage_limit"
    """The agent's plan is used up until a known time."""
    STOPPED = "stopped"
    """The run halted in the middle of the iteration."""


FAILURES = frozenset({How.ERRORED, How.PROVIDER_FAILED, How.PROVIDER_REFUSED})


class Ending(Value):
    how: How
    detail: str = ""
    """One short, redacted line: it travels in workflow history."""
    short_of: Resource | None = None
    """What ran out, with `ALLOWANCE`."""
    until: datetime | None = None
    """When the turn can go on: once a usage limit resets, or an outage may be over."""
    transient: bool = False
    """With `PROVIDER_FAILED`: waiting can mend it."""
    out_of_patience: bool = False
    """The outage was waited out for all of `agent.patience`."""

    @property
    def waits(self) -> bool:
        return self.how is How.USAGE_LIMIT or self.until is not None


OUT_OF_TIME = Ending(how=How.LIMIT, detail="The iteration's time ran out.")
