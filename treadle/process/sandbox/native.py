"""Starts a command under the system's own confinement: Landlock on Linux, Seatbelt on macOS.

Neither has a mount or a network of its own. A command works at its real paths, and on the machine's ports.
"""

import asyncio
import contextlib
import errno
import importlib.util
import ipaddress
import marshal
import os
import shutil
import socket
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from treadle.process.sandbox import seatbelt, seccomp
from treadle.process.sandbox.box import Box
from treadle.process.sandbox.environment import environment, through_proxy
from treadle.process.sandbox.hints import denial_hints, environment_hints, network_hints
from treadle.process.sandbox.home_files import home_files, write_into
from treadle.process.sandbox.network import Endpoint, Network, is_loopback, network_of
from treadle.process.sandbox.paths import Access, Paths
from treadle.process.sandbox.proxy import Proxy
from treadle.process.sandbox.reaped import reaped
from treadle.process.sandbox.resources import Resources
from treadle.process.sandbox.temporary import short_name
from treadle.process.sandbox.toolchains import installs
from treadle.process.supervise import Launch
from treadle.process.watchdog import script_command

_SHARED_MEMORY = "/dev/shm"
_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")]
# Landlock keeps a command from the memory, variables and descriptors of any process outside.
_ABOUT_THE_MACHINE = ("/proc", "/sys/fs/cgroup")
_FIRST_WITH_SIGNALS = 6
# pyenv would fail every `pip install`, by trying to write its read-only shims.
_NO_REHASH = {Path(".pyenv.d/exec/no-rehash.bash"): "pyenv-rehash() { :; }; export -f pyenv-rehash\n"}
_RESOLVE_SECONDS = 5


@dataclass(frozen=True)
class Native:
    abi: int | None
    """Landlock's version. None for Seatbelt."""
    makes_sockets: bool = False
    """The guard must, since it may not take a command's."""

    @property
    def name(self) -> str:
        return "Landlock" if self.abi else "Seatbelt"

    async def launch(self, box: Box, argv: Sequence[str], env: Mapping[str, str], held: Resources) -> Launch:
        network, paths = network_of(box), Paths.of(box)
        variables = {**environment(box, network, sandboxed=True), "TMPDIR": str(short_name(box.scratch))}
        files = home_files(box, network)
        if "PYENV_ROOT" in installs():
            files |= _NO_REHASH
            variables["PYENV_HOOK_PATH"] = str(box.home / ".pyenv.d")
        if shutil.which("java"):  # it passes over TMPDIR
            given = variables.get("JAVA_TOOL_OPTIONS", "")
            variables["JAVA_TOOL_OPTIONS"] = f'-Djava.io.tmpdir="{variables["TMPDIR"]}" {given}'.strip()
        write_into(box.home, files)
        proxy = door = None
        if network and network.needs_proxy:
            proxy = Proxy(network)
            door = await held.enter_async_context(proxy.serving_on_loopback())
            variables |= through_proxy(network, door)
        variables |= env

        read, write = (list(paths.whole(access)) for access in (Access.READ, Access.WRITE))
        sockets = [path for path in paths.named if Path(path).is_socket()]
        listable = paths.listable()
        plan: dict[str, object] = {"env": variables, "start": str(box.start), "nono": nono_folder()}
        closed: set[int] = set()
        if self.abi:
            read += _ABOUT_THE_MACHINE
            write.append(os.path.realpath(_SHARED_MEMORY))
            guard = {
                "seccomp": seccomp.numbers()["seccomp"],
                "filter": seccomp.instructions(
                    signals=self.abi < _FIRST_WITH_SIGNALS, listing=bool(listable), sockets=self.makes_sockets
                ),
                "calls": {number: name for name, number in seccomp.numbers().items()},
                "writable": write,
                "sockets": sockets,
                "listable": listable,
                "makes_sockets": self.makes_sockets,
                "routes": await _routes(network, door) if network else None,
            }
            plan |= {"guard": guard, "rules": [], "offline": False}
        else:
            if network:
                closed = await asyncio.to_thread(seatbelt.ports_in_use) - {door.port if door else 0}
            plan |= {
                "guard": None,
                "rules": seatbelt.rules(network, closed, write, sockets, listable),
                "offline": True,
            }
        plan |= {"read": read, "write": [*write, *_DEVICES]}

        def hints(output: str) -> Iterable[str]:
            if moved and moved.done():
                yield "It was ended because the Temporal server restarted, on ports open to it."
            yield from network_hints(box, proxy.refused if proxy else [], output) if network else ()
            yield from denial_hints(paths, output)
            yield from environment_hints(box, variables, output)

        confine = [*script_command("confine"), str(held.file_holding(marshal.dumps(plan)))]
        own = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "LANG") if name in os.environ}
        how = reaped(confine, argv, own, Path("/"), held, hints)
        moved = None
        if network and not self.abi:
            moved = asyncio.create_task(seatbelt.until_the_server_moves(closed))
            moved.add_done_callback(lambda _: how.end(0))
            held.callback(moved.cancel)
        return how


def landlock_version() -> int:
    """0 where the kernel has none, or has it turned off."""
    create_ruleset, ask_for_the_version = 444, 1
    return max(0, _system_call(create_ruleset, 0, 0, ask_for_the_version))


def may_take_descriptors() -> bool:
    """Docker's default profile refuses `pidfd_getfd`. Where it is allowed, it finds fault with these."""
    return _system_call(438, -1, -1, 0) == -errno.EBADF


def _system_call(*numbers: int) -> int:
    import ctypes

    result = int(ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, numbers)))
    return result if result >= 0 else -ctypes.get_errno()


def nono_folder() -> str | None:
    spec = importlib.util.find_spec("nono_py")
    return str(Path(spec.origin).parent) if spec and spec.origin else None


Address = tuple[bytes, int]


async def _routes(network: Network, proxy: Endpoint | None) -> dict[Address, Address]:
    """Where each address that the command may connect to leads."""
    routes: dict[Address, Address] = {}
    for target in sorted(
        [*network.forwards, *filter(None, [proxy])], key=lambda one: not is_loopback(one.host)
    ):
        for host in await _addresses_of(target.host):
            address = (_packed(host), target.port)
            routes[address] = address
            if host == target.host and not is_loopback(host):  # where bubblewrap shows it
                routes.setdefault((_packed("127.0.0.1"), target.port), address)
    return routes


async def _addresses_of(host: str) -> list[str]:
    if host == "localhost":
        return ["127.0.0.1", "::1"]
    with contextlib.suppress(OSError, UnicodeError):
        async with asyncio.timeout(_RESOLVE_SECONDS):
            resolve = asyncio.get_running_loop().getaddrinfo
            found = [] if "*" in host else await resolve(host, None, type=socket.SOCK_STREAM)
            return [str(info[4][0]) for info in found]
    return []


def _packed(host: str) -> bytes:
    return ipaddress.IPv6Address(host if ":" in host else f"::ffff:{host}").packed
