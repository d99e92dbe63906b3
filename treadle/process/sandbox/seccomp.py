"""The filter beside Landlock: which system calls are refused outright, and which go to `scripts/guard.py`."""

import errno
import os
import socket
import struct
from functools import cache
from typing import NamedTuple

# Each has its place in the pairs below, and its name in the kernel's audit records.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# fmt: off
_NUMBERS = {
    "seccomp": (317, 277), "prctl": (157, 167), "prlimit64": (302, 261), "fcntl": (72, 25), "ioctl": (16, 29),
    "socket": (41, 198), "connect": (42, 203), "listen": (50, 201), "bind": (49, 200),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "lchown": (94, None), "fchown": (93, 55), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "access": (21, None), "faccessat": (269, 48), "faccessat2": (439, 439),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "io_uring_setup": (425, 425),
    "open": (2, None), "openat": (257, 56),
}
# fmt: on
# From `setxattrat` on, calls are newer than this table, and every program can do without them.
_FIRST_UNKNOWN = 463

_LOAD, _RETURN, _EQUALS, _AT_LEAST, _HAS = 0x20, 0x06, 0x15, 0x35, 0x45
_ALLOW, _GUARD, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_ABSENT, _FORBIDDEN, _UNSUPPORTED = (_FAIL | code for code in (errno.ENOSYS, errno.EPERM, errno.ENOTSUP))
_AF_NETLINK, _MSG_FASTOPEN, _PR_SET_DUMPABLE, _F_SETOWN, _F_SETOWN_EX = 16, 0x20000000, 4, 8, 15
_TIOCSTI, _FIOSETOWN, _SIOCSPGRP = 0x5412, 0x8901, 0x8902
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, _AF_NETLINK)


class _Rule(NamedTuple):
    """The first that fits decides."""

    calls: str
    action: int
    argument: int | None = None  # with it, the rule is only for these values
    values: tuple[int, ...] = ()
    test: int = _EQUALS


_RULES = (
    _Rule("connect listen", _GUARD),
    _Rule("socket", _ALLOW, 0, _FAMILIES),
    _Rule("socket", _FAIL | errno.EAFNOSUPPORT),
    # Each of these could connect with no call of `connect`.
    _Rule("sendto sendmmsg", _UNSUPPORTED, 3, (_MSG_FASTOPEN,), _HAS),
    _Rule("sendmsg", _UNSUPPORTED, 2, (_MSG_FASTOPEN,), _HAS),
    _Rule("io_uring_setup", _ABSENT),
    _Rule("chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utimensat", _GUARD),
    _Rule("access", _GUARD, 1, (os.W_OK,), _HAS),
    _Rule("faccessat faccessat2", _GUARD, 2, (os.W_OK,), _HAS),
    _Rule("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", _UNSUPPORTED),
    _Rule("utime utimes futimesat add_key request_key keyctl", _ABSENT),
    # It seems to succeed. The guard could no longer read a process that had done it.
    _Rule("prctl", _FAIL, 0, (_PR_SET_DUMPABLE,)),
    # A lower limit would end the worker as surely as a signal.
    _Rule("prlimit64", _ALLOW, 0, (0,)),
    _Rule("prlimit64", _FORBIDDEN),
    _Rule("ioctl", _FORBIDDEN, 1, (_TIOCSTI,)),
)
_FOR_SIGNALS = (
    _Rule("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", _GUARD),
    _Rule("pidfd_send_signal", _ABSENT),
    _Rule("fcntl", _GUARD, 1, (_F_SETOWN,)),
    _Rule("fcntl", _FORBIDDEN, 1, (_F_SETOWN_EX,)),
    _Rule("ioctl", _FORBIDDEN, 1, (_FIOSETOWN, _SIOCSPGRP)),
)
_FOR_SOCKETS = (_Rule("socket", _GUARD, 0, _FAMILIES), _Rule("bind", _GUARD))
_FOR_LISTING = (
    _Rule("open", _GUARD, 1, (os.O_DIRECTORY,), _HAS),
    _Rule("openat", _GUARD, 2, (os.O_DIRECTORY,), _HAS),
)


def numbers() -> dict[str, int]:
    """This machine's."""
    place, _ = MACHINES[os.uname().machine]
    return {name: number for name, pair in _NUMBERS.items() if (number := pair[place]) is not None}


@cache
def instructions(*, signals: bool, listing: bool, sockets: bool) -> bytes:
    """Classic BPF over `struct seccomp_data`. Each option guards more calls, which makes them slower."""
    known, (_, machine) = numbers(), MACHINES[os.uname().machine]
    program = [(_LOAD, 0, 0, 4), (_EQUALS, 1, 0, machine), (_RETURN, 0, 0, _ABSENT)]
    program += [(_LOAD, 0, 0, 0), (_AT_LEAST, 0, 1, _FIRST_UNKNOWN), (_RETURN, 0, 0, _ABSENT)]
    for rule in _FOR_SOCKETS * sockets + _RULES + _FOR_SIGNALS * signals + _FOR_LISTING * listing:
        body = [(_RETURN, 0, 0, rule.action)]
        if rule.argument is not None:
            tests = [step for value in rule.values for step in ((rule.test, 0, 1, value), *body)]
            body = [(_LOAD, 0, 0, 16 + 8 * rule.argument), *tests, (_LOAD, 0, 0, 0)]
        for name in filter(known.__contains__, rule.calls.split()):
            program += [(_EQUALS, 0, len(body), known[name]), *body]
    return b"".join(struct.pack("HBBI", *step) for step in [*program, (_RETURN, 0, 0, _ALLOW)])
