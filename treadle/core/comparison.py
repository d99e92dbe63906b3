"""Whether one commit's noisy measure is really better than another's.

The two are sampled in pairs, and only the difference within a pair counts, so a machine that grows slower
favours neither. A verdict needs an interval that leaves zero out, around a difference beyond the noise.
"""

import math
from collections.abc import Sequence

from treadle.core.statistics import centre, deviation, interval
from treadle.prd.schema import Progress
from treadle.protocol.gain import Comparison, Interval, Spread

BASELINE_SAMPLES = 10
LOOKS = (6, 10, 15, 20)
"""The numbers of pairs after which sampling may end."""
PAIRS_FOR_THE_REPORT = 10
# Strict, since every look of every iteration is another chance to be fooled.
_TO_DECIDE = 0.999
_TO_REPORT = 0.95

Pair = tuple[float, float]
"""The sample of the older commit, then that of the newer."""


def order_in(pair: int) -> tuple[int, int]:
    """Which of the two is sampled first. It alternates, as going first may be an edge."""
    return (1, 0) if pair % 2 else (0, 1)


def spread_of(samples: Sequence[float], misses: int = 0) -> Spread:
    return Spread(centre=centre(samples), deviation=deviation(samples), samples=len(samples), misses=misses)


def decided(
    progress: Progress, spread: Spread | None, pairs: Sequence[Pair], of: Comparison
) -> Comparison | None:
    """None while it takes more pairs."""
    if len(pairs) not in LOOKS:
        return None
    found = _estimated(progress, pairs, of, _TO_DECIDE)
    assert found.difference
    if abs(found.difference.estimate) <= _noise(progress, spread, [before for before, _ in pairs]):
        return found.but(verdict="same")
    return found if found.verdict != "same" or len(pairs) == LOOKS[-1] else None


def reported(progress: Progress, pairs: Sequence[Pair], of: Comparison) -> Comparison | None:
    """From a fixed number of pairs: to stop once it looks good would overstate a gain."""
    return _estimated(progress, pairs, of, _TO_REPORT) if len(pairs) == PAIRS_FOR_THE_REPORT else None


def _noise(progress: Progress, spread: Spread | None, samples: Sequence[float]) -> float:
    if progress.noise != "auto":
        return progress.noise * abs(centre(samples))
    # Code that has become ten times quicker varies far less than the baseline did.
    return min(deviation(samples), spread.deviation if spread else math.inf)


def _estimated(progress: Progress, pairs: Sequence[Pair], of: Comparison, confidence: float) -> Comparison:
    sign = -1 if progress.direction == "down" else 1
    difference = interval([sign * (after - before) for before, after in pairs], confidence)
    fraction = None
    if all(sample > 0 for pair in pairs for sample in pair):
        ratio = interval([math.log(after) - math.log(before) for before, after in pairs], confidence)
        low, high = sorted(sign * _growth(bound) for bound in (ratio.low, ratio.high))
        fraction = Interval(estimate=sign * _growth(ratio.estimate), low=low, high=high)
    gain = fraction or difference
    return of.but(
        verdict="better" if gain.low > 0 else "worse" if gain.high < 0 else "same",
        pairs=len(pairs),
        before=centre([before for before, _ in pairs]),
        after=centre([after for _, after in pairs]),
        confidence=confidence,
        difference=difference,
        fraction=fraction,
    )


def _growth(logarithm: float) -> float:
    # Samples that are many orders of magnitude apart would overflow.
    return math.expm1(min(logarithm, 700))
