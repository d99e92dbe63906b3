"""Helpers that tests of every kind share."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
DUMMY_KEY = "dummy-key-for-tests"
# For a folder on PATH. It fails as on Ubuntu 24.04.
FAILING_BUBBLEWRAP = {"bwrap": "#!/bin/sh\necho 'bwrap: loopback: Failed RTM_NEWADDR' >&2; exit 1"}
IN_CI = bool(os.environ.get("CI"))
IS_LINUX = sys.platform == "linux"
# In a file's name. macOS refuses bytes that are not UTF-8.
ODD_LETTER = os.fsdecode(b"\xff") if IS_LINUX else "\N{SNOWMAN}"
# macOS has no such program.
SETSID = "perl -MPOSIX -e 'setsid; exec @ARGV'"

# `.tools` is where `make test` and `.ci/run` put the outside programs.
_TOOLS = [Path(sys.executable).parent, ROOT / ".tools/bin", ROOT / ".tools/node_modules/.bin"]
_PATH = os.pathsep.join([*map(str, _TOOLS), os.environ["PATH"]])
_HAS_NONO = sys.version_info < (3, 15)
_OF_LINUX_ALONE = {"bwrap", "setpriv", "unshare"}
_TOOLCHAIN_SETTINGS = {
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    **{
        name: value
        for name, value in os.environ.items()
        if name in {"PYENV_ROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "PIP_CERT"}
    },
}


def clean_environment(home):
    """No variable of the developer's but what finds toolchains. The model's address leads nowhere."""
    return {
        **_TOOLCHAIN_SETTINGS,
        # Seatbelt satisfies `sandbox.mode: required` only by choice.
        **({"TREADLE_SANDBOX": "native"} if _HAS_NONO and not IS_LINUX else {}),
        "PATH": _PATH,
        "HOME": str(home),
        "TREADLE_HOME": str(home / "treadle"),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "ANTHROPIC_BASE_URL": "http://model.invalid",
        "OPENAI_API_KEY": DUMMY_KEY,
        "OPENAI_BASE_URL": "http://model.invalid/v1",
    }


def missing(reason):
    """A user's run skips for want of an outside program; CI fails."""
    (pytest.fail if IN_CI else pytest.skip)(reason)


def need_python_311():
    if sys.version_info >= (3, 12):
        pytest.skip("an earlier release paused it under Python 3.11, where its timers came in another order")


def need_nono():
    if not _HAS_NONO:
        pytest.skip("nono-py, which applies Landlock and Seatbelt, has no build for this Python")


def need_linux(what):
    if not IS_LINUX:
        pytest.skip(f"{what} takes Linux")


def need(program):
    if program in _OF_LINUX_ALONE:
        need_linux(program)
    return shutil.which(program, path=_PATH) or missing(f"{program} is not installed")


@contextmanager
def disk_of(megabytes, path):
    need_linux("mounting a small disk")
    path.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", path]).returncode:
        (pytest.skip if os.getuid() else missing)("mounting a small disk takes root")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.02)
    return result


def git(repo, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "protocol.file.allow=always", "-C", str(repo), *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def write_files(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def make_repo(path, files):
    """A repository on `main` with `files` committed; with none, an empty repository."""
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "-q", "-b", "main")
    if files:
        write_files(path, files)
        git(path, "add", "-A")
        git(path, "commit", "-qm", "Start")
    return path
