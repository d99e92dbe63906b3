# ruff: noqa: PTH208
"""Where the guard may not take a command's socket, as in Docker, it makes them all itself."""

import _socket
import _thread
import os

from .calls import Call, checked, libc, signed
from .reaper import descendants

_FEWEST_TO_SWEEP = 64


class MadeSockets:
    """It keeps a descriptor of each until that is connected or listens, or the command has closed its own."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[int, str]] = {}  # by inode: ours, and where the command's was put
        self._sweep_at = _FEWEST_TO_SWEEP
        self._lock = _thread.allocate_lock()

    def make(self, call: Call) -> None:
        if len(self._kept) >= self._sweep_at:
            self.sweep()
        family, kind, protocol = map(signed, call.arguments[:3])
        made = checked(libc.socket(family, kind | _socket.SOCK_CLOEXEC, protocol))
        try:
            theirs = call.give(made, kind & _socket.SOCK_CLOEXEC)
        except OSError:
            os.close(made)
            raise
        with self._lock:
            self._kept[os.fstat(made).st_ino] = made, f"/proc/{call.thread}/fd/{theirs}"

    def find(self, call: Call) -> int | None:
        """The socket in the call's first argument. None if it is already connected, or listens."""
        inode = _inode_of(f"/proc/{call.thread}/fd/{signed(call.arguments[0])}")
        with self._lock:
            return call.keep(os.dup(self._kept[inode][0])) if inode in self._kept else None

    def release(self, descriptor: int) -> None:
        """From now on it must close when the command closes it."""
        self._drop({os.fstat(descriptor).st_ino})

    def sweep(self) -> None:
        """Due before each `bind`: a socket that was closed must not still hold its port."""
        with self._lock:
            moved = {inode for inode, (_, place) in self._kept.items() if _inode_of(place) != inode}
        for pid in descendants() if moved else ():
            try:
                moved -= {_inode_of(f"/proc/{pid}/fd/{name}") for name in os.listdir(f"/proc/{pid}/fd")}
            except OSError:
                continue
        self._drop(moved)
        self._sweep_at = max(_FEWEST_TO_SWEEP, 2 * len(self._kept))

    def _drop(self, inodes: set[int]) -> None:
        with self._lock:
            for inode in inodes & self._kept.keys():
                os.close(self._kept.pop(inode)[0])


def _inode_of(descriptor: str) -> int:
    """0 for anything but a socket."""
    try:
        name = os.readlink(descriptor)  # noqa: PTH115
    except OSError:
        return 0
    return int(name[8:-1]) if name.startswith("socket:[") else 0
