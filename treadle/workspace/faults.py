"""Named points at which a test can crash the worker.

`TREADLE_FAULT=tool:done@2` sends the process SIGKILL the second time it reaches `tool:done`.
`TREADLE_FAULT_LOG=FILE` lists the points as they are reached.
"""

import os
import signal
from collections import Counter
from pathlib import Path

_reached: Counter[str] = Counter()


def fault_point(name: str) -> None:
    if log := os.environ.get("TREADLE_FAULT_LOG"):
        with Path(log).open("a") as file:
            print(name, file=file)
    wanted, _, nth = os.environ.get("TREADLE_FAULT", "").partition("@")
    if name == wanted:
        _reached[name] += 1
        if _reached[name] == int(nth or 1):
            os.kill(os.getpid(), signal.SIGKILL)
