"""Finds all that a command started, on a system that hands orphans to process 1, as macOS does."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable

import psutil

from . import MARKER


def all_processes() -> set[psutil.Process]:
    """Not `process_iter`, whose cache takes a new process for an old one with its id."""
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            found.add(psutil.Process(pid))
    return found


class Family:
    """A member is a child of a member, shares a session with one, or has the head's marker among its
    variables. No one sign is enough: a daemon leaves its parent and its session, `env -i` drops the marker,
    and macOS hides the variables of its own programs. So members are also remembered from look to look.
    """

    def __init__(self, head: int, marker: str, strangers: Iterable[psutil.Process]) -> None:
        """`strangers` were there before the command."""
        self._head = psutil.Process(head)
        self._marker = marker
        self._members = {self._head}
        self._strangers = set(strangers) - self._members

    def look(self) -> list[psutil.Process]:
        """Those alive now, oldest first, without the head."""
        everyone = all_processes()
        self._members &= everyone
        self._strangers &= everyone
        ties = {}
        for process in everyone - self._strangers:
            with contextlib.suppress(psutil.Error, OSError):
                if process.status() != psutil.STATUS_ZOMBIE:
                    ties[process] = process.ppid(), os.getsid(process.pid)
        self._members |= {process for process in ties.keys() - self._members if self._is_marked(process)}
        while True:
            kin = {pid for one in self._members & ties.keys() for pid in (one.pid, ties[one][1])}
            if not (new := {one for one in ties.keys() - self._members if kin.intersection(ties[one])}):
                break
            self._members |= new
        alive = (self._members & ties.keys()) - {self._head}
        return sorted(alive, key=lambda process: (process.create_time(), process.pid))

    def end(self) -> None:
        """All are stopped first: a parent that died would leave no trace of a child it had just made."""
        stopped: set[psutil.Process] = set()
        for _ in range(100):  # what sudo started cannot be stopped, and may fork for ever
            if not (running := [process for process in self.look() if process not in stopped]):
                break
            stopped.update(running)
            for process in running:
                with contextlib.suppress(psutil.Error):
                    process.suspend()
        for process in stopped:
            with contextlib.suppress(psutil.Error):
                process.kill()
        deadline = time.monotonic() + 1
        while stopped and self.look() and time.monotonic() < deadline:
            time.sleep(0.002)

    def _is_marked(self, process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error, OSError):
            return bool(process.environ().get(MARKER) == self._marker)
        return False


def suspend_family(pid: int, stopped: list[psutil.Process], *, with_head: bool) -> None:
    """Adds those that it stops to `stopped`, parents first. It looks until none has forked meanwhile."""
    seen: set[psutil.Process] = set()
    with contextlib.suppress(psutil.Error):
        head = psutil.Process(pid)
        look, first = _looker(head), [head] if with_head else []
        while new := [each for each in (*first, *look()) if each not in seen]:
            seen.update(new)
            for process in new:
                with contextlib.suppress(psutil.Error):
                    # One that the command itself has stopped must stay so afterwards.
                    if process.status() != psutil.STATUS_STOPPED:
                        process.suspend()
                        stopped.append(process)


def _looker(head: psutil.Process) -> Callable[[], list[psutil.Process]]:
    """For use from outside. Each call gives what a command's first process has started, parents first."""
    with contextlib.suppress(psutil.Error):
        if marker := head.environ().get(MARKER):
            older = (each for each in all_processes() if each.create_time() < head.create_time())
            return Family(head.pid, marker, older).look
    return lambda: head.children(recursive=True)
