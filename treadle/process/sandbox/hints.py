"""Says which key of the PRD to set, when the sandbox is the likely cause of a command's failure."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.paths import SHOWN, Access, Paths
from treadle.storage.folder import home

_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Could ?n.t resolve host|Name or service not known|EAI_AGAIN"
    r"|Network is unreachable|ENETUNREACH|dns error|could not translate host name|UnknownHostException",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"Connection refused|ECONNREFUSED|Could ?n.t connect to server", re.IGNORECASE)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{1,4}(?:port\W{1,2})?(\d{2,5})\b(?!\.\d)")
_READ_ONLY = re.compile(r"Read-only file system|EROFS", re.IGNORECASE)
_DENIED = re.compile(r"Permission denied|EACCES|Operation not permitted|EPERM", re.IGNORECASE)
_ABSENT = re.compile(r"No such file|ENOENT|not found|does not exist|can.?t open|cannot open", re.IGNORECASE)
_UNSET = re.compile(r"KeyError|unbound variable|not set|not defined|missing|required|must be set", re.I)
_NO_PROGRAM = re.compile(r"(?<![\w.+-])([\w.+-]+): (?:command )?not found")
_PATH = re.compile(r"(?<![\w.:/~])/[\w.@+/-]*\w")
_STALE_LOCK = re.compile(
    r"ERR_PNPM_OUTDATED_LOCKFILE|`npm ci` can only install|lock ?file .{0,80}needs to be updated"
    r"|lockfile would have been modified|lockfile is frozen|because --locked was passed",
    re.IGNORECASE,
)
_MODEL_KEYS = ("ANTHROPIC_", "OPENAI_")


def environment_hints(box: Box, passed: Collection[str], output: str) -> Iterator[str]:
    """These hold without a sandbox too."""
    if box.setup and _STALE_LOCK.search(output):
        yield (
            "`setup` insists on the lock file as it is, so no agent can change a dependency. Have it update "
            "the lock file, as `npm install`, `pnpm install --no-frozen-lockfile` and `uv sync` do."
        )
    for line in _lines(output, _UNSET):
        for name in re.findall(r"\b[A-Z][A-Z0-9_]{3,}\b", line):
            if name in os.environ and name not in passed and not name.startswith(_MODEL_KEYS):
                yield f"Commands do not get {name}. To pass it in, add it to `sandbox.env`."
    for name in _NO_PROGRAM.findall(output)[:5]:
        if (program := shutil.which(name)) and any(map(Path(program).is_relative_to, box.hidden)):
            yield (
                f"{name} is installed in your checkout, which commands do not use. "
                "Install it in the working copy with `setup`."
            )


def network_hints(box: Box, refused: Sequence[str], output: str) -> Iterator[str]:
    key = "`sandbox.setup_network`" if box.setup else "`sandbox.network`"
    if refused:
        yield f"The sandbox refused connections. To allow them, add {json.dumps(refused)} to {key}."
    elif _NO_NETWORK.search(output):
        yield (
            f"The sandbox reaches only the hosts in {key}. Add the host there, as host:port for a program "
            "that does not use an HTTP proxy, or fetch what is needed in `setup`."
        )
    elif _REFUSED.search(output):
        port = _LOCAL_PORT.search(output)
        yield (
            "The sandbox reaches only its own servers. To reach one on this machine, add "
            f'"localhost:{port[1] if port else "PORT"}" to {key}.'
        )


def file_hints(paths: Paths, output: str) -> Iterator[str]:
    """Under bubblewrap, where what is out of reach is not there."""
    for line in _lines(output, _READ_ONLY):
        yield from map(_read_only, _paths_in(line, paths.box)[-1:])
    for line in _lines(output, _ABSENT):
        for path in _paths_in(line, paths.box):
            if paths.access_to(path) not in SHOWN and os.path.lexists(path):
                yield _outside(path)


def denial_hints(paths: Paths, output: str) -> Iterator[str]:
    """Under Landlock and Seatbelt, which refuse a read and a write in the same words."""
    for line in _lines(output, _DENIED):
        for path in _paths_in(line, paths.box)[-1:]:
            access = paths.access_to(path)
            if access not in SHOWN and os.path.lexists(path):
                yield _outside(path)
            elif access is Access.OWN and path.startswith(os.path.realpath("/tmp")):
                yield "This sandbox has no /tmp of its own. Use $TMPDIR, or add /tmp to `sandbox.write`."
            elif access is not Access.WRITE and "open directory" not in line:
                yield _read_only(path)


def _read_only(path: str) -> str:
    if "site-packages" in path:
        return "Your Python is read-only in the sandbox. Have `setup` make a .venv and install there."
    return f"{path} is read-only in the sandbox. To allow it, add its folder to `sandbox.write`."


def _outside(path: str) -> str:
    return f"{path} is outside the sandbox. To allow it, add it to `sandbox.read`."


def _paths_in(line: str, box: Box) -> list[str]:
    """But for those that no key would open."""
    closed = [os.path.realpath(path) for path in (home(), *box.hidden, Path("/proc"), Path("/dev"))]
    named = map(os.path.realpath, _PATH.findall(line)[:5])
    return [path for path in named if not any(map(Path(path).is_relative_to, closed))]


def _lines(output: str, sign: re.Pattern[str]) -> list[str]:
    return [line[:1000] for line in output.splitlines() if sign.search(line)][-20:]
