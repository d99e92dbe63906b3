"""Notices when this process did not run: the machine slept, or treadle was suspended."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache

_TICK = timedelta(seconds=0.5)
# A busy machine may hold a thread up, but not for this long.
_SHORTEST = timedelta(seconds=3)
_SLICE_SECONDS = 0.25

Suspension = tuple[datetime, datetime]


class _Ticker:
    """A thread of its own, so that a busy event loop is not taken for a suspension."""

    def __init__(self) -> None:
        self._last = datetime.now(UTC)
        self._found: deque[Suspension] = deque(maxlen=100)
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_ticking, name="suspensions", daemon=True).start()

    def tick(self) -> tuple[Suspension, ...]:
        with self._lock:
            last, self._last = self._last, datetime.now(UTC)
            if self._last - last > _SHORTEST:
                self._found.append((last, self._last))
            return tuple(self._found)

    def _keep_ticking(self) -> None:
        while True:
            time.sleep(_TICK.total_seconds())
            self.tick()


_ticker = cache(_Ticker)


def suspensions(after: datetime | None = None) -> tuple[Suspension, ...]:
    """Those since the first call, oldest first."""
    return tuple(one for one in _ticker().tick() if after is None or one[1] > after)


def seconds_suspended(since: datetime) -> float:
    return sum((end - max(start, since)).total_seconds() for start, end in suspensions(since))


def waking_slices(seconds: float, is_paused: Callable[[], bool]) -> Iterator[float]:
    """Short waits for the caller to make, until this process has run for `seconds`, pauses aside."""
    while seconds > 0:
        since = time.monotonic()
        yield min(seconds, _SLICE_SECONDS)
        # A longer gap was a suspension, of this process or of the whole machine.
        seconds -= 0 if is_paused() else min(time.monotonic() - since, 2 * _SLICE_SECONDS)
