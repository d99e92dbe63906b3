"""One worker at a time serves a task queue of this home. That is the fence on one host."""

import asyncio
import os
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
from filelock import AsyncFileLock, Timeout

from treadle.errors import TreadleError
from treadle.host.locks import is_held, start_of
from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import home

# An owner touches its record every second. One that has not for this long is frozen.
_PULSE_SECONDS = 1
_FROZEN_SECONDS = 15
_LOCK_WAIT_SECONDS = 5


class Owned(TreadleError):
    pass


class _Owner(Value):
    pid: int
    started: float
    standing: bool = False


def host_queue() -> str:
    """The standing worker's own queue. Its name is stored in the home, so it survives a restart."""
    name = _folder() / "name"
    if not name.is_symlink():
        # A link is made whole or not at all, so two first starts agree.
        with suppress(FileExistsError):
            name.symlink_to(secrets.token_hex(4))
    return f"treadle-{name.readlink()}"


def private_queue(run_id: str) -> str:
    return f"{host_queue()}-{run_id}"


def is_local(queue: str) -> bool:
    return queue.startswith(host_queue())


def has_owner(queue: str) -> bool:
    """Live or frozen."""
    return is_held(_lock(queue))


def has_live_owner(queue: str) -> bool:
    return has_owner(queue) and not (_is_silent(queue) or suspended_owner(queue))


def suspended_owner(queue: str) -> int | None:
    """Its pid."""
    with suppress(psutil.Error):
        process = _recorded_process(queue)
        if process and process.status() == psutil.STATUS_STOPPED and _is_owner(process, queue):
            return process.pid
    return None


def require_replaceable(queue: str) -> None:
    if has_owner(queue) and _is_silent(queue) and not _process_of(queue):
        raise Owned(
            f"The worker that serves {home()} is frozen, and cannot be ended from here: it may be in "
            "another container. Wake or restart it there."
        )


def worker_log(run_id: str | None) -> Path:
    """Where a worker with no terminal prints: a run's own, or the standing one."""
    return _folder() / f"{run_id or host_queue()}.log"


def has_standing_worker() -> bool:
    owner = load(_record(host_queue()), _Owner)
    return owner is not None and owner.standing and has_live_owner(host_queue())


def is_attended(run_id: str) -> bool:
    """`resume` and `kill` stand in for a dead standing worker, but only for the runs that people asked about.

    Each says so by owning its run's private queue.
    """
    return has_live_owner(private_queue(run_id))


def is_served(run_id: str, queue: str) -> bool:
    if queue == host_queue():
        return has_standing_worker() or (has_live_owner(queue) and is_attended(run_id))
    return has_live_owner(queue)


@asynccontextmanager
async def own(queue: str, *, standing: bool = False) -> AsyncIterator[None]:
    """A frozen owner keeps its lock and would wake to run stale attempts, so it is ended first."""
    lock = AsyncFileLock(_lock(queue), run_in_executor=False)
    taken = Owned(f"Another worker is serving {home()}. Stop it, or set another TREADLE_HOME.")
    if _is_silent(queue) and _process_of(queue) and not suspended_owner(queue):
        # The clock may have been set since its last pulse, or the machine may have slept.
        await asyncio.sleep(2 * _PULSE_SECONDS)
    if has_live_owner(queue):
        raise taken
    if frozen := _process_of(queue):
        with suppress(psutil.NoSuchProcess):
            frozen.kill()
    try:
        await lock.acquire(_LOCK_WAIT_SECONDS, poll_interval=0.02)
    except Timeout:
        raise taken from None
    # On a full disk there is no record, but the lock still fences.
    with suppress(OSError):
        save(_record(queue), _Owner(pid=os.getpid(), started=start_of(psutil.Process()), standing=standing))
    pulse = asyncio.create_task(_pulse(_record(queue)))
    try:
        yield
    finally:
        pulse.cancel()
        _record(queue).unlink(missing_ok=True)
        await lock.release()


def _is_silent(queue: str) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - _record(queue).stat().st_mtime >= _FROZEN_SECONDS
    return False


def _process_of(queue: str) -> psutil.Process | None:
    """The owner, where it can be signalled from here."""
    with suppress(psutil.Error):
        if (process := _recorded_process(queue)) and _is_owner(process, queue):
            return process
    return None


def _recorded_process(queue: str) -> psutil.Process | None:
    owner = load(_record(queue), _Owner)
    return psutil.Process(owner.pid) if owner and owner.pid != os.getpid() else None


def _is_owner(process: psutil.Process, queue: str) -> bool:
    """The recorded pid may have been reused, or be that of another container."""
    return has_owner(queue) and str(_lock(queue)) in (file.path for file in process.open_files())


async def _pulse(record: Path) -> None:
    while True:
        await asyncio.sleep(_PULSE_SECONDS)
        with suppress(OSError):
            os.utime(record)


def _lock(queue: str) -> Path:
    return _record(queue).with_suffix(".lock")


def _record(queue: str) -> Path:
    return _folder() / f"{queue}.json"


def _folder() -> Path:
    path = home() / "workers"
    path.mkdir(mode=0o700, exist_ok=True)
    return path
