"""Turns a command and its box into the process to start, at the level of sandbox that there is."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.environment import environment
from treadle.process.sandbox.hints import environment_hints
from treadle.process.sandbox.levels import level_of
from treadle.process.sandbox.reaped import reaped
from treadle.process.sandbox.resources import Resources
from treadle.process.sandbox.temporary import short_name
from treadle.process.supervise import Launch
from treadle.process.watchdog import script_command

_LONGEST_ARGUMENT = 30_000  # characters; Linux allows 128 KiB


@contextlib.asynccontextmanager
async def launch(box: Box, argv: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Launch]:
    level = await level_of(box.settings)
    for folder in (box.scratch, box.home):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with Resources() as resources:
        if len(argv[-1]) > _LONGEST_ARGUMENT and (Path(argv[0]).name, *argv[-2:-1]) == ("bash", "-c"):
            argv = [*argv[:-1], f'eval "$(cat <&{resources.file_holding(argv[-1])})"']
        if level:
            yield await level.launch(box, argv, env, resources)
        else:
            variables = {
                **environment(box, None, sandboxed=False),
                "TMPDIR": str(short_name(box.scratch)),
                **env,
            }
            hints = partial(environment_hints, box, variables)
            yield reaped(script_command("reaper"), argv, variables, box.start, resources, hints)
