"""What one worker knows about the runs that it holds."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from temporalio.exceptions import ApplicationError

from treadle.activities.rejoining import Effects
from treadle.protocol.activities import NO_ROOM, ForRun, SeeksHost

# A run's watch renews its place many times a second; this covers the gap between two watches.
_LAPSE_SECONDS = 10


def refusal(call: ForRun, why: str) -> ApplicationError:
    """Unless the run waits in line, Temporal tries again, here or on another host."""
    return ApplicationError(why, type=NO_ROOM, non_retryable=isinstance(call, SeeksHost) and call.waits)


@dataclass
class HeldRuns:
    queue: str
    searchable: bool = False
    max_runs: int = 1
    sparing: bool = False
    serves: Callable[[str], bool] = lambda run_id: True
    draining: bool = False
    recovering: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    """Until a run's task is done, a kill that was sent while no worker lived may still be unknown."""
    effects: Effects = field(default_factory=Effects)
    _seen: dict[str, float] = field(default_factory=dict)

    @property
    def runs(self) -> set[str]:
        now = time.monotonic()
        return {run_id for run_id, at in self._seen.items() if now - at < _LAPSE_SECONDS}

    @property
    def room(self) -> int:
        return 0 if self.draining else max(self.max_runs - len(self.runs), 0)

    def require_room(self, call: SeeksHost) -> None:
        if not (self.room or call.run_id in self.runs):
            raise refusal(call, "This worker is draining." if self.draining else "This worker is full.")

    def hold(self, run_id: str) -> None:
        self._seen[run_id] = time.monotonic()

    def holds(self, run_id: str) -> bool:
        return run_id in self._seen

    def release(self, run_id: str) -> None:
        self._seen.pop(run_id, None)
