"""`trial.py FILE PORT` runs confined. It fails if it reaches either, or cannot reach a server of its own."""

import _socket
import os
import sys
from collections.abc import Callable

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
        "signal a process outside": lambda: os.kill(os.getppid(), 0),
    }
    for what, attempt in forbidden.items():
        try:
            attempt()
        except OSError:
            continue
        sys.exit(f"a command could {what}")
