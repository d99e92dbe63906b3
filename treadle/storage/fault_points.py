"""Named points, before and after every effect, at which a test can crash the worker.

`TREADLE_FAULT=tool:done@2` sends the process SIGKILL the second time it reaches `tool:done`.
`TREADLE_FAULT_LOG=FILE` lists each point when it is first reached, over any number of processes. With
`TREADLE_FAULT=new` as well, the process is killed at each point that the list does not have yet.
`TREADLE_FAULT=new:watch-` does so only for the points whose names start that way.
"""

import os
import signal
from collections import Counter
from pathlib import Path

_reached: Counter[str] = Counter()


def fault_point(name: str) -> None:
    wanted, _, nth = os.environ.get("TREADLE_FAULT", "").partition("@")
    _reached[name] += 1
    is_new = (log := os.environ.get("TREADLE_FAULT_LOG")) and _note(Path(log), name)
    kind, _, start = wanted.partition(":")
    if (kind == "new" and is_new and name.startswith(start)) or (
        wanted == name and _reached[name] == int(nth or 1)
    ):
        os.kill(os.getpid(), signal.SIGKILL)


def _note(log: Path, name: str) -> bool:
    with log.open("a+") as file:
        file.seek(0)
        if name in file.read().split():
            return False
        print(name, file=file)
    return True
