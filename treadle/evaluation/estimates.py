"""What a few trials of a few tasks say. Trials of one task go alike, so the task is the unit throughout."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from statistics import NormalDist, fmean
from typing import NamedTuple

CHANCE = 0.05
"""What is less likely than this is not put down to luck. Intervals leave out as much."""
_RESAMPLES = 2_000


class Tally(NamedTuple):
    """Of one agent on one task."""

    hits: int
    trials: int

    @property
    def share(self) -> Fraction:
        return Fraction(self.hits, self.trials)


def interval(tallies: Sequence[Tally]) -> tuple[float, float]:
    """Wilson's, for the mean share. A task's share varies no more than one trial does, so it errs wide."""
    if not tallies:
        return 0, 1
    count, mean = len(tallies), fmean(tally.share for tally in tallies)
    weight = NormalDist().inv_cdf(1 - CHANCE / 2) ** 2 / count
    middle, reach = mean + weight / 2, math.sqrt(weight * mean * (1 - mean) + weight**2 / 4)
    return round((middle - reach) / (1 + weight), 4) + 0.0, round((middle + reach) / (1 + weight), 4)


def pass_all(tallies: Sequence[Tally], k: int) -> float:
    """pass^k: the chance that k trials of a task all succeed. Unbiased, which a share to the k is not."""
    return fmean(math.comb(hits, k) / math.comb(trials, k) for hits, trials in tallies if trials >= k)


def ratio_interval(pairs: Sequence[tuple[float, int]]) -> tuple[float | None, float | None]:
    """For the sum of the firsts over the sum of the seconds, by resampling the pairs. None is no bound."""
    if len(pairs) < 2:
        return None, None
    chance, ratios = random.Random(0), []
    for _ in range(_RESAMPLES):
        above, below = map(sum, zip(*chance.choices(pairs, k=len(pairs)), strict=True))
        ratios.append(above / below if below else math.inf)
    ratios.sort()
    tail = int(_RESAMPLES * CHANCE / 2)
    low, high = ratios[tail], ratios[-tail - 1]
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


def chance_of_gap(pairs: Sequence[tuple[Tally, Tally]]) -> float:
    """That two equal agents would differ so much, either way, on tasks like these: an exact test of signs."""
    gaps = [one.share - other.share for one, other in pairs]
    scale = math.lcm(*(gap.denominator for gap in gaps))
    steps = [int(gap * scale) for gap in gaps if gap]
    sums = _sums({step: 0.5, -step: 0.5} for step in steps)
    return sum(chance for total, chance in sums.items() if abs(total) >= abs(sum(steps)))


def chance_of_so_few(pairs: Sequence[tuple[Tally, Tally]]) -> float:
    """That so few of the hits would fall to the first of each pair, on these very tasks, were both alike."""
    sums = _sums(_dealt(one.hits + other.hits, one.trials, other.trials) for one, other in pairs)
    seen = sum(one.hits for one, _ in pairs)
    return sum(chance for total, chance in sums.items() if total <= seen)


def _dealt(hits: int, own: int, others: int) -> dict[int, float]:
    """How many of the hits fall to `own` trials, when they are dealt at random among all."""
    ways = math.comb(own + others, hits)
    return {n: math.comb(own, n) * math.comb(others, hits - n) / ways for n in range(min(hits, own) + 1)}


def _sums(draws: Iterable[Mapping[int, float]]) -> Mapping[int, float]:
    """The distribution of the sum of independent draws."""
    sums: Mapping[int, float] = {0: 1.0}
    for draw in draws:
        further: dict[int, float] = defaultdict(float)
        for total, chance in sums.items():
            for value, share in draw.items():
                further[total + value] += chance * share
        sums = further
    return sums
