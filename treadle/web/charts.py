"""The geometry of the report's charts. The template `chart.html` draws them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from treadle.reporting.phrases import compact, duration, money, number
from treadle.reporting.story import Story

Point = tuple[float, float]

WIDTH, HEIGHT = 340, 160
LEFT, RIGHT, TOP, BOTTOM = 48, 326, 10, 138
_COLUMNS = 140
_MOST_DOTS = 40
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    points: list[Point]
    dots: list[tuple[float, float, str]]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    cap: Tick | None


@dataclass(frozen=True)
class _Axis:
    ticks: list[float]
    label: Callable[[float], str]
    start: float
    end: float
    low: float
    high: float

    def place(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def marks(self) -> list[Tick]:
        return [Tick(self.place(tick), self.label(tick)) for tick in self.ticks]


def charts_of(story: Story) -> list[Chart]:
    if not story.finished:
        return []
    first = _verified(story) if story.counts_tasks else _measure(story)
    return [chart for chart in (first, _cost(story), _pace(story)) if chart]


def _verified(story: Story) -> Chart:
    rows, claimed = story.tasks.get("verified", []), len(story.tasks.get("claimed", []))
    closed_in = Counter(row.change.iter if row.change else 0 for row in rows)
    landed = [closed_in.pop(done.iter, 0) for done in story.finished]
    counts = list(accumulate(landed, initial=closed_in.total()))
    caption = f"by iteration · {len(rows):,} of {len(story.task_rows):,}"
    caption += f" · {claimed:,} more only claimed" if claimed else ""
    y_axis = _y_axis([0, len(story.task_rows)], whole=True)
    return _chart("Tasks verified", caption, list(enumerate(counts)), _iteration_axis(story), y_axis, number)


def _measure(story: Story) -> Chart | None:
    points = [(count, mark) for count, mark in story.marks.items() if math.isfinite(mark)]
    if not points:
        return None
    values = [value for _, value in points]
    # The number of work that was taken back, or that was only lucky, is no best.
    start = story.measured_after
    counted = [
        mark for n, mark in points if n == start or story.finished[n - 1].result == "progress"
    ] or values
    best, better = (min(counted), "lower") if story.lower_is_better else (max(counted), "higher")
    y_axis = _y_axis(values, whole=all(value == int(value) for value in values))
    caption = f"by iteration · {better} is better · best {number(best)}"
    return _chart("Measure", caption, points, _iteration_axis(story), y_axis, number)


def _cost(story: Story) -> Chart | None:
    status = story.status
    priced = bool(status.cost_usd)
    if not (priced or status.tokens_used):
        return None
    totals = [(d.cumulative_cost_usd or 0) if priced else d.cumulative_tokens for d in story.finished]
    cap = status.max_cost_usd if priced else status.max_tokens_total
    words: Callable[[float], str] = money if priced else compact
    used = max(totals)
    caption = f"by iteration · {used / cap:.0%} of the {words(cap)} cap" if cap else "by iteration · no cap"
    # A cap far above the line would flatten it.
    shown = cap if cap and used >= cap / 10 else None
    y_axis = _y_axis([0, used, shown or 0], whole=not priced, prefix="$" if priced else "")
    points = list(enumerate([0, *totals]))
    return _chart(
        "Cost" if priced else "Tokens", caption, points, _iteration_axis(story), y_axis, words, shown
    )


def _pace(story: Story) -> Chart:
    start = story.started.time if story.started else story.finished[0].time
    times = [max(0, (done.time - start).total_seconds()) for done in story.finished]
    span = max(*times, 1)
    step = next((step for step in _TIME_STEPS if step * 4 >= span), 86400 * math.ceil(span / 4 / 86400))
    x_axis = _Axis([step * i for i in range(int(span // step) + 1)], duration, LEFT, RIGHT, 0, span)
    typical = sorted(done.duration_s for done in story.finished)[len(times) // 2]
    points = [(time, count) for count, time in enumerate([0, *times])]
    caption = f"over time · typically {duration(typical)} each"
    return _chart("Iterations", caption, points, x_axis, _y_axis([0, len(times)], whole=True), number)


def _chart(
    title: str,
    caption: str,
    points: Sequence[Point],
    x_axis: _Axis,
    y_axis: _Axis,
    words: Callable[[float], str],
    cap: float | None = None,
) -> Chart:
    dotted = points if len(points) <= _MOST_DOTS else points[-1:]
    return Chart(
        title,
        caption,
        _thinned([(x_axis.place(x), y_axis.place(y)) for x, y in points]),
        [(x_axis.place(x), y_axis.place(y), f"{x_axis.label(x)}: {words(y)}") for x, y in dotted],
        x_axis.marks(),
        y_axis.marks(),
        Tick(y_axis.place(cap), f"cap {words(cap)}") if cap else None,
    )


def _thinned(points: list[Point]) -> list[Point]:
    """Few enough to draw. Each column keeps its extremes, so that no spike is lost."""
    size = math.ceil(len(points) / _COLUMNS)
    kept = {0, len(points) - 1}
    for start in range(0, len(points), size):
        column = sorted(range(start, min(start + size, len(points))), key=lambda index: points[index][1])
        kept |= {column[0], column[-1]}
    return [points[index] for index in sorted(kept)]


def _iteration_axis(story: Story) -> _Axis:
    count = len(story.finished)
    step = max(1, int(_step(count / 5)))
    return _Axis(list(range(0, count + 1, step)), number, LEFT, RIGHT, 0, count)


def _y_axis(values: Sequence[float], *, whole: bool, prefix: str = "") -> _Axis:
    low, high = min(values), max(values)
    if math.isclose(low, high):
        high = low + (abs(low) / 10 or 1)
    step = max(_step(high / 4 - low / 4), 1 if whole else 0)
    ticks = [step * i for i in range(math.floor(low / step), math.ceil(round(high / step, 6)) + 1)]
    labels = [compact(tick) for tick in ticks]
    if prefix and 0.01 <= step < 1:
        labels = [f"{tick:.2f}" for tick in ticks]
    if len(set(labels)) < len(labels):
        labels = [f"{tick:.7g}" for tick in ticks]
    label_of = dict(zip(ticks, labels, strict=True))
    return _Axis(ticks, lambda tick: prefix + label_of[tick], BOTTOM, TOP, ticks[0], ticks[-1])


def axis(values: Sequence[float], start: float, end: float, prefix: str = "") -> _Axis:
    """With round ticks around the values, between any two places."""
    return replace(_y_axis(values, whole=False, prefix=prefix), start=start, end=end)


def _step(least: float) -> float:
    """The smallest round number that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
