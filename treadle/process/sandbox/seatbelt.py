"""What Seatbelt is told besides the paths. These rules follow nono's own, and the last that fits decides.

It cannot tell a command's own server from another. So `localhost` is open, but for the ports that were in use
when the command started.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import psutil

from treadle.process.sandbox.network import Network, is_loopback
from treadle.storage.folder import home

# For user names, temporary folders, logs, certificates and file events. Others would start programs outside.
_SERVICES = (
    *(
        "system.opendirectoryd.libinfo",
        "system.opendirectoryd.membership",
        "system.DirectoryService.libinfo_v1",
    ),
    *("bsd.dirhelper", "logd", "system.logger", "system.notification_center", "PowerManagement.control"),
    *("trustd", "trustd.agent", "FSEvents", "SystemConfiguration.configd", "dnssd.service"),
)
_ALWAYS = (
    "(allow file-read-metadata)",
    "(allow ipc-posix-sem)",
    "(allow ipc-posix-shm*)",
    "(allow system-socket)",
    '(allow file-read* file-write* (regex #"^/dev/ttys[0-9]+$") (subpath "/dev/fd"))',
    # Another process's variables hold the keys.
    "(deny process-info*)",
    "(allow process-info* (target self) (target same-sandbox))",
    "(allow process-info-listpids)",
    '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))',
    "(deny mach-lookup)",
    *(f'(allow mach-lookup (global-name "com.apple.{name}"))' for name in _SERVICES),
    "(allow network-bind network-inbound)",
)
_LOOK_SECONDS = 0.1


def rules(
    network: Network | None,
    closed: Collection[int],
    writable: Iterable[str],
    sockets: Iterable[str],
    listable: Iterable[str],
) -> list[str]:
    """`closed` are the ports of this machine that it may not reach, unless `network` names them."""
    targets = [f"(remote unix-socket (subpath {_quoted(path)}))" for path in writable]
    targets += [f"(remote unix-socket (path-literal {_quoted(path)}))" for path in sockets]
    targets.append('(remote ip "localhost:*")' if network else '(remote ip "*:*")')
    forwards = network.forwards if network else ()
    # It knows no host but `localhost`.
    targets += [f'(remote tcp "*:{port}")' for host, port in forwards if not is_loopback(host)]
    named = {port for host, port in forwards if is_loopback(host)}
    return [
        *_ALWAYS,
        *(f"(allow file-read* (literal {_quoted(path)}))" for path in listable),
        *(f"(allow network-outbound {target})" for target in targets),
        *(f'(deny network-outbound (remote ip "localhost:{port}"))' for port in sorted({*closed} - named)),
    ]


def ports_in_use() -> set[int]:
    """By this user's processes. macOS shows only root those of others."""
    return {port for pid in psutil.pids() for port in _ports_of(pid)}


async def until_the_server_moves(closed: Collection[int]) -> None:
    """The embedded server takes some new ports each time that it starts. A command must not outlast that."""
    folder, others = home() / "server", set[int]()

    def has_moved() -> bool:
        pids = set(psutil.pids())
        others.intersection_update(pids)
        for pid in pids - others:
            if _is_at_work_in(pid, folder):
                if not set(_ports_of(pid)).issubset(closed):
                    return True
            elif _has_settled(pid):
                others.add(pid)
        return False

    while not await asyncio.to_thread(has_moved):
        await asyncio.sleep(_LOOK_SECONDS)


def _is_at_work_in(pid: int, folder: Path) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        return psutil.Process(pid).cwd() == str(folder)
    return False


def _has_settled(pid: int) -> bool:
    """A new process is in its parent's folder for a moment."""
    with contextlib.suppress(psutil.Error):
        return time.time() - psutil.Process(pid).create_time() > 5
    return True


def _ports_of(pid: int) -> Iterator[int]:
    with contextlib.suppress(psutil.Error, OSError):
        for each in psutil.Process(pid).net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN:
                yield each.laddr.port


def _quoted(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)
