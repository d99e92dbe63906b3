# ruff: noqa: PTH123
"""The kernel's side of a guarded system call: see seccomp_unotify(2)."""

import _socket
import _struct
import ctypes
import errno
import os

libc = ctypes.CDLL(None, use_errno=True)

_RECEIVE, _SEND, _IS_WAITING, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE, _CONTINUE = 1, 8, 32, 1
_PR_SET_NO_NEW_PRIVS, _CAPABILITIES_3, _PIDFD_OPEN, _PIDFD_GETFD = 38, 0x20080522, 434, 438
_AT_FDCWD, _PATH_MAX = -100, 4096


def checked(result: int) -> int:
    if result < 0:
        raise refusal(ctypes.get_errno())
    return result


def refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def signed(argument: int) -> int:
    return ctypes.c_int(argument).value


def drop_privileges() -> None:
    """For good, and for root too. So the guard can do nothing for a command that its user could not."""
    checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    checked(libc.capset(ctypes.create_string_buffer(_struct.pack("Ii", _CAPABILITIES_3, 0)), bytes(24)))


def hand_over(seccomp: int, instructions: bytes, channel: _socket.socket) -> None:
    """Put this process under the filter, and send the guard the descriptor on which calls arrive."""
    held = ctypes.create_string_buffer(instructions)
    program = _struct.pack("HP", len(instructions) // 8, ctypes.addressof(held))
    options = map(ctypes.c_long, (seccomp, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE))
    listener = checked(libc.syscall(*options, program))
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _struct.pack("i", listener))])


def take_over(channel: _socket.socket) -> int | None:
    """None if the command could not be confined."""
    sent = channel.recvmsg(1, _socket.CMSG_SPACE(4))[1]
    return int(_struct.unpack("i", sent[0][2])[0]) if sent else None


class Call:
    """One call, whose thread waits for the answer.

    The caller's other threads run on, and can change its memory and its descriptors. So what is judged is
    always a copy, and the guard then acts on that copy itself.
    """

    def __init__(self, listener: int) -> None:
        self._listener, self._opened, self._result = listener, list[int](), 0
        notice = ctypes.create_string_buffer(80)
        checked(libc.ioctl(listener, ctypes.c_ulong(_RECEIVE), notice))
        self._id, self.thread, _, self.number, _, _, *self.arguments = _struct.unpack("QIIiIQ6Q", notice.raw)

    def answer(self, error: int = 0, *, let_through: bool = False) -> None:
        for descriptor in self._opened:
            os.close(descriptor)
        reply = _struct.pack("QqiI", self._id, self._result, -error, _CONTINUE if let_through else 0)
        libc.ioctl(self._listener, ctypes.c_ulong(_SEND), reply)  # it fails if the caller was killed

    def memory(self, address: int, size: int) -> bytes:
        """Less than `size`, where the memory ends."""
        memory = self._open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None

    def text(self, address: int) -> bytes:
        return self.memory(address, _PATH_MAX).partition(b"\0")[0]

    def descriptor(self, number: int) -> int:
        """The guard's own descriptor of the same open file. It is closed with the answer."""
        with open(f"/proc/{self.thread}/status", "rb") as status:
            pid = int(status.read().partition(b"\nTgid:")[2].split()[0])
        # A Python built for old kernels, as conda's is, has no `os.pidfd_open`.
        process = self.keep(checked(libc.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0)))))
        asked = map(ctypes.c_long, (_PIDFD_GETFD, process, signed(number), 0))
        return self.keep(checked(libc.syscall(*asked)))

    def file(self, path: bytes, folder: int = _AT_FDCWD, *, follow: bool = True) -> str:
        """A name for what the caller means, which leads to the same file until the answer."""
        own = b"/proc/%d/" % self.thread
        if path.startswith(b"/proc/self/"):
            path = own + path.removeprefix(b"/proc/self/")
        start = None
        if not path.startswith(b"/"):
            place = b"cwd" if signed(folder) == _AT_FDCWD else b"fd/%d" % signed(folder)
            start = self._open(own + place, os.O_PATH)
        flags = os.O_PATH | (0 if follow else os.O_NOFOLLOW)
        return f"/proc/self/fd/{self._open(path, flags, start) if path else start}"

    def give(self, descriptor: int, flags: int) -> int:
        """Makes the result the caller's own descriptor of the same open file."""
        given = _struct.pack("QIIII", self._id, 0, descriptor, 0, flags & os.O_CLOEXEC)
        self._result = checked(libc.ioctl(self._listener, ctypes.c_ulong(_ADD_FD), given))
        return self._result

    def _open(self, path: str | bytes, flags: int, folder: int | None = None) -> int:
        return self.keep(os.open(path, flags, dir_fd=folder))

    def keep(self, descriptor: int) -> int:
        """Until the answer."""
        self._opened.append(descriptor)
        # Else the thread has ended, and its number may be another's.
        checked(libc.ioctl(self._listener, ctypes.c_ulong(_IS_WAITING), _struct.pack("Q", self._id)))
        return descriptor
