"""Delivering the branch and, for a run that hosts share, the lease that goes with it.

The lease is a commit under `refs/treadle/ID/` that holds all another host needs to go on. Every push moves
it by compare-and-swap, so a host that was taken for lost can deliver nothing.
"""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from weakref import WeakValueDictionary

from treadle.git.store import Fenced, Store
from treadle.git.trees import FILE, Entry
from treadle.protocol.standing import Standing
from treadle.protocol.state import RunState
from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import FrozenRun, frozen_run
from treadle.storage.handoffs import Handoffs, SharedHandoffs
from treadle.storage.pins import TestRecord, load_record
from treadle.storage.stop_marker import unless_stopped

_pushing: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class Handover(Value):
    frozen: FrozenRun
    state: RunState
    handoffs: SharedHandoffs
    tests: TestRecord


class _Held(Value):
    lease: str


async def deliver(folder: RunFolder, state: RunState, also: Mapping[str, str] = {}) -> None:
    """Push the head as the branch, and `also` under `refs/treadle/ID/`. A stop cuts it short."""
    await unless_stopped(folder, deliver_at_the_halt(folder, state, also))


async def deliver_at_the_halt(folder: RunFolder, state: RunState, also: Mapping[str, str]) -> None:
    if state.published:
        await _renew(folder, state, _files(folder, state), state.standing.for_the_branch)
    if also or not state.published:
        await Store(folder).push(state.standing.for_the_branch, also=also)


async def take_lease(folder: RunFolder, state: RunState) -> None:
    """Fence out whichever host held the run before."""
    store = Store(folder)
    last = await store.fetch_published()
    lease = await store.publish(_files(folder, state), expect=last.lease if last else None, head=None)
    save(folder.lease, _Held(lease=lease))


async def share_steering(folder: RunFolder, state: RunState) -> None:
    """It cannot wait for the next landing, which a lost host would never make."""
    if state.published and folder.lease.exists():
        await unless_stopped(folder, _renew(folder, state, _steering(folder), head=None))


async def fetch_handover(folder: RunFolder) -> Handover | None:
    if (last := await Store(folder).fetch_published()) is None:
        return None
    steering = SharedHandoffs.model_validate_json(last.files["steering.json"]).steering
    return Handover(
        frozen=FrozenRun.model_validate_json(last.files["prd.json"]),
        state=RunState.model_validate_json(last.files["checkpoint.json"]),
        handoffs=SharedHandoffs.model_validate_json(last.files["notebook.json"]).but(steering=steering),
        tests=TestRecord.model_validate_json(last.files.get("tests.json", b"{}")),
    )


async def _renew(
    folder: RunFolder, state: RunState, files: Mapping[str, bytes | Entry], head: str | None
) -> None:
    store = Store(folder)
    async with _pushing.setdefault(folder.path, asyncio.Lock()):
        held = load(folder.lease, _Held)
        try:
            lease = await store.publish(files, expect=held.lease if held else None, head=head)
        except Fenced:
            # A crash may have come between our own last push and the note of it.
            last = await store.fetch_published()
            if last is None or RunState.model_validate_json(last.files["checkpoint.json"]).host != state.host:
                raise
            lease = await store.publish(files, expect=last.lease, head=head)
        save(folder.lease, _Held(lease=lease))


def _files(folder: RunFolder, state: RunState) -> dict[str, bytes | Entry]:
    handoffs, record = Handoffs(folder).shared(state.standing), load_record(folder)
    return {
        "prd.json": frozen_run(folder).model_dump_json().encode(),
        "checkpoint.json": state.model_dump_json().encode(),
        "notebook.json": handoffs.model_dump_json(exclude={"steering"}).encode(),
        "tests.json": record.model_dump_json().encode(),
        # A frozen version need not be in any commit of the branch.
        **{f"pins/{pin.blob}": Entry(FILE, pin.blob) for pin in record.pins.values() if pin.blob},
        **_steering(folder),
    }


def _steering(folder: RunFolder) -> dict[str, bytes]:
    return {
        "steering.json": Handoffs(folder).shared(Standing()).model_dump_json(include={"steering"}).encode()
    }
