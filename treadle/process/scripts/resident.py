"""Stays in a sandbox and starts commands there, so that they share its network and can see each other.

Each line of input is a command to start, or `null` to end the one under way. Each line of output is a piece
of that command's output, or its exit code. It is passed as text, and may import only the standard library.
"""

import base64
import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

LONGEST_ARGUMENT = 30_000
PIECE = 65_536
START = Path.cwd()
unread = bytearray()


def main() -> None:
    # `pkill python` is meant for a server.
    signal.signal(signal.SIGTERM, lambda *_: None)
    while line := next_line():
        if order := json.loads(line):
            try:
                code = keep(order) if order["log"] else run(order)
            except (OSError, ValueError) as error:
                tell_output(f"The command could not start: {error}".encode())
                code = 126
            tell(exit=code)


def next_line() -> bytes:
    """With a buffer of our own, since `select` does not see into Python's."""
    while b"\n" not in unread and (data := os.read(0, PIECE)):
        unread.extend(data)
    line, _, unread[:] = unread.partition(b"\n")
    return bytes(line)


def run(order: dict[str, Any]) -> int:
    process = start(order, subprocess.PIPE)
    assert process.stdout
    with process.stdout as output:
        open_ends = [sys.stdin, output]
        while process.poll() is None:
            ready = select.select(open_ends, [], [], 0.02)[0]
            if unread or sys.stdin in ready:
                break
            if ready and not tell_output(os.read(output.fileno(), PIECE)):
                open_ends.remove(output)
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        # No more than a pipe holds: a daemon may have left the group, and write on.
        for _ in range(16):
            if not (select.select([output], [], [], 0)[0] and tell_output(os.read(output.fileno(), PIECE))):
                break
    return exit_code(process.wait())


def keep(order: dict[str, Any]) -> int | None:
    """Start a server, and tell what it prints at first. None while it runs."""
    with Path(os.environ["TMPDIR"], order["log"]).open("a+b") as log:
        log.truncate(0)
        process = start(order, log.fileno())
        # Reaped as soon as it ends, so that no later command takes it for alive.
        reaper = threading.Thread(target=process.wait, daemon=True)
        reaper.start()
        tell(group=process.pid)
        reaper.join(order["wait"])
        tell_output(os.pread(log.fileno(), PIECE, 0))
    # The shell may have exited, and left the server behind it.
    return exit_code(process.returncode) if process.returncode else None


def start(order: dict[str, Any], output: int) -> "subprocess.Popen[bytes]":
    argv = order["argv"]
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as script:
        stdin.write(base64.b64decode(order["stdin"]))
        stdin.seek(0)
        if inherited := [script.fileno()] if len(argv[-1]) > LONGEST_ARGUMENT else []:
            script.write(argv[-1].encode())
            script.seek(0)
            argv = [*argv[:-1], f'eval "$(cat <&{script.fileno()})"']
        return subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=next(folder for folder in (START, *START.parents) if folder.is_dir()),
            env=os.environ | order["env"],
            pass_fds=inherited,
            start_new_session=True,
        )


def exit_code(code: int) -> int:
    return code if code >= 0 else 128 - code


def tell_output(data: bytes) -> bool:
    tell(output=base64.b64encode(data).decode())
    return bool(data)


def tell(**news: object) -> None:
    print(json.dumps(news), flush=True)


if __name__ == "__main__":
    main()
