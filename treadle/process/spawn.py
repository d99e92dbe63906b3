"""The one door to processes. Whatever starts here ends on a stop, a timeout or the worker's death."""

import errno
import re
import time
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from treadle.process.bash import sound_bash
from treadle.process.capture import Excerpt, Lines
from treadle.process.quiet import admitted
from treadle.process.sandbox.box import Box
from treadle.process.sandbox.launch import launch
from treadle.process.supervise import Launch, supervise
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import unless_stopped

_NOT_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    timeout: float
    stdin: bytes | AsyncIterable[bytes] = b""  # a stream is written as it comes
    env: Mapping[str, str] = field(default_factory=dict)  # added to the allow-list
    output_limit: int = 30_000
    on_start: Callable[[int, Launch], None] = lambda pid, how: None
    pausable: bool = True  # while the run takes samples of a noisy measure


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
    folder: RunFolder, box: Box, command: Command, on_line: Callable[[str], object] | None = None
) -> Finished:
    """Run a command within `box`. However this ends, none of the command's processes is left.

    `on_line` gets the lines of stdout as they come, not redacted. Raises `Stopped` on the stop marker.
    """

    async def once_admitted() -> Finished:
        async with admitted(folder, pausable=command.pausable) as started:

            def on_start(pid: int, how: Launch) -> None:
                started(pid)
                command.on_start(pid, how)

            return await _spawn(folder, box, replace(command, on_start=on_start), on_line)

    return await unless_stopped(folder, once_admitted())


async def _spawn(
    folder: RunFolder, box: Box, command: Command, on_line: Callable[[str], object] | None
) -> Finished:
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
    if not box.start.is_dir():
        if box.phase != "agent" or box.setup:
            return Finished(126, f"The folder {box.workdir}, where commands run, is gone.", 0)
        box = replace(box, workdir=".")  # so that the agent can put it back
    if command.argv[0] == "bash":
        bash = await sound_bash()
        command = replace(command, argv=bash.running(command.argv))
        box = replace(box, read=(*box.read, *bash.needs))
    try:
        async with launch(box, command.argv, command.env) as launched:
            how = replace(launched, started=lambda pid: command.on_start(pid, launched))
            # One pipe keeps the order of stdout and stderr; only a reader of lines needs them apart.
            exit_code = await supervise(
                how, command.stdin, command.timeout, on_output, merged=not lines, folder=folder
            )
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        return Finished(126, "The command's arguments are too long for this system.", 0)
    if lines:
        lines.close()
    output = excerpt.text()
    if exit_code is not None and exit_code < 0:  # a signal, told as a shell tells it
        exit_code = 128 - exit_code
    return Finished(exit_code, output, time.monotonic() - started, hint_for(how, exit_code, output))


def hint_for(how: Launch, exit_code: int | None, output: str) -> str:
    return " ".join(list(dict.fromkeys(how.hints(output)))[:3]) if exit_code != 0 else ""
