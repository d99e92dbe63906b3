"""Turns a command and its box into the process to start: under bubblewrap, or under the reaper."""

import contextlib
import json
import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from treadle.workspace.sandbox.box import ISOLATION, Box, bubblewrap
from treadle.workspace.sandbox.environment import environment
from treadle.workspace.sandbox.mounts import mount_arguments

_SCRIPTS = Path(__file__).resolve().parent.parent / "scripts"
_LONGEST_ARGUMENT = 30_000  # characters; Linux allows 128 KiB


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str] | None
    cwd: Path | None
    end: Callable[[int], None]  # given the pid, makes the process end all that it started and exit
    descriptors: Sequence[int] = ()
    explain: Callable[[str], str] = lambda output: ""


def script_command(name: str) -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", str(_SCRIPTS / f"{name}.py")]


def signal_group(group: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


@contextlib.asynccontextmanager
async def launch(box: Box, argv: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Launch]:
    program = await bubblewrap(box.settings)
    for folder in (box.scratch, box.home):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    env = {**environment(box, sandboxed=bool(program)), **env}
    with contextlib.ExitStack() as stack:
        reader, writer = (stack.enter_context(open(fd, mode, 0)) for fd, mode in zip(os.pipe(), ("rb", "wb")))
        if not program:
            argv = [*script_command("reaper"), str(reader.fileno()), *argv]
            yield Launch(argv, env, box.root, lambda pid: writer.close(), [reader.fileno()])
            return
        options = [*ISOLATION, *mount_arguments(box), "--chdir", str(box.root)]
        if box.settings.network or box.hosts or box.setup:
            options.append("--share-net")
        argv = [str(program), *options, "/bin/sh", "-c", '"$@"; exit', "sh", *argv]
        yield Launch(argv, env, None, lambda pid: signal_group(pid, signal.SIGKILL))
