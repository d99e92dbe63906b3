"""The worker's side of its watchdog, which suspends and ends the worker's commands along with it."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Literal

from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import obey_kill_files, raise_if_stopped

SCRIPTS = Path(__file__).resolve().parent / "scripts"

PYTHON = (os.path.realpath(sys.executable), "-I", "-S")

after_suspension: list[Callable[[str], Awaitable[None]]] = []
"""Each is given a run's id, and sets its stop marker if a halt fell due while this process was suspended."""

_process: subprocess.Popen[bytes] | None = None
_suspensions = 0
_caught_up: dict[RunFolder, int] = {}


def script_command(name: str) -> list[str]:
    """Runs the script's `main` with the arguments that follow. Of libraries, it can import psutil."""
    folders = [str(SCRIPTS.parent), _folder_of_psutil()]
    start = f"import os, sys; sys.path += {folders!r}; from scripts.{name} import main"
    return [*PYTHON, "-c", f"{start}; os._exit(main(*sys.argv[1:]))"]


@cache
def _folder_of_psutil() -> str:
    psutil = importlib.util.find_spec("psutil")
    assert psutil and psutil.origin
    return str(Path(psutil.origin).parent.parent)


def tell(word: Literal["starting", "failed", "group", "reaper", "continue", "gone"], pid: int = 0) -> None:
    """A `group` is ended by the watchdog when the worker dies. A `reaper` sees to that itself."""
    global _process
    if _process is None or _process.poll() is not None:
        _process = _start()
    assert _process.stdin
    _process.stdin.write(f"{word} {pid}\n".encode())


def times_suspended() -> int:
    """How often this process has been suspended, and its commands with it."""
    global _suspensions
    if _process and _process.stdout:
        _suspensions += len((_process.stdout.read(65536) or b"").split())
    return _suspensions


async def catch_up(folder: RunFolder) -> None:
    """Raises `Stopped` if a halt, such as a kill, fell due during a suspension."""
    while (count := times_suspended()) > _caught_up.get(folder, 0):
        if folder.prd.exists():
            obey_kill_files(folder)
        raise_if_stopped(folder)
        for ask in after_suspension:
            await ask(folder.run_id)
        _caught_up[folder] = count
    raise_if_stopped(folder)


def _start() -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [*script_command("watchdog"), str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        env={},
        start_new_session=True,
    )
    assert process.stdout
    os.set_blocking(process.stdout.fileno(), False)
    return process
