"""The environment of a command: an allow-list, with or without a sandbox."""

import os
from pathlib import Path

from treadle.workspace.sandbox.box import Box
from treadle.workspace.sandbox.toolchains import installs

_PASSED = ("LANG", "LC_ALL", "TZ", "USER", "LOGNAME", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


def search_path(box: Box) -> tuple[Path, ...]:
    entries = dict.fromkeys(map(Path, os.get_exec_path()))
    return tuple(e for e in entries if e.is_absolute() and not any(map(e.is_relative_to, box.hidden)))


def environment(box: Box, *, sandboxed: bool) -> dict[str, str]:
    own = (box.root / ".venv/bin", box.root / "node_modules/.bin")
    return {
        **{name: os.environ[name] for name in (*_PASSED, *box.settings.env) if name in os.environ},
        **{name: str(path) for name, path in installs().items()},
        "PATH": os.pathsep.join(map(str, (*own, *search_path(box)))),
        "HOME": str(box.home if sandboxed else Path.home()),
        "TMPDIR": str(box.scratch),
        "TREADLE_PHASE": box.phase,
        "GIT_AUTHOR_NAME": "treadle agent",
        "GIT_AUTHOR_EMAIL": "agent@treadle.invalid",
        "GIT_COMMITTER_NAME": "treadle agent",
        "GIT_COMMITTER_EMAIL": "agent@treadle.invalid",
    }
