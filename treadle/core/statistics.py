"""Estimates that a few outliers do not move."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist, fmean, median, stdev

from treadle.protocol.gain import Interval

_TRIMMED = 0.2
_MEDIAN_DEVIATION = NormalDist().inv_cdf(0.75)


def centre(samples: Sequence[float]) -> float:
    """The mean without the highest and the lowest fifth."""
    kept = _middle(samples)
    # A mean of equal numbers may be off in its last digit.
    return kept[0] if kept[0] == kept[-1] else fmean(kept)


def deviation(samples: Sequence[float]) -> float:
    """The median absolute deviation, scaled to be the standard deviation of normal noise."""
    middle = median(samples)
    return median(abs(sample - middle) for sample in samples) / _MEDIAN_DEVIATION


def interval(samples: Sequence[float], confidence: float) -> Interval:
    """Tukey and McLaughlin's t interval for `centre`, from two samples or more."""
    kept, estimate = _middle(samples), centre(samples)
    clipped = [min(max(sample, kept[0]), kept[-1]) for sample in samples]
    error = stdev(clipped) * math.sqrt((len(samples) - 1) / (len(kept) * (len(kept) - 1)))
    margin = error * t_quantile(confidence, len(kept) - 1)
    return Interval(estimate=estimate, low=estimate - margin, high=estimate + margin)


@cache
def t_quantile(confidence: float, freedom: int) -> float:
    """The t within which, on either side of zero, Student's distribution has this much of its mass."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _mass(angle, freedom) < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _mass(angle: float, freedom: int) -> float:
    """With t as √freedom · tan(angle) the density is a power of the cosine, which integrates by parts."""
    odd = freedom % 2
    mass, term = (2 * angle / math.pi, 2 * math.cos(angle) / math.pi) if odd else (0.0, 1.0)
    for power in range(odd, freedom - 1, 2):
        mass += term * math.sin(angle)
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return mass


def _middle(samples: Sequence[float]) -> list[float]:
    cut = int(len(samples) * _TRIMMED)
    return sorted(samples)[cut : len(samples) - cut]
