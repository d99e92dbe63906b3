"""How often a host shows that it lives. Temporal Cloud bills every heartbeat."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Pace:
    beat_seconds: float
    silence: timedelta
    """After which Temporal gives an attempt up."""


QUICK = Pace(2, timedelta(seconds=10))
SPARING = Pace(45, timedelta(seconds=60))
