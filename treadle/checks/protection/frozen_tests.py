"""The frozen version of each test file, and the ways in which a run comes to freeze another."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.pins import Pin, Request, load_record, save_record


async def frozen_versions(folder: RunFolder, paths: Collection[str]) -> dict[str, Entry | None]:
    """The base commit's, unless the run has frozen another. None is no file."""
    store, pins = Store(folder), load_record(folder).pins
    at_base = await store.entries_at(frozen_run(folder).base_commit, paths)
    return {
        path: await _pinned(store, pins[path], at_base.get(path)) if path in pins else at_base.get(path)
        for path in paths
    }


async def freeze_tests(
    folder: RunFolder, versions: Mapping[str, Entry | None], *, approved: bool = False
) -> None:
    """From now on these are protected like tests of the base commit. An approval settles their requests."""
    at_base = await Store(folder).entries_at(frozen_run(folder).base_commit, versions)
    pins = {
        path: Pin(
            mode=entry.mode if entry else "",
            blob=entry.oid if entry else "",
            over=at_base[path].oid if path in at_base else "",
            approved=approved,
        )
        for path, entry in versions.items()
    }
    record = load_record(folder)
    requests = {path: asked for path, asked in record.requests.items() if not (approved and path in pins)}
    save_record(folder, record.but(pins=record.pins | pins, requests=requests))


def file_for_review(
    folder: RunFolder, path: str, why: str, task_id: str | None, *, by_agent: bool = False, given_up: str = ""
) -> None:
    """While the branch has `path` other than frozen, the run ends as `needs_review`, not `accepted`."""
    record, request = (
        load_record(folder),
        Request(why=why, task_id=task_id, by_agent=by_agent, given_up=given_up),
    )
    others = [r for r in record.requests.get(path, ()) if (r.task_id, r.by_agent) != (task_id, by_agent)]
    save_record(folder, record.but(requests=record.requests | {path: (*others, request)}))


async def _pinned(store: Store, pin: Pin, at_base: Entry | None) -> Entry | None:
    """Where the base has moved, the same change is carried over to it. If that fails, the pin lapses."""
    if pin.over == (at_base.oid if at_base else ""):
        return Entry(pin.mode, pin.blob) if pin.blob else None
    if not (at_base and pin.over and pin.blob):
        return at_base
    return await merged(store, pin.blob, pin.over, at_base) or at_base


async def merged(store: Store, ours: str, base: str, theirs: Entry) -> Entry | None:
    """The blob `ours`, with what `theirs` changed of the blob `base`. None where they conflict."""
    with tempfile.TemporaryDirectory(dir=store.folder.store) as place:
        files = [Path(place, name) for name in ("ours", "base", "theirs")]
        for file, blob in zip(files, (ours, base, theirs.oid), strict=True):
            file.write_bytes(await store.content(theirs._replace(oid=blob)))
        result = await store.git("merge-file", "-p", *files, check=False)
    if result.returncode:
        return None
    return Entry(theirs.mode, await store.write_blob(result.stdout))
