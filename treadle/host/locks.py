"""A process shows that it lives by holding a lock, which no clock, reused pid or container can mistake."""

import fcntl
from pathlib import Path

import psutil


def is_held(lock: Path) -> bool:
    """The question takes a shared lock for an instant, so two who ask do not see each other."""
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def start_of(process: psutil.Process) -> float:
    """Counted from boot. Records hold it for earlier releases, which know a process by it."""
    return process.create_time() - psutil.boot_time()
