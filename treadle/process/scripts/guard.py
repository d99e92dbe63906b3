# ruff: noqa: PTH101, PTH115, PTH116, PTH123
"""Answers the system calls that Landlock cannot judge. `sandbox/seccomp.py` sends them here.

Landlock knows a server only by its port, and passes over Unix sockets and a file's mode, owner and times.
Before Linux 6.12 it passes over signals too.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import errno
import os
import select
import sys

from .calls import Call, checked, libc, refusal, signed, take_over
from .reaper import descendants, parent_of
from .sockets import MadeSockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
# Addresses are compared in the form of IPv6.
_MAPPED = bytes(10) + b"\xff\xff"
_ANY_4, _ANY_6 = _MAPPED + bytes(4), bytes(16)
_LOOPBACK = {_ANY_4: _MAPPED + b"\x7f\0\0\1", _ANY_6: bytes(15) + b"\1"}

# Where each call has its folder's descriptor, its path, its flags and its first value.
_FILE_CALLS = {
    "chmod": (None, 0, None, 1),
    "fchmod": (0, None, None, 1),
    "fchmodat": (0, 1, None, 2),
    "fchmodat2": (0, 1, 3, 2),
    "chown": (None, 0, None, 1),
    "lchown": (None, 0, None, 1),
    "fchown": (0, None, None, 1),
    "fchownat": (0, 1, 4, 2),
    "utimensat": (0, 1, 3, 2),
    "access": (None, 0, None, 1),
    "faccessat": (0, 1, None, 2),
    "faccessat2": (0, 1, 3, 2),
}


def start(channel: _socket.socket, plan: "dict[str, Any]") -> None:
    if (listener := take_over(channel)) is not None:
        _thread.start_new_thread(Guard(plan).serve, (listener,))


class Guard:
    def __init__(self, plan: "dict[str, Any]") -> None:
        self._names: dict[int, str] = plan["calls"]
        self._writable = tuple(f"{path}/" for path in plan["writable"])
        self._sockets: list[str] = plan["sockets"]
        self._listable: list[str] = plan["listable"]
        self._made = MadeSockets() if plan["makes_sockets"] else None
        # Where each address that it may reach leads. None if it shares the machine's network.
        self._routes: dict[tuple[bytes, int], tuple[bytes, int]] | None = plan["routes"]
        # The inodes of the command's own servers, by what they answer to.
        self._servers: dict[tuple[bytes, int] | bytes, set[int]] = {}

    def serve(self, listener: int) -> None:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        calls = select.poll()
        calls.register(listener, select.POLLIN)
        while calls.poll()[0][1] & select.POLLIN:
            try:
                call = Call(listener)
            except OSError:  # the caller was interrupted
                continue
            if self._names[call.number] != "connect":
                self._answer(call)
                continue
            try:
                _thread.start_new_thread(self._answer, (call,))  # it may wait for minutes
            except RuntimeError:
                call.answer(errno.EAGAIN)

    def _answer(self, call: Call) -> None:
        name, let_through = self._names[call.number], False
        try:
            if name == "connect":
                self._connect(call)
            elif name == "listen":
                let_through = not self._listen(call)
            elif name == "socket" and self._made:
                self._made.make(call)
            elif name == "bind" and self._made:
                self._made.sweep()
                let_through = True
            elif name in ("open", "openat"):
                let_through = not self._lists(call, name)
            elif name in _FILE_CALLS:
                let_through = self._change(call, name)
            else:
                # The target is a number, which no other thread can change.
                _require_own(signed(call.arguments[2 if name == "fcntl" else 0]))
                let_through = True
        except Exception as error:  # the caller must not be left waiting
            call.answer(getattr(error, "errno", None) or errno.EINVAL)
        else:
            call.answer(let_through=let_through)

    def _change(self, call: Call, name: str) -> bool:
        """Whether it is only a question, which the kernel can answer."""
        *places, first = _FILE_CALLS[name]
        folder, path, flags = (None if place is None else call.arguments[place] for place in places)
        follow = name != "lchown" and not (flags or 0) & _AT_SYMLINK_NOFOLLOW
        text, (value, second) = call.text(path) if path else b"", call.arguments[first : first + 2]
        if path and not text and not flags:
            raise refusal(errno.ENOENT)
        file = call.file(text, _AT_FDCWD if folder is None else folder, follow=follow)
        # pip, for one, asks before it chooses where to install.
        asks = "access" in name
        if not (self._may_write(file) or (asks and os.readlink(file).startswith("/dev/"))):
            raise refusal(errno.EACCES)
        if "chmod" in name:
            os.chmod(file, value & 0o7777)
        elif "chown" in name:
            os.chown(file, signed(value), signed(second))
        elif not asks:
            times = ctypes.create_string_buffer(call.memory(value, 32), 32) if value else None
            checked(libc.utimensat(_AT_FDCWD, file.encode(), times, 0))
        return asks

    def _lists(self, call: Call, name: str) -> bool:
        """Landlock cannot open one folder for listing without all that are beneath it."""
        folder, path, flags = call.arguments[:3] if name == "openat" else (_AT_FDCWD, *call.arguments[:2])
        try:
            file = call.file(call.text(path), folder, follow=not flags & os.O_NOFOLLOW)
        except OSError:
            return False
        if is_listable := os.readlink(file) in self._listable:
            call.give(call.keep(os.open(file, os.O_DIRECTORY)), flags)
        return is_listable

    def _may_write(self, file: str) -> bool:
        real = os.readlink(file)
        return f"{real}/".startswith(self._writable) or real[0] != "/" or not os.stat(file).st_nlink

    def _socket_of(self, call: Call) -> int | None:
        return self._made.find(call) if self._made else call.descriptor(call.arguments[0])

    def _listen(self, call: Call) -> bool:
        """False for a socket that has been here before."""
        if (descriptor := self._socket_of(call)) is None:
            return False
        server = _socket.socket(fileno=descriptor)
        try:
            if server.family != _socket.AF_UNIX and self._routes is not None:
                # Other machines cannot reach it. The kernel refuses to do this twice.
                libc.setsockopt(descriptor, _socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo", 2)
            checked(libc.listen(descriptor, signed(call.arguments[1])))
            for name in _names_of(server):
                self._servers.setdefault(name, set()).add(os.fstat(descriptor).st_ino)
        finally:
            server.detach()
        if self._made:
            self._made.release(descriptor)
        return True

    def _connect(self, call: Call) -> None:
        if (descriptor := self._socket_of(call)) is None:
            raise refusal(errno.EISCONN)
        address = call.memory(call.arguments[1], min(signed(call.arguments[2]), 128))
        client = _socket.socket(fileno=descriptor)
        family, kind = client.family, client.type
        client.detach()
        if not any(address[:2]):  # AF_UNSPEC, which undoes a connection
            pass
        elif family == _socket.AF_UNIX:
            address = address[:2] + self._unix_target(call, address[2:])
        elif family != _socket.AF_NETLINK and kind != _socket.SOCK_DGRAM:
            address = self._tcp_target(family, address)
        error = ctypes.get_errno() if libc.connect(descriptor, address, len(address)) else 0
        if self._made and error in (0, errno.EINPROGRESS) and kind != _socket.SOCK_DGRAM:
            self._made.release(descriptor)
        if error:
            raise refusal(error)

    def _unix_target(self, call: Call, name: bytes) -> bytes:
        if name[:1] == b"\0":  # an abstract one
            if self._routes is not None and not self._is_own([name], "unix"):
                raise refusal(errno.ECONNREFUSED)
            return name
        file = call.file(name.partition(b"\0")[0])
        real = os.readlink(file)
        if real not in self._sockets and not f"{real}/".startswith(self._writable):
            raise refusal(errno.EACCES)
        return file.encode()

    def _tcp_target(self, family: int, address: bytes) -> bytes:
        if self._routes is None:
            return address
        is_4 = family == _socket.AF_INET
        if int.from_bytes(address[:2], sys.byteorder) != family or len(address) < (16 if is_4 else 24):
            raise refusal(errno.EAFNOSUPPORT)
        host, port = _MAPPED + address[4:8] if is_4 else address[8:24], int.from_bytes(address[2:4], "big")
        host = _LOOPBACK.get(host, host)
        if (host, port) in self._routes:
            host, port = self._routes[host, port]
        elif not (host.startswith(_MAPPED + b"\x7f") or host == _LOOPBACK[_ANY_6]):
            raise refusal(errno.ENETUNREACH)
        elif not self._is_own([(host, port), (_ANY_4 if host[:12] == _MAPPED else _ANY_6, port)], "tcp"):
            raise refusal(errno.ECONNREFUSED)
        if is_4 and not host.startswith(_MAPPED):
            raise refusal(errno.ENETUNREACH)
        rest = host[12:] + bytes(8) if is_4 else bytes(4) + host + bytes(4)
        return address[:2] + port.to_bytes(2, "big") + rest

    def _is_own(self, names: "list[Any]", protocol: str) -> bool:
        """While a server of its own has one of these names, the kernel lets no other take it."""
        own = {b"%d" % inode for name in names for inode in tuple(self._servers.get(name, ()))}
        # A table that changes while it is read may skip a row.
        return bool(own) and any(_listens(own, protocol) for _ in range(3))


def _names_of(server: _socket.socket) -> "list[tuple[bytes, int] | bytes]":
    name = server.getsockname()
    if server.family == _socket.AF_UNIX:
        return [name] if isinstance(name, bytes) else []
    host = _socket.inet_pton(server.family, name[0].partition("%")[0])
    both = host == _ANY_6 and not server.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY)
    return [(host if len(host) == 16 else _MAPPED + host, name[1]), *([(_ANY_4, name[1])] if both else [])]


def _listens(inodes: set[bytes], protocol: str) -> bool:
    if protocol == "unix":
        with open("/proc/net/unix", "rb") as table:
            return any(inodes.intersection(row.split()[6:7]) for row in table)
    for name in ("tcp", "tcp6"):
        if os.access(f"/proc/net/{name}", os.R_OK):
            # Those that listen come first. Small reads spare the kernel a walk through all the others.
            with open(f"/proc/net/{name}", "rb", 256) as table:
                next(table)
                for fields in map(bytes.split, table):
                    if fields[3] != b"0A":
                        break
                    if fields[9] in inodes:
                        return True
    return False


def _require_own(target: int) -> None:
    """Of a signal. 0 is the caller's own group, and less than -1 is another."""
    if target == 0 or (target != -1 and _is_descendant(abs(target))):
        return
    for pid in descendants() if target < -1 else ():
        if libc.getpgid(pid) == -target:
            return
    raise refusal(errno.ESRCH)


def _is_descendant(pid: int) -> bool:
    # Twice, since an ancestor may end between two steps.
    for _ in range(2):
        ancestor = pid
        while ancestor := parent_of(ancestor):
            if ancestor == os.getpid():
                return True
    return False
