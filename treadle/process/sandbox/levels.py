"""Which sandbox this machine has: bubblewrap, else the system's own, else none. Each is tried before use."""

import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from treadle.errors import TreadleError
from treadle.prd.schema import Sandbox
from treadle.process.install import find_program
from treadle.process.sandbox.box import Box
from treadle.process.sandbox.bubblewrap import ISOLATION, Bubblewrap
from treadle.process.sandbox.native import Native, landlock_version, may_take_descriptors, nono_folder
from treadle.process.sandbox.resources import Resources
from treadle.process.sandbox.seccomp import MACHINES
from treadle.process.supervise import Launch, run_own, supervise
from treadle.process.watchdog import PYTHON, SCRIPTS
from treadle.protocol.text import one_line

_OLDEST_LANDLOCK = 3
_TRIAL_SECONDS = 60
_LIMITS = {
    "Landlock": "commands can see which files and processes exist, send UDP, and use your terminals and "
    "shared memory. Their servers take this machine's ports, and they have $TMPDIR in place of /tmp.",
    "Seatbelt": "commands can see which files exist, look up host names, and reach a server on localhost "
    "that is another user's or starts after they do. They have $TMPDIR in place of /tmp.",
}
# One command, even where a run's warning is shown on one line.
_APPARMOR = """AppArmor forbids its user namespaces. To allow them, type:
  sudo apt install bubblewrap &&
  echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
  sudo tee /etc/apparmor.d/bwrap &&
  sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_NAMESPACES = "It needs user namespaces, which containers forbid; docs/security.md says how to allow them."


class Level(Protocol):
    @property
    def name(self) -> str: ...

    async def launch(
        self, box: Box, argv: Sequence[str], env: Mapping[str, str], held: Resources
    ) -> Launch: ...


# Each that has been tried, or why it does not work here.
_tried: dict[str, Level | str] = {}


async def level_of(settings: Sandbox) -> Level | None:
    """What confines commands under these settings. An error if that is less than was asked for."""
    if settings.mode == "off":
        return None
    if _native_is_chosen():
        if isinstance(native := await _native(), str):
            raise TreadleError(f"TREADLE_SANDBOX is `native`, but {native}\nUnset it to use what there is.")
        return native
    if not isinstance(first := await _bubblewrap(), str):
        return first
    native = await _native()
    if settings.mode == "required":
        if isinstance(native, str):
            choice = f"Also, {native} To run without one, set `sandbox.mode: off`."
        else:
            choice = f"To accept {native.name}, set TREADLE_SANDBOX=native. There, {_LIMITS[native.name]}"
        raise TreadleError(f"The PRD requires a sandbox, but {first}\n{choice}")
    return None if isinstance(native, str) else native


async def bubblewrap(settings: Sandbox) -> Path | None:
    """The program, if it is what confines commands. Only then can they be shown other mounts."""
    level = await level_of(settings)
    return level.program if isinstance(level, Bubblewrap) else None


async def sandbox_warning(settings: Sandbox) -> str | None:
    """What a run should be told if a sandbox is wanted, and it is not bubblewrap. The first line names it."""
    level = await level_of(settings)
    if settings.mode == "off" or isinstance(level, Bubblewrap):
        return None
    if level is None:
        return (
            "Commands run with no sandbox, with all your access to this machine.\n"
            f"Set `sandbox.mode: required` to refuse this, or `off` to accept it.\n{await _native()}\n"
            f"{await _bubblewrap()}"
        )
    said = f"The sandbox is {level.name}, which keeps less than bubblewrap: {_LIMITS[level.name]}"
    return said if _native_is_chosen() or sys.platform != "linux" else f"{said}\n{await _bubblewrap()}"


def _native_is_chosen() -> bool:
    chosen = os.environ.get("TREADLE_SANDBOX", "").strip()
    if chosen.lower() not in ("", "native"):
        raise TreadleError(
            f"TREADLE_SANDBOX is {chosen!r}, but its only value is `native`.\n"
            "Unset it for the best sandbox there is. For none, set `sandbox.mode: off` in the PRD."
        )
    return bool(chosen)


async def _bubblewrap() -> Level | str:
    if "bubblewrap" not in _tried:
        _tried["bubblewrap"] = await _try_bubblewrap()
    return _tried["bubblewrap"]


async def _native() -> Level | str:
    if "native" not in _tried:
        found = Native(abi=None) if sys.platform == "darwin" else landlock_of(landlock_version())
        _tried["native"] = found if isinstance(found, str) else await fault_of(found) or found
    return _tried["native"]


async def _try_bubblewrap() -> Level | str:
    if sys.platform != "linux":
        return "bubblewrap runs on Linux only."
    try:
        program = await find_program("bwrap")
        mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
        probe = await run_own([str(program), *ISOLATION, *mounts, "/bin/sh", "-c", ":"])
    except (TreadleError, OSError) as error:
        return f"bubblewrap is not available. {error}"
    if probe.returncode == 0:
        return Bubblewrap(program)
    said = one_line(probe.stderr.decode(errors="replace"), 300)
    by_apparmor = "RTM_NEWADDR" in said or "uid map: Permission denied" in said
    return f"bubblewrap cannot run here ({said}). {_APPARMOR if by_apparmor else _NAMESPACES}"


def landlock_of(abi: int) -> Native | str:
    if os.uname().machine not in MACHINES or not abi:
        return "Landlock is not available: it takes Linux 6.2 on x86-64 or arm64, and must be turned on."
    if abi < _OLDEST_LANDLOCK:
        return f"Landlock is too old here (ABI {abi}): before Linux 6.2 it lets a command empty any file."
    return Native(abi, makes_sockets=not may_take_descriptors())


async def fault_of(level: Native) -> str | None:
    """A sandbox counts only once it is seen to hold, on this machine."""
    if not nono_folder():
        return f"{level.name} needs nono-py, which has no build past Python 3.14: install treadle with that."
    output = bytearray()
    try:
        with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as server:
            own, private = Path(folder, "own"), Path(folder, "private")
            own.mkdir()
            private.touch()
            box = Box(Sandbox(), own, own, own, "check", hidden=(private,))
            argv = [
                *PYTHON,
                "-c",
                (SCRIPTS / "trial.py").read_text(),
                str(private),
                str(server.getsockname()[1]),
            ]
            async with Resources() as held:
                how = await level.launch(box, argv, {}, held)
                code = await supervise(
                    how, b"", _TRIAL_SECONDS, lambda _, data: output.extend(data), merged=True, folder=None
                )
    except OSError as error:
        return f"{level.name} could not be tried ({error})."
    if code == 0:
        return None
    said = one_line(output.decode(errors="replace").strip().rpartition("\n")[2], 300)
    return f"{level.name} fails its trial here ({said or 'no answer'})."
