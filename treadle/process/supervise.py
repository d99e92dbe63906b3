"""Runs one process group, and ends it on a timeout, a cancellation or the worker's death.

It is suspended while the worker is, and that time does not count towards its timeout.
"""

import asyncio
import contextlib
import math
import os
import signal
import subprocess
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from treadle.process import quiet, watchdog
from treadle.process.suspensions import waking_slices
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import unless_stopped


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str] | None
    cwd: Path | None
    end: Callable[[int], None]  # given the pid, makes the process end all that it started, and exit
    descriptors: Sequence[int] = ()
    reaper: bool = False  # it watches the worker itself, and must be left to finish its work
    hints: Callable[[str], Iterable[str]] = lambda output: ()
    started: Callable[[int], None] = lambda pid: None


def signal_group(group: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


_GRACE_SECONDS = 0.4

_REAPER_SECONDS = 10  # it needs milliseconds, unless the machine is overloaded


async def run_own(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
    folder: RunFolder | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program of treadle's own, such as git, with no sandbox.

    As in `subprocess.run`, `env` is the whole environment (by default the user's), and a timeout raises
    `subprocess.TimeoutExpired`. The stop marker is obeyed only if `folder` is given.
    """
    output = {1: bytearray(), 2: bytearray()}
    # SIGTERM lets git remove its lock files.
    how = Launch(list(map(str, argv)), env, cwd, end=lambda pid: signal_group(pid, signal.SIGTERM))
    work = supervise(
        how, stdin, timeout, lambda stream, data: output[stream].extend(data), merged=False, folder=folder
    )
    exit_code = await (unless_stopped(folder, work) if folder else work)
    if exit_code is None:
        raise subprocess.TimeoutExpired(how.argv, timeout or 0, bytes(output[1]), bytes(output[2]))
    return subprocess.CompletedProcess(how.argv, exit_code, bytes(output[1]), bytes(output[2]))


class _Process(asyncio.SubprocessProtocol):
    def __init__(self, on_output: Callable[[int, bytes], None]) -> None:
        self._on_output = on_output
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self.over = asyncio.Event()
        self.error: Exception | None = None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        try:
            if not self.error:
                self._on_output(fd, data)
        except Exception as error:  # raised where the command is awaited, not lost in the event loop
            self.error = error
            self.over.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def supervise(
    how: Launch,
    stdin: bytes | AsyncIterable[bytes],
    timeout: float | None,
    on_output: Callable[[int, bytes], None],
    *,
    merged: bool,
    folder: RunFolder | None,
) -> int | None:
    """The exit code, or None on a timeout. After a suspension it goes on only if `folder`'s run does."""
    process, timer = _Process(on_output), _Timer(timeout, folder)
    if folder:
        await watchdog.catch_up(folder)
    # Never cancelled itself: asyncio would kill a process that is just starting, and orphan its children.
    watch = asyncio.create_task(_watch(how, process, stdin, timer, merged=merged))
    try:
        return await asyncio.shield(watch)
    except asyncio.CancelledError:
        process.over.set()
        ended = asyncio.gather(watch, return_exceptions=True)
        # A command can have several owners, and a second one's cancellation must not end the wait.
        while not ended.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(ended)
        raise


class _Timer:
    def __init__(self, timeout: float | None, folder: RunFolder | None) -> None:
        self._timeout = math.inf if timeout is None else timeout
        self._folder = folder
        self._seen = watchdog.times_suspended()

    async def run_out(self, pid: int) -> None:
        """Lets the command go on after each suspension, and returns when it has had its time."""
        for seconds in waking_slices(self._timeout, lambda: quiet.must_wait(self._folder)):
            await asyncio.sleep(seconds)
            if (count := watchdog.times_suspended()) > self._seen:
                self._seen = count
                if self._folder:
                    await watchdog.catch_up(self._folder)
                watchdog.tell("continue", pid)


async def _watch(
    how: Launch, process: _Process, stdin: bytes | AsyncIterable[bytes], timer: _Timer, *, merged: bool
) -> int | None:
    transport = await _start(how, process, piped=bool(stdin), merged=merged)
    pid = transport.get_pid()
    timing = asyncio.create_task(timer.run_out(pid))
    timing.add_done_callback(lambda _: process.over.set())
    feeding = asyncio.create_task(_feed(transport.get_pipe_transport(0), stdin))
    try:
        watchdog.tell("reaper" if how.reaper else "group", pid)
        how.started(pid)
        await process.over.wait()
        in_time = process.exited.is_set()
    finally:
        timing.cancel()
        feeding.cancel()
        if not process.exited.is_set():
            how.end(pid)
            # If it is suspended, it alone goes on, to end the rest.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGCONT)
            await wait_at_most(_REAPER_SECONDS if how.reaper else _GRACE_SECONDS, process.exited)
        signal_group(pid, signal.SIGKILL)
        watchdog.tell("gone", pid)
        await wait_at_most(_GRACE_SECONDS, process.drained)
        transport.close()
    if error := process.error or (timing.done() and not timing.cancelled() and timing.exception()):
        raise error
    return transport.get_returncode() if in_time else None


async def _feed(pipe: asyncio.BaseTransport | None, stdin: bytes | AsyncIterable[bytes]) -> None:
    if not isinstance(pipe, asyncio.WriteTransport):
        return
    if isinstance(stdin, bytes):
        pipe.write(stdin)
    else:
        async for data in stdin:
            if not pipe.is_closing():
                pipe.write(data)
    pipe.close()


async def _start(how: Launch, process: _Process, *, piped: bool, merged: bool) -> asyncio.SubprocessTransport:
    watchdog.tell("starting")
    try:
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: process,
            *how.argv,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stderr=subprocess.STDOUT if merged else subprocess.PIPE,
            env=how.env,
            cwd=how.cwd,
            pass_fds=how.descriptors,
            start_new_session=True,  # a terminal's Ctrl-C and its hang-up reach treadle alone
        )
    except BaseException:
        watchdog.tell("failed")
        raise
    return transport


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
