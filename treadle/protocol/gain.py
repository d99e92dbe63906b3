"""What repeated samples of a noisy measure have shown."""

import math
from typing import Literal

from treadle.protocol.value import Value


class Spread(Value):
    """Of repeats at the baseline."""

    centre: float
    deviation: float
    """A standard deviation that outliers do not move."""
    samples: int
    misses: int = 0
    """Runs that gave no number."""


class Interval(Value):
    estimate: float
    low: float
    high: float


class Comparison(Value):
    """Of two commits, sampled in turns. A gain is above zero, whichever way the measure improves."""

    commit: str
    against: str
    verdict: Literal["better", "same", "worse"] = "same"
    pairs: int = 0
    before: float | None = None
    after: float | None = None
    confidence: float = 0
    difference: Interval | None = None
    """In the measure's own unit."""
    fraction: Interval | None = None
    """Of `before`. None unless every sample is above zero."""
    problem: str = ""
    """Why the samples could not be taken."""

    @property
    def in_words(self) -> str:
        if not (gain := self.fraction or self.difference):
            return "not measured"
        sign, way = (-1, "worse") if self.verdict == "worse" else (1, "better")
        estimate, (low, high) = sign * gain.estimate, sorted([sign * gain.low, sign * gain.high])

        def shown(number: float) -> str:
            # Adding zero drops the sign of a negative one.
            return f"{number + 0:.{decimals}%}" if self.fraction else f"{number + 0:,.4g}"

        # One row less in a million must not read as 0.0%.
        reach = max(abs(low), abs(high))
        decimals = max(1, -1 - math.floor(math.log10(reach))) if reach else 1
        interval = f"{self.confidence * 100:g}% interval"
        if self.verdict == "same":
            what = "no clear change" if low <= 0 <= high else "no change beyond the noise"
            ends = (f"{shown(abs(end))} {'worse' if end < 0 else 'better'}" for end in (low, high))
            return f"{what} ({interval} {' to '.join(ends)})"
        return f"{shown(estimate)} {way} ({interval} {shown(low)} to {shown(high)})"
