"""The environment of a command: an allow-list, with or without a sandbox."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.checkout import in_copy, python_path, remembered, search_path
from treadle.process.sandbox.network import PROXY, Endpoint, Network
from treadle.process.sandbox.registries import registries, without_logins
from treadle.process.sandbox.toolchains import installs

_PASSED = re.compile(
    r"LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME|LD_LIBRARY_PATH|PKG_CONFIG_PATH|DEVELOPER_DIR|SDKROOT"
    r"|(PYENV|RBENV)_VERSION|RUSTUP_TOOLCHAIN"
)
_PROXY_VARIABLE = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_DEFAULTS = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "true",
    "GIT_AUTHOR_NAME": "treadle agent",
    "GIT_AUTHOR_EMAIL": "agent@treadle.invalid",
    "GIT_COMMITTER_NAME": "treadle agent",
    "GIT_COMMITTER_EMAIL": "agent@treadle.invalid",
    # With hard links, an edit to one copy's packages would reach the cache, and so the other copies.
    "UV_LINK_MODE": "copy",
}


@remembered
def environment(box: Box, network: Network | None, *, sandboxed: bool) -> dict[str, str]:
    """`network` is None where the command shares the machine's. TMPDIR and the proxy are bubblewrap's."""
    variables = {**_DEFAULTS, **registries().variables, **{n: str(path) for n, path in installs().items()}}
    # Not for `setup`: under CI, pnpm and yarn refuse to bring a lock file up to date.
    if box.phase != "agent" and not box.setup:
        variables["CI"] = "true"
    if sandboxed:
        variables["TAR_OPTIONS"] = "--no-same-owner"  # root cannot give files away there
        if box.view and box.view.joined:
            del variables["UV_LINK_MODE"]  # no copy can write what this setup makes
    for name in os.environ:
        if _PASSED.fullmatch(name) or any(fnmatchcase(name, wanted) for wanted in box.settings.env):
            variables[name] = in_copy(box, os.environ[name])
        elif network is None and _PROXY_VARIABLE.fullmatch(name):
            variables[name] = without_logins(os.environ[name])
        elif name == "CARGO_HOME" and not sandboxed:
            variables[name] = os.environ[name]
    if network and network.needs_proxy:
        variables |= through_proxy(network, PROXY)
    elif any(map(_PROXY_VARIABLE.fullmatch, variables)):
        variables |= _loopback_direct(variables)
    if sources := python_path(box):
        variables["PYTHONPATH"] = _joined(*sources, variables.get("PYTHONPATH", ""))
    return variables | {
        "PATH": _path(box, sandboxed=sandboxed),
        "HOME": str(box.home if sandboxed else Path.home()),
        "TMPDIR": "/tmp",
        "TREADLE_PHASE": box.phase,
    }


def _path(box: Box, *, sandboxed: bool) -> str:
    given = os.get_exec_path()
    return _joined(
        *(folder / tools for folder in box.tool_folders for tools in (".venv/bin", "node_modules/.bin")),
        *(moved for entry in given if (moved := in_copy(box, entry)) != entry),
        # Where pip and cargo install programs when the toolchain itself is read-only.
        *((box.home / ".local/bin", box.home / ".cargo/bin") if sandboxed else ()),
        *search_path(box),
    )


def _joined(*paths: Path | str) -> str:
    return os.pathsep.join(dict.fromkeys(str(path) for path in paths if path))


def _loopback_direct(variables: dict[str, str]) -> dict[str, str]:
    """The user's proxy cannot reach the gateway, or a server that a command starts."""
    names = ("no_proxy", "NO_PROXY")
    given = [host for name in names for host in variables.get(name, "").replace(",", " ").split()]
    # `*` means every host only where it stands alone.
    return dict.fromkeys(
        names, "*" if given and set(given) == {"*"} else ",".join(dict.fromkeys([*given, *_LOOPBACK]))
    )


def through_proxy(network: Network, proxy: Endpoint) -> dict[str, str]:
    direct = [host for host in _LOOPBACK if host not in network.patterns]
    proxies = {
        "http_proxy": f"http://{proxy}",
        "https_proxy": f"http://{proxy}",
        "no_proxy": ",".join(direct),
    }
    return {**proxies, **{name.upper(): value for name, value in proxies.items()}, "NODE_USE_ENV_PROXY": "1"}
