"""Starts a command under the reaper, which does without bubblewrap's namespace of processes."""

import secrets
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from treadle.process.sandbox.resources import Resources
from treadle.process.scripts import MARKER
from treadle.process.supervise import Launch

ADOPTS_ORPHANS = sys.platform == "linux"


def reaped(
    reaper: Sequence[str],
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    resources: Resources,
    hints: Callable[[str], Iterable[str]],
) -> Launch:
    lifeline, our_end = resources.pipe()
    return Launch(
        [*reaper, str(resources.inherit(lifeline.fileno())), *argv],
        env if ADOPTS_ORPHANS else {**env, MARKER: secrets.token_hex(8)},
        cwd,
        end=lambda pid: our_end.close(),
        descriptors=resources.inherited,
        reaper=True,
        hints=hints,
    )
