"""Gives one task of a run the machine: the run's other commands are paused, and new ones wait."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from weakref import WeakValueDictionary

import psutil

from treadle.process.scripts.family import suspend_family
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import POLL_SECONDS

_PAUSES_REMEMBERED = 200


class _Run:
    def __init__(self) -> None:
        self.commands: set[int] = set()
        self.pausing = asyncio.Lock()
        self.stopped: list[psutil.Process] = []
        self.quiet_since: datetime | None = None


_runs: WeakValueDictionary[RunFolder, _Run] = WeakValueDictionary()
_pauses: dict[RunFolder, deque[tuple[datetime, datetime]]] = {}
_has_the_machine = ContextVar("has_the_machine", default=False)


@contextlib.asynccontextmanager
async def alone(folder: RunFolder) -> AsyncIterator[None]:
    """Only the commands that start within this go on."""
    run = _runs.setdefault(folder, _Run())
    async with paused(folder, ()):
        since = run.quiet_since = datetime.now(UTC)
        token = _has_the_machine.set(True)
        try:
            yield
        finally:
            run.quiet_since = None
            _pauses.setdefault(folder, deque(maxlen=_PAUSES_REMEMBERED)).append((since, datetime.now(UTC)))
            _has_the_machine.reset(token)


@contextlib.asynccontextmanager
async def paused(folder: RunFolder, pids: Iterable[int]) -> AsyncIterator[None]:
    """One pause of a run at a time, or the end of one would cut another short."""
    run = _runs.setdefault(folder, _Run())
    async with run.pausing:
        try:
            await _suspend(run, pids)
            yield
        finally:
            # Children first, so that no shell finds one of its jobs stopped.
            while run.stopped:
                with contextlib.suppress(psutil.Error):
                    run.stopped.pop().resume()


@contextlib.asynccontextmanager
async def admitted(folder: RunFolder, *, pausable: bool) -> AsyncIterator[Callable[[int], None]]:
    """Around each command. What it gives must be called with the command's pid."""
    run, own = _runs.setdefault(folder, _Run()), set[int]()

    def started(pid: int) -> None:
        if pausable:
            own.add(pid)
            run.commands.add(pid)

    if _has_the_machine.get():
        # Before each of its commands, since another may have been just starting the last time.
        await _suspend(run, run.commands)
    while pausable and must_wait(folder):
        await asyncio.sleep(POLL_SECONDS)
    try:
        yield started
    finally:
        run.commands -= own


def must_wait(folder: RunFolder | None) -> bool:
    """Whether another task has the machine, so that this one's time does not count."""
    run = _runs.get(folder) if folder else None
    return bool(run and run.quiet_since) and not _has_the_machine.get()


def seconds_paused(folder: RunFolder, since: datetime) -> float:
    pauses = [*_pauses.get(folder, ())]
    if (run := _runs.get(folder)) and run.quiet_since:
        pauses.append((run.quiet_since, datetime.now(UTC)))
    return sum((end - max(start, since)).total_seconds() for start, end in pauses if end > since)


async def _suspend(run: _Run, pids: Iterable[int]) -> None:
    for pid in list(pids):
        # The head goes on, to end the rest on a stop or if the worker dies.
        work = asyncio.create_task(asyncio.to_thread(suspend_family, pid, run.stopped, with_head=False))
        try:
            await asyncio.shield(work)
        finally:
            # What the thread stopped after a cancellation would otherwise stay so.
            await work
