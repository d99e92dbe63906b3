"""`LOOP_KILL`: in a repository's root it kills that repository's runs, and in treadle's home all runs."""

from contextlib import suppress
from pathlib import Path

from treadle.core.halts import Halt, Reason
from treadle.core.text import one_line
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run
from treadle.workspace.secrets import redact
from treadle.workspace.stop import request_stop

NAME = "LOOP_KILL"


def obey_kill_files(folder: RunFolder) -> None:
    origin = frozen_run(folder).origin
    home = folder.path.parent.parent
    for place in [home, Path(origin.location)] if origin.local else [home]:
        with suppress(PermissionError):
            if (path := place / NAME).exists():
                detail = _reason_in(path) or f"Killed by {path}."
                request_stop(folder, Halt(reason=Reason.KILLED, detail=detail, actor=str(path)))


def _reason_in(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return one_line(redact(file.read(4_000)), 500)
    return ""
