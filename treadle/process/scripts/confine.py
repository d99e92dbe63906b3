# ruff: noqa: PTH112, PTH123
"""`confine PLAN LIFELINE COMMAND...` is the reaper, for a command that Landlock or Seatbelt confines.

PLAN is a descriptor, of what `sandbox/native.py` has decided. This process stays outside, so it takes nothing
from the command's folder or variables. On Linux it also answers the command's guarded system calls.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

from . import MARKER
from .reaper import IGNORED_BY_PYTHON, Reaper, cannot_start

TYPE_CHECKING = False  # `typing` takes as long to import as all the rest
if TYPE_CHECKING:
    from typing import Any


def main(plan_file: str, lifeline: str, *argv: str) -> int:
    with open(int(plan_file), "rb") as file:
        plan = marshal.load(file)
    reaper = Reaper(int(lifeline))
    ours, theirs = _socket.socketpair()
    if plan["guard"]:
        from . import calls, guard

        calls.drop_privileges()
    if not (command := os.fork()):
        code = 126
        try:
            confine(plan)
            if plan["guard"]:
                calls.hand_over(plan["guard"]["seccomp"], plan["guard"]["filter"], theirs)
            code = become(argv, plan["env"])
        except Exception as error:
            print(f"treadle cannot confine the command: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(code)
    theirs.close()
    if plan["guard"]:
        guard.start(ours, plan["guard"])
    return reaper.see_out(command)


def confine(plan: "dict[str, Any]") -> None:
    # The package `nono_py` is a shell around this module, and takes twenty times as long to import.
    sys.path.append(plan["nono"])
    import _nono_py as nono  # type: ignore[import-not-found]

    os.setsid()  # so that it can join no process group but its own
    os.chdir(plan["start"])
    allowed = nono.CapabilitySet()
    for paths, mode in ((plan["read"], nono.AccessMode.READ), (plan["write"], nono.AccessMode.READ_WRITE)):
        for path in paths:
            try:
                (allowed.allow_path if os.path.isdir(path) else allowed.allow_file)(path, mode)
            except (OSError, ValueError):  # it has gone since, or its name is not text: it stays closed
                continue
    for rule in plan["rules"]:
        allowed.platform_rule(rule)
    if plan["offline"]:
        allowed.block_network()
    nono.apply(allowed)


def become(argv: tuple[str, ...], env: dict[str, str]) -> int:
    for number in IGNORED_BY_PYTHON:
        _signal.signal(number, _signal.SIG_DFL)
    marker = {MARKER: os.environ[MARKER]} if MARKER in os.environ else {}
    try:
        os.execvpe(argv[0], argv, env | marker)
    except OSError as error:
        return cannot_start(argv[0], error)
