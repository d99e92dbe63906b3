"""Dropping from a halted run's store what only the snapshots of its finished iterations held."""

import re
from collections.abc import Iterable
from pathlib import Path

from treadle.git.command import line
from treadle.git.lfs import Lfs
from treadle.git.trees import Trees
from treadle.storage.deep_folders import discard

_OBJECT_ID = re.compile(rb"(?<![0-9a-f])(?:[0-9a-f]{64}|[0-9a-f]{40})(?![0-9a-f])")


async def prune(store: Trees, halted_at_ns: int) -> None:
    """Files written since the halt stay, so a resume meanwhile loses nothing: git touches what it reuses."""
    objects = store.folder.store / "objects"

    def drop(paths: Iterable[Path]) -> None:
        for path in paths:
            if path.stat().st_mtime_ns < halted_at_ns:
                discard(path)

    wanted = "".join(f"{name}\n" for name in await _named(store)).encode()
    listed = (await store.git("rev-list", "--objects", "--all", "--stdin", stdin=wanted)).stdout
    live = {row.partition(b" ")[0].decode() for row in listed.split(b"\n") if row}
    # These need no room, which a full disk would not have for a new pack.
    drop([*objects.glob("tmp_*"), *objects.glob("pack/tmp_*")])
    drop([path for path in objects.glob("??/*") if path.parent.name + path.name not in live])
    if contents := (lfs := Lfs(store)).files():
        named = {*(await lfs.named_by(live)).values()}
        drop([file for file in contents if file.name not in named])

    present = await store.git("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
    if live.issuperset(line(present).split()):
        return
    packs, loose = list(objects.glob("pack/*.pack")), list(objects.glob("??/*"))
    unfinished = set(objects.glob("pack/tmp_*"))
    try:
        options = ("-q", "--delta-base-offset", objects / "pack/pack")
        new = line(await store.git("pack-objects", *options, stdin=listed)).split()
    finally:
        for path in set(objects.glob("pack/tmp_*")) - unfinished:
            discard(path)
    drop(loose)
    for pack in packs:
        if pack.stem.removeprefix("pack-") not in new and pack.stat().st_mtime_ns < halted_at_ns:
            # The index first: git passes over a pack that has none.
            for path in (pack.with_suffix(".idx"), *objects.glob(f"pack/{pack.stem}.*")):
                discard(path)


async def _named(store: Trees) -> list[str]:
    """Whatever the run's state names, and the commits that its record names. Refs are kept besides.

    Ids are found by their form, so that a field added to one of these files cannot be overlooked.
    """
    folder = store.folder
    state = _ids_in(
        [*folder.path.glob("*.json"), *folder.store.glob("*.json"), *folder.store.glob("shallow")]
    )
    record = _ids_in([*folder.path.glob("*.jsonl"), *folder.path.glob("iterations/**/journal.jsonl")])
    asked = "".join(f"{name}\n" for name in state | record).encode()
    found = await store.git("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=asked)
    kinds = (row.split() for row in line(found).splitlines())
    return [name for name, kind in kinds if kind == "commit" or (kind in ("tree", "blob") and name in state)]


def _ids_in(files: Iterable[Path]) -> set[str]:
    found: set[bytes] = set()
    for path in files:
        with path.open("rb") as file:
            for row in file:
                found.update(_OBJECT_ID.findall(row))
    return {name.decode() for name in found}
