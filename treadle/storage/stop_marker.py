"""The stop marker. Once it is set, no command starts or goes on, and nothing more is spent."""

import asyncio
import os
from collections.abc import Awaitable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from treadle.protocol.halts import Halt, Reason
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import safe_line

POLL_SECONDS = 0.05
KILL_FILE = "LOOP_KILL"
T = TypeVar("T")

# A full disk must not keep a run from stopping.
_unwritten: dict[Path, Halt] = {}
_UNEXPLAINED = Halt(reason=Reason.KILLED, detail="Killed while the disk was full.")


class Stopped(Exception):
    def __init__(self, halt: Halt) -> None:
        super().__init__(halt.detail or halt.reason)
        self.halt = halt


def request_stop(folder: RunFolder, halt: Halt) -> None:
    """The first reason stands."""
    if stop_requested(folder) is None:
        try:
            save(folder.stop_marker, halt)
        except OSError:
            _unwritten[folder.path] = halt
            # An empty file needs no room, and is how a kill reaches the worker from another process.
            if halt.reason is Reason.KILLED:
                with suppress(OSError):
                    folder.stop_marker.touch()


def stop_requested(folder: RunFolder) -> Halt | None:
    # Every command polls this, and asking is far cheaper than failing to read.
    if os.access(folder.stop_marker, os.F_OK):
        with suppress(ValidationError):
            return load(folder.stop_marker, Halt)
        return _unwritten.get(folder.path, _UNEXPLAINED)
    return _unwritten.get(folder.path)


def clear_stop(folder: RunFolder) -> None:
    _kill_files.cache_clear()  # a deleted run's id may come back for another repository
    _unwritten.pop(folder.path, None)
    folder.stop_marker.unlink(missing_ok=True)


async def quieten(folder: RunFolder) -> None:
    """End whatever a terminated workflow has left running, before its run goes on."""
    request_stop(folder, Halt(reason=Reason.KILLED, detail="The workflow was terminated."))
    await asyncio.sleep(10 * POLL_SECONDS)


def raise_if_stopped(folder: RunFolder) -> None:
    if halt := stop_requested(folder):
        raise Stopped(halt)


async def unless_stopped(folder: RunFolder, work: Awaitable[T]) -> T:
    """Await `work`; on a stop, cancel it, let it clean up, and raise `Stopped`."""
    task = asyncio.ensure_future(work)
    try:
        while not task.done():
            raise_if_stopped(folder)
            await asyncio.wait([task], timeout=POLL_SECONDS)
        return task.result()
    finally:
        if task.cancel():
            with suppress(asyncio.CancelledError):
                await task


def obey_kill_files(folder: RunFolder) -> None:
    """One in a repository's root kills that repository's runs, and one in treadle's home all runs."""
    if path := kill_file_for(folder):
        request_stop(folder, halt_by(path))


def halt_by(kill_file: Path) -> Halt:
    detail = _reason_in(kill_file) or f"Killed by {kill_file}."
    return Halt(reason=Reason.KILLED, detail=detail, actor=str(kill_file))


def kill_file_for(folder: RunFolder) -> Path | None:
    return next((path for path in _kill_files(folder) if os.access(path, os.F_OK)), None)


@lru_cache(maxsize=256)
def _kill_files(folder: RunFolder) -> list[Path]:
    """Remembered, because every run asks ten times a second."""
    origin = frozen_run(folder).origin
    return [
        folder.path.parent.parent / KILL_FILE,
        *([Path(origin.checkout, KILL_FILE)] if origin.local else []),
    ]


def _reason_in(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return safe_line(file.read(4_000), 500)
    return ""
