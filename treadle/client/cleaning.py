"""Freeing the disk space that runs no longer need. It writes nothing first, so it works on a full disk."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from treadle.errors import TreadleError
from treadle.git.pruning import prune
from treadle.git.trees import Trees
from treadle.host.ownership import has_owner, host_queue, is_local
from treadle.protocol.state import RunState
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.checkpoint import load_checkpoint, open_iterations
from treadle.storage.deep_folders import names_in, remove, size_of
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import stop_requested

Part = Literal["copies", "tmp", "snapshots", "repositories"]
Stage = Literal["closed", "moved", "uncommitted", "at work"]


class Cleaned(Value):
    run_id: str
    stage: Stage | None = None
    """None if its checkpoint cannot be read."""
    freed: dict[Part, int] = {}
    kept: dict[Part, int] = {}
    failures: tuple[str, ...] = ()


async def clean(only: RunFolder | None = None) -> list[Cleaned]:
    """The server is asked last, and only about the runs whose folders do not tell enough."""
    done = {folder: await _clean_copies(folder) for folder in ([only] if only else RunFolder.all())}
    for folder, stage in (await _ask_the_server([f for f, one in done.items() if one.kept])).items():
        if stage != done[folder].stage:
            done[folder] = await _free_copies(folder, done[folder].but(stage=stage))
    for folder, cleaned in done.items():
        if cleaned.stage == "closed" and (folder.store / "created.json").exists():
            done[folder] = await free(cleaned, "snapshots", folder.store, partial(_prune, folder))
    return list(done.values())


async def _clean_copies(folder: RunFolder) -> Cleaned:
    cleaned = Cleaned(run_id=folder.run_id)
    try:
        state = load_checkpoint(folder)
    except (TreadleError, ValueError, OSError) as error:
        return cleaned.but(failures=(f"read its checkpoint: {one_line(str(error), 200)}",))
    return await _free_copies(folder, cleaned.but(stage=_stage_of(folder, state))) if state else cleaned


def _stage_of(folder: RunFolder, state: RunState) -> Stage:
    if state.halt and not open_iterations(folder, state):
        return "closed"
    return "at work" if has_owner(state.host.queue) and not stop_requested(folder) else "uncommitted"


async def _ask_the_server(folders: list[RunFolder]) -> dict[RunFolder, Stage]:
    """A standing worker outlives its runs, and may have passed one to another host."""
    states = {folder: state for folder in folders if (state := load_checkpoint(folder))}
    shared = {f: state for f, state in states.items() if state.published or state.host.queue == host_queue()}
    stages: dict[RunFolder, Stage] = {}
    if shared:
        from treadle.client.control import opened

        with suppress(TreadleError, OSError):
            async with opened() as control:
                for folder in shared:
                    if (status := await control.status(folder.run_id)).state == "halted":
                        elsewhere = status.queue and not is_local(status.queue)
                        stages[folder] = "moved" if elsewhere else "uncommitted"
    return stages


async def _free_copies(folder: RunFolder, cleaned: Cleaned) -> Cleaned:
    """A lane's files are work that no commit holds until the run is closed."""
    copies = [folder.copies / name for name in names_in(folder.copies)]
    lanes = [copy for copy in copies if copy.name.startswith("lane-")]
    scratch = [copy / "tmp" for copy in copies]
    if cleaned.stage == "at work":
        in_tmp = sum(map(size_of, scratch))
        return cleaned.but(kept={"copies": size_of(folder.copies) - in_tmp, "tmp": in_tmp} if copies else {})
    for path in scratch:
        cleaned = await free(cleaned, "tmp", path, partial(asyncio.to_thread, remove, path))
    keeps_lanes = cleaned.stage == "uncommitted" and bool(lanes)
    for path in set(copies) - {*lanes, folder.setups} if keeps_lanes else [folder.copies]:
        cleaned = await free(cleaned, "copies", path, partial(asyncio.to_thread, _remove_copies, path))
    return cleaned.but(kept={"copies": size_of(folder.copies)} if keeps_lanes else {})


def _remove_copies(path: Path) -> None:
    # The indexes first, so that a copy which is half removed is not taken for a whole one.
    for copy in [path / name for name in names_in(path)] if path.name == "copies" else [path]:
        remove(copy / "git" / "index")
    remove(path)


async def _prune(folder: RunFolder) -> None:
    halted_at = folder.checkpoint.stat().st_mtime_ns
    if (state := load_checkpoint(folder)) and _stage_of(folder, state) == "closed":
        await prune(Trees(folder), halted_at)


async def free(cleaned: Cleaned, part: Part, path: Path, act: Callable[[], Awaitable[None]]) -> Cleaned:
    before = size_of(path)
    try:
        await act()
    except (TreadleError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else None
        failure = f"clean {path}: {one_line(cause or str(error), 200)}"
        cleaned = cleaned.but(failures=(*cleaned.failures, failure))
    size = cleaned.freed.get(part, 0) + max(before - size_of(path), 0)
    return cleaned.but(freed={**cleaned.freed, part: size}) if size else cleaned
