"""Which bash runs scripts. Before 4.1, `-e` passes over a failing `( … )` or `[[ … ]]`, so that a check
would pass though a line of it failed. macOS still ships 3.2."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from treadle.errors import TreadleError
from treadle.process.install import cached_program
from treadle.process.supervise import run_own

# Fails unless `-e` stops at both.
_TRIAL = '! "$BASH" -ec "(false); :" && ! "$BASH" -ec "[[ a = b ]]; :"'
_sound: dict[str, bool] = {}


@dataclass(frozen=True)
class Bash:
    program: str = "bash"
    needs: tuple[Path, ...] = ()
    """What a sandbox must show besides the system and the toolchains on PATH."""


async def sound_bash() -> Bash:
    """The first on PATH that stops at every failure, or else one that is installed on first use."""
    folders = [*os.get_exec_path(), *os.defpath.split(os.pathsep)]
    for program in filter(None, (shutil.which("bash", path=folder) for folder in folders)):
        if program not in _sound:
            _sound[program] = not (await run_own([program, "-c", _TRIAL], env={})).returncode
        if _sound[program]:
            return Bash() if program == shutil.which("bash") else Bash(program)
    try:
        installed = await cached_program("bash")
    except TreadleError as error:
        raise TreadleError(
            f"treadle needs bash 4.1 or newer: an older one lets a failing check pass. {error}"
        ) from error
    return Bash(str(installed), (installed.parent.parent,))
