"""`trial.py FILE PORT` runs confined. It fails if it reaches either, or cannot reach a server of its own."""

import _socket
import os
import sys
from collections.abc import Callable


def read_variables(pid: int) -> None:
    if sys.platform == "darwin":
        import ctypes

        procargs, room = (ctypes.c_int * 3)(1, 49, pid), ctypes.create_string_buffer(1 << 18)
        if ctypes.CDLL(None).sysctl(procargs, 3, room, ctypes.byref(ctypes.c_size_t(len(room))), None, 0):
            raise PermissionError
    else:
        os.open(f"/proc/{pid}/environ", os.O_RDONLY)


if __name__ == "__main__":
    file, port = sys.argv[1], int(sys.argv[2])
    server = _socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen()
    _socket.socket().connect(server.getsockname())
    forbidden: dict[str, Callable[[], object]] = {
        "read a file outside": lambda: os.open(file, os.O_RDONLY),
        "write a file outside": lambda: os.open(file, os.O_WRONLY),
        "reach a server outside": lambda: _socket.socket().connect(("127.0.0.1", port)),
        "read the variables of a process outside": lambda: read_variables(os.getppid()),
        "signal a process outside": lambda: os.kill(os.getppid(), 0),
    }
    for what, attempt in forbidden.items():
        try:
            attempt()
        except OSError:
            continue
        sys.exit(f"a command could {what}")
