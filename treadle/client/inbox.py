"""Which runs need a person. One that is dismissed comes back when it next stops."""

from pathlib import Path

from treadle.protocol.halts import Reason
from treadle.protocol.status import EVALUATION, Status
from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder, home

# A kill is a person's own doing.
_NEED_NOBODY = (Reason.ACCEPTED, Reason.ALREADY_PASSING, Reason.KILLED)


class _Dismissal(Value):
    stop: str = ""


def needs_a_person(status: Status) -> bool:
    if status.state in ("halted", "paused"):
        return can_be_dismissed(status) and not is_dismissed(status)
    return bool(status.approvals) or status.state == "orphaned"


def can_be_dismissed(status: Status) -> bool:
    """Only a run that is at rest: the clock of any other goes on."""
    needs_nobody = status.reason in _NEED_NOBODY or EVALUATION in status.labels
    return status.state == "paused" or (status.state == "halted" and not needs_nobody)


def is_dismissed(status: Status) -> bool:
    return load(_file(status.loop_id), _Dismissal) == _Dismissal(stop=stop_of(status))


def stop_of(status: Status) -> str:
    """Tells this halt or pause from the run's others."""
    return f"{status.reason or status.state}/{status.iter}/{status.elapsed_s}"


def dismiss(run_id: str, stop: str) -> None:
    """`stop` is the one that the person saw."""
    save(_file(run_id), _Dismissal(stop=stop))


def restore(run_id: str) -> None:
    _file(run_id).unlink(missing_ok=True)


def _file(run_id: str) -> Path:
    """Not in the run's folder, which may be on another machine."""
    return home() / "dismissed" / f"{RunFolder.of(run_id).run_id}.json"
