"""The quick half of a kill: the stop marker ends this home's processes before Temporal is even imported."""

import getpass
import socket
from collections.abc import Sequence
from contextlib import suppress

from treadle.host.locks import is_held
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.status import EVALUATION
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.evaluations import EvaluationFolder
from treadle.storage.folder import RunFolder
from treadle.storage.secrets import safe_line
from treadle.storage.stop_marker import request_stop


def stop_here(folder: RunFolder, reason: str, actor: str, labels: Sequence[str] = ()) -> bool:
    """Whether the run is open in this home, and has all of `labels`."""
    state = load_checkpoint(folder)
    if state is None or (state.halt and not state.is_writing_ready) or not set(labels) <= set(state.labels):
        return False
    request_stop(folder, _killed(reason, actor))
    return True


def stop_all_here(labels: Sequence[str], reason: str, actor: str) -> list[str]:
    """The ids of the runs that were stopped."""
    return [folder.run_id for folder in RunFolder.all() if stop_here(folder, reason, actor, labels)]


def stop_evaluations_here(labels: Sequence[str], reason: str, actor: str) -> int:
    """How many were stopped. One that is mining or scoring has no run to kill."""
    going = [
        one for one in EvaluationFolder.all() if is_held(one.lock) and set(labels) <= {EVALUATION, one.label}
    ]
    for one in going:
        request_stop(one.as_a_run, _killed(reason, actor))
    return len(going)


def _killed(reason: str, actor: str) -> Halt:
    return Halt(reason=Reason.KILLED, detail=safe_line(reason, 500) or f"Killed by {actor}.", actor=actor)


def local_actor() -> str:
    """Who is acting, for the audit trail."""
    with suppress(KeyError, OSError):
        return f"{getpass.getuser()}@{socket.gethostname()}"
    return socket.gethostname()
