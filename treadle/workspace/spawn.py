"""The one door to processes. Whatever starts here ends on a stop, a timeout or the worker's death."""

import asyncio
import contextlib
import errno
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from treadle.workspace.capture import Excerpt, Lines
from treadle.workspace.folder import RunFolder
from treadle.workspace.sandbox.box import Box
from treadle.workspace.sandbox.launch import Launch, launch, script_command, signal_group
from treadle.workspace.stop import unless_stopped

_NOT_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
_GRACE_SECONDS = 0.4
_REAPER_SECONDS = 10  # it needs milliseconds, unless the machine is overloaded


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    timeout: float
    stdin: bytes = b""
    env: Mapping[str, str] = field(default_factory=dict)  # added to the allow-list
    output_limit: int = 30_000


@dataclass(frozen=True)
class Finished:
    exit_code: int | None  # None when it timed out
    output: str  # stdout and stderr, plain and redacted; the start and end of what passes the limit
    duration_s: float
    hint: str = ""  # which key to set, when the sandbox is the likely cause of a failure


def shell(script: str, *, strict: bool = True) -> list[str]:
    """The arguments that run a script, of any length, under bash."""
    return ["bash", *(("-e", "-o", "pipefail") if strict else ()), "-c", script]


async def spawn(
    folder: RunFolder, box: Box, command: Command, on_line: Callable[[str], None] | None = None
) -> Finished:
    """Run a command within `box`. However this ends, none of the command's processes is left.

    `on_line` gets the lines of stdout as they come, not redacted. Raises `Stopped` on the stop marker.
    """
    return await unless_stopped(folder, _spawn(box, command, on_line))


async def _spawn(box: Box, command: Command, on_line: Callable[[str], None] | None) -> Finished:
    started = time.monotonic()
    excerpt, lines = Excerpt(command.output_limit), on_line and Lines(on_line)

    def on_output(stream: int, data: bytes) -> None:
        excerpt.add(data)
        if lines and stream == 1:
            lines.add(data)

    if any(_NOT_TEXT.search(argument) for argument in command.argv):
        return Finished(126, "The command holds a NUL or a broken character, so it cannot run.", 0)
    if not box.root.is_dir():
        return Finished(126, f"The working copy {box.root} is gone.", 0)
    try:
        async with launch(box, command.argv, command.env) as how:
            # One pipe keeps the order of stdout and stderr; only a reader of lines needs them apart.
            exit_code = await _run(how, command.stdin, command.timeout, on_output, merged=not lines)
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        return Finished(126, "The command's arguments are too long for this system.", 0)
    if lines:
        lines.close()
    output = excerpt.text()
    if exit_code is not None and exit_code < 0:  # a signal, told as a shell tells it
        exit_code = 128 - exit_code
    hints = list(dict.fromkeys(how.hints(output))) if exit_code != 0 else []
    return Finished(exit_code, output, time.monotonic() - started, " ".join(hints[:3]))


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
    work = _run(how, stdin, timeout, lambda stream, data: output[stream].extend(data), merged=False)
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


async def _run(
    how: Launch, stdin: bytes, timeout: float | None, on_output: Callable[[int, bytes], None], *, merged: bool
) -> int | None:
    """The exit code, or None on a timeout."""
    process = _Process(on_output)
    # Never cancelled itself: asyncio would kill a process that is just starting, and orphan its children.
    watch = asyncio.create_task(_watch(how, process, stdin, timeout, merged=merged))
    try:
        return await asyncio.shield(watch)
    except asyncio.CancelledError:
        process.over.set()
        await asyncio.wait([watch])
        raise


async def _watch(
    how: Launch, process: _Process, stdin: bytes, timeout: float | None, *, merged: bool
) -> int | None:
    transport, _ = await asyncio.get_running_loop().subprocess_exec(
        lambda: process,
        *how.argv,
        stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
        stderr=subprocess.STDOUT if merged else subprocess.PIPE,
        env=how.env,
        cwd=how.cwd,
        pass_fds=how.descriptors,
        start_new_session=True,  # a terminal's Ctrl-C reaches treadle alone
    )
    pid = transport.get_pid()
    try:
        if not how.reaper:
            _tell_watchdog(pid)
        if isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport):
            pipe.write(stdin)
            pipe.close()
        in_time = await _within(timeout, process.over)
    finally:
        if not process.exited.is_set():
            how.end(pid)
            await _within(_REAPER_SECONDS if how.reaper else _GRACE_SECONDS, process.exited)
        signal_group(pid, signal.SIGKILL)
        if not how.reaper:
            _tell_watchdog(-pid)
        await _within(_GRACE_SECONDS, process.drained)
        transport.close()
    if process.error:
        raise process.error
    return transport.get_returncode() if in_time else None


async def _within(seconds: float | None, event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


_watchdog: subprocess.Popen[bytes] | None = None


def _tell_watchdog(group: int) -> None:
    global _watchdog
    if _watchdog is None or _watchdog.poll() is not None:
        _watchdog = subprocess.Popen(
            script_command("watchdog"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={},
            start_new_session=True,
        )
    assert _watchdog.stdin
    _watchdog.stdin.write(b"%d\n" % group)
