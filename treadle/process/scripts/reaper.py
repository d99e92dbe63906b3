# ruff: noqa: PTH123, PTH208
"""`reaper LIFELINE COMMAND...` runs a command without bubblewrap and leaves none of it behind.

Everything is killed when the command exits, or when the worker's end of the pipe LIFELINE closes,
as it does on purpose and on kill -9 alike. On Linux, orphans come to this process, so none escapes.
Elsewhere it is given a marker, and keeps track of the command's family.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would double the time to start
import os
import select
import sys
import time

from . import MARKER

PR_SET_CHILD_SUBREAPER = 36
IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)
LOOK_SECONDS = 0.25


def main(lifeline: str, *argv: str) -> int:
    reaper = Reaper(int(lifeline))
    try:
        command = os.posix_spawnp(argv[0], argv, os.environ, setpgroup=0, setsigdef=IGNORED_BY_PYTHON)
    except OSError as error:
        return cannot_start(argv[0], error)
    return reaper.see_out(command)


def cannot_start(program: str, error: OSError) -> int:
    print(f"{program}: {'not found' if error.errno == 2 else error.strerror}", file=sys.stderr, flush=True)
    return 127


class Reaper:
    """Made before the command starts."""

    def __init__(self, lifeline: int) -> None:
        os.set_inheritable(lifeline, False)
        self._lifeline = lifeline
        self._family = None
        if marker := os.environ.get(MARKER):
            from .family import Family, all_processes

            self._family = Family(os.getpid(), marker, all_processes())
        else:
            import ctypes

            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        _signal.set_wakeup_fd(wakeup)
        for number in (_signal.SIGCHLD, _signal.SIGTERM):
            _signal.signal(number, lambda *_: None)

    def see_out(self, command: int) -> int:
        """Waits for the command, ends the rest, and gives the exit code."""
        try:
            while self._lifeline not in (ready := self._wait()):
                if ready and _signal.SIGTERM in os.read(self._signals, 4096):
                    break
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] == command:
                        code = os.waitstatus_to_exitcode(ended[1])
                        return code if code >= 0 else 128 - code
            return 137
        finally:
            self._end_all(command)

    def _wait(self) -> list[int]:
        patience = LOOK_SECONDS if self._family else None
        ready = select.select([self._lifeline, self._signals], [], [], patience)[0]
        if self._family and not ready:
            self._family.look()
        return ready

    def _end_all(self, group: int) -> None:
        if self._family:
            self._family.end()
        kill(-group)
        deadline = time.monotonic() + 3  # what sudo started cannot be killed
        while has_children() and time.monotonic() < deadline:
            for pid in [] if self._family else descendants():
                kill(pid)
            time.sleep(0.002)


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        children.setdefault(parent_of(pid), []).append(pid)
    found = [os.getpid()]
    for parent in found:
        found += children.pop(parent, [])
    return found[1:]


def parent_of(pid: int) -> int:
    """0 once it has gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def kill(pid: int) -> None:
    try:
        os.kill(pid, _signal.SIGKILL)
    except OSError:
        return
