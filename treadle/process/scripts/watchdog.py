"""`watchdog WORKER` suspends a worker's commands with it, and ends them when it dies.

It watches the worker's state from outside, since no process can catch SIGSTOP. Each line of input is a word
and a command's pid. Each line of output says that it found the worker suspended.
"""

import contextlib
import os
import select
import signal
import time

import psutil

from .family import suspend_family

POLL_SECONDS = 0.05


class Commands:
    def __init__(self, worker: int) -> None:
        self._worker = worker
        self._starting = 0
        self._ends_itself: dict[int, bool] = {}
        self._suspended: dict[int, list[psutil.Process]] = {}

    def hear(self, word: bytes, pid: int) -> None:
        if word == b"starting":
            self._starting += 1
        elif word in (b"group", b"reaper", b"failed"):
            self._starting = max(self._starting - 1, 0)
            if pid:
                self._ends_itself[pid] = word == b"reaper"
        elif word == b"continue":
            # Children first, so that no shell finds one of its jobs stopped.
            for process in reversed(self._suspended.pop(pid, [])):
                with contextlib.suppress(psutil.Error):
                    process.resume()
        elif word == b"gone":
            self._ends_itself.pop(pid, None)
            self._suspended.pop(pid, None)

    def suspend(self) -> bool:
        """Whether any command was still running."""
        roots = set(self._ends_itself)
        if self._starting:
            roots |= self._unannounced()
        running = roots - self._suspended.keys()
        for pid in running:
            self._suspended[pid] = []
            suspend_family(pid, self._suspended[pid], with_head=True)
        return bool(running)

    def end(self) -> None:
        groups = [pid for pid, ends_itself in self._ends_itself.items() if not ends_itself]
        groups += self._suspended.keys() - self._ends_itself.keys()
        # SIGTERM comes first so that git can remove its lock files.
        signal_groups(groups, signal.SIGTERM)
        for pid in self._suspended:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGCONT)
        time.sleep(0.1 if groups else 0)
        for processes in self._suspended.values():
            for process in processes[1:]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        signal_groups(groups, signal.SIGKILL)

    def _unannounced(self) -> set[int]:
        """The worker was suspended between starting a command and naming it: that is its newest child."""
        with contextlib.suppress(psutil.Error):
            children = [
                child for child in psutil.Process(self._worker).children() if child.pid != os.getpid()
            ]
            children.sort(key=lambda child: (child.create_time(), child.pid))
            return {child.pid for child in children[-self._starting :] if is_command(child)}
        return set()


def is_command(child: psutil.Process) -> bool:
    """The worker's other children are `python -m treadle...`: the alert sender, and background hosts."""
    return child.cmdline()[1:3] != ["-P", "-m"]


def signal_groups(groups: list[int], number: signal.Signals) -> None:
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, number)


def is_suspended(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def main(worker_pid: str) -> int:
    worker = int(worker_pid)
    commands, unread, was_suspended = Commands(worker), b"", False
    while True:
        if select.select([0], [], [], POLL_SECONDS)[0]:
            if not (data := os.read(0, 65536)):
                break
            *lines, unread = (unread + data).split(b"\n")
            for word, pid in map(bytes.split, lines):
                commands.hear(word, int(pid))
            continue
        suspended = is_suspended(worker)
        if suspended and (commands.suspend() or not was_suspended):
            with contextlib.suppress(BrokenPipeError):
                os.write(1, b"suspended\n")
        was_suspended = suspended
    commands.end()
    return 0
