"""Running git: sealed off from the user's settings, or with them where their credentials are needed."""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from subprocess import CompletedProcess

from treadle.errors import TreadleError
from treadle.process.supervise import run_own
from treadle.storage.folder import RunFolder
from treadle.storage.secrets import safe_line

UNCONVERTED = "-text -filter -ident !eol !working-tree-encoding"
"""The attributes under which a file's bytes are its blob's."""

_SEALED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
# Set inside a hook or an alias, these would point git at another repository or change its output.
_REDIRECTING = re.compile(
    r"GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|PREFIX|CONFIG|SHALLOW_FILE|GRAFT_FILE"
    r"|QUARANTINE_PATH|\w*OBJECT_DIRECTOR\w+|\w+_PATHSPECS|TRACE\w*)"
)
_ANY_SETTING = re.compile(r"GIT_(?!EXEC_PATH)\w+")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    # ssh asks on the terminal itself, unless it is made to ask a program.
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
}
_DISK_FULL = re.compile(rb"No space left on device|Out of diskspace|Disk quota exceeded")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_OLDEST = (2, 34)  # as in Ubuntu 22.04
_versions: dict[str, tuple[int, int]] = {}


class GitFailed(TreadleError):
    def __init__(self, doing: str, result: CompletedProcess[bytes]) -> None:
        super().__init__(f"git {doing} failed: {complaint(result)}")
        self.stderr = result.stderr


async def git(
    *args: str | Path,
    env: Mapping[str, str] = {},
    stdin: bytes = b"",
    cwd: Path = Path("/"),
    as_user: bool = False,
    check: bool = True,
    timeout: float | None = None,
    stoppable: RunFolder | None = None,
) -> CompletedProcess[bytes]:
    """One git process. It never prompts, and a full disk is always an OSError."""
    dropped = _REDIRECTING if as_user else _ANY_SETTING
    environment = {name: value for name, value in os.environ.items() if not dropped.fullmatch(name)}
    environment |= {"LC_ALL": "C", **_NO_PROMPTS, **({} if as_user else _SEALED), **env}
    argv = ["git", *map(str, args)]
    result = await run_own(argv, cwd=cwd, env=environment, stdin=stdin, timeout=timeout, folder=stoppable)
    if result.returncode and _DISK_FULL.search(result.stderr):
        raise OSError(errno.ENOSPC, f"No space left on device ({complaint(result)})")
    if result.returncode and check:
        raise GitFailed(argv[1], result)
    return result


async def git_version() -> tuple[int, int]:
    """(0, 0) where there is no git."""
    if not (program := shutil.which("git")):
        return 0, 0
    if program not in _versions:
        found = re.search(r"(\d+)\.(\d+)", line(await git("version", check=False)))
        _versions[program] = (int(found[1]), int(found[2])) if found else (0, 0)
    return _versions[program]


async def require_git() -> str:
    """Gives its name and version."""
    version = await git_version()
    have = "git {}.{}".format(*version) if any(version) else "no git"
    if version < _OLDEST:
        oldest = "git {}.{} or newer".format(*_OLDEST)
        raise TreadleError(f"treadle needs {oldest}, and PATH has {have}.\nInstall {oldest}.")
    return have


def line(result: CompletedProcess[bytes]) -> str:
    return os.fsdecode(result.stdout).removesuffix("\n")


def records(result: CompletedProcess[bytes]) -> list[str]:
    """The output of a command that was given `-z`."""
    return os.fsdecode(result.stdout).split("\0")[:-1]


def nul_ended(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))


def complaint(result: CompletedProcess[bytes]) -> str:
    lines = result.stderr.decode(errors="replace").splitlines()
    return showable(" ".join(text for text in lines if not text.startswith("hint:")))


def showable(text: str) -> str:
    """Fit for a message: a URL in it may hold a password."""
    return safe_line(_URL_CREDENTIALS.sub("", text), 600)


def quoted(text: str | Path) -> str:
    """For a config or attributes file."""
    return '"' + re.sub(r'(["\\])', r"\\\1", str(text)).replace("\n", "\\n") + '"'


def config_of(*, sha256: bool, bare: bool) -> str:
    return (
        f"[core]\nrepositoryformatversion = {int(sha256)}\nbare = {str(bare).lower()}\n"
        + ("[extensions]\nobjectformat = sha256\n" if sha256 else "")
        + "[user]\nname = treadle\nemail = treadle@localhost\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
    )


def lay_out_git_folder(path: Path, *, sha256: bool, bare: bool, settings: str = "") -> None:
    """What `git init` would make, without a process, templates or the user's defaults."""
    for name in ("objects/pack", "refs/heads", "info"):
        (path / name).mkdir(parents=True, exist_ok=True)
    (path / "HEAD").write_text("ref: refs/heads/main\n")
    (path / "config").write_text(config_of(sha256=sha256, bare=bare) + settings)
    # This outranks every .gitattributes: a file's bytes are its blob's, and no driver runs.
    (path / "info/attributes").write_text(f"* {UNCONVERTED} !diff !merge\n")
