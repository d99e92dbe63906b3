"""Which bash runs scripts. Before 4.1, `-e` passes over a failing `( … )` or `[[ … ]]`, so that a check
would pass though a line of it failed. macOS still ships 3.2."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treadle.errors import TreadleError
from treadle.process.install import cache_folder, cached_program
from treadle.process.supervise import run_own

# Fails unless `-e` stops at both.
_TRIAL = '! "$BASH" -ec "(false); :" && ! "$BASH" -ec "[[ a = b ]]; :"'
_sound: dict[str, bool] = {}


@dataclass(frozen=True)
class Bash:
    program: str = "bash"
    needs: tuple[Path, ...] = ()
    """What a sandbox must show besides the system and the toolchains on PATH."""

    def running(self, argv: Sequence[str]) -> list[str]:
        """In place of `bash … -c SCRIPT`. It leads PATH, so that a script's own `bash test.sh` is it too."""
        if self == Bash() or "-c" not in argv[-2:-1]:
            return [self.program, *argv[1:]]
        first = shlex.quote(str(Path(self.program).parent))
        return [self.program, *argv[1:-1], f"PATH={first}:$PATH; {argv[-1]}"]


async def sound_bash() -> Bash:
    """The first on PATH that stops at every failure, or else one that is installed on first use."""
    folders = [*os.get_exec_path(), *os.defpath.split(os.pathsep)]
    for program in filter(None, (shutil.which("bash", path=folder) for folder in folders)):
        if program not in _sound:
            _sound[program] = not (await run_own([program, "-c", _TRIAL], env={})).returncode
        if _sound[program]:
            return Bash() if program == shutil.which("bash") else _alone(Path(program))
    try:
        installed = await cached_program("bash")
    except TreadleError as error:
        raise TreadleError(
            f"treadle needs bash 4.1 or newer: an older one lets a failing check pass. {error}"
        ) from error
    return _alone(installed, installed.parent.parent)


def _alone(program: Path, *needs: Path) -> Bash:
    """Behind a link in a folder of its own, which changes no other program by leading PATH."""
    folder = cache_folder() / "shells" / hashlib.sha256(bytes(program)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / "bash").symlink_to(program.absolute())
    return Bash(str(folder / "bash"), (folder, *needs))
