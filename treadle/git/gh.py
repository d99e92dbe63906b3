"""Running the user's own `gh`."""

import os
import re
import shutil
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired

from treadle.errors import TreadleError
from treadle.process.supervise import run_own

_SECONDS = 60
_LOGIN = re.compile(r"(?<=^https://)[^/]*@")
# They outrank NO_COLOR, and would put colours into JSON.
_FORCING = ("GH_FORCE_TTY", "CLICOLOR_FORCE")
_QUIET = {"GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "GH_NO_UPDATE_NOTIFIER": "1"}


async def gh(*args: str, cwd: Path | None = None, stdin: bytes = b"") -> CompletedProcess[bytes]:
    if shutil.which("gh") is None:
        raise TreadleError("This needs gh. Install it from https://cli.github.com and run `gh auth login`.")
    try:
        return await run_gh(*args, cwd=cwd, stdin=stdin, timeout=_SECONDS)
    except TimeoutExpired:
        raise TreadleError(f"GitHub did not answer in {_SECONDS} s. Check the network.") from None


async def run_gh(*args: str, cwd: Path | None, stdin: bytes, timeout: float) -> CompletedProcess[bytes]:
    """For a caller with its own words for a missing gh and a timeout."""
    env = {name: value for name, value in os.environ.items() if name not in _FORCING} | _QUIET
    return await run_own(["gh", *args], cwd=cwd, env=env, stdin=stdin, timeout=timeout)


def without_login(url: str) -> str:
    """For gh's command line, which others can read."""
    return _LOGIN.sub("", url)
