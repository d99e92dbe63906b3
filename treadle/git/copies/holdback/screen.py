"""Holding files back by their names and sizes, before git reads them into the store."""

import asyncio
import posixpath
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from treadle.git.command import records
from treadle.git.conversions import LFS, Conversions
from treadle.git.copies import cleanup
from treadle.git.copies.holdback.floods import floods
from treadle.git.trees import GITLINK, Entry, Trees
from treadle.prd.schema import Prd
from treadle.prd.spellings import size_in_words
from treadle.protocol.drops import Drop
from treadle.protocol.text import counted
from treadle.storage.frozen import frozen_run

_IN_A_SUBMODULE = (
    "it is a submodule, whose files belong to another repository; "
    "make the change outside it, or say in the handoff what it needs"
)


class Row(NamedTuple):
    """What `git status` says of a path. In both of its columns `.` is no change."""

    path: str
    staged: str = "."
    edited: str = "?"
    committed: Entry | None = None
    indexed: Entry | None = None
    mode: str = ""
    """That of the file."""


class Screen:
    """For one snapshot of a copy that was laid out from `start`. `made` are the tracked files of setup's."""

    def __init__(self, store: Trees, root: Path, start: str, links: Collection[str], made: Collection[str]):
        self._store, self._root, self._start = store, root, start
        self._links, self._made = links, made
        self._run = frozen_run(store.folder)
        self._released = GitIgnoreSpec.from_lines(self._run.prd.always_deliver)
        self.held: dict[str, Drop] = {}
        """By path. All the files of a folder that is held share one."""

    def is_work(self, path: str) -> bool:
        return path not in self._made and not (self._links and cleanup.is_within(path, self._links))

    async def sift(
        self, rows: list[Row], filters_of: Callable[[list[str]], Awaitable[list[str]]]
    ) -> list[Row]:
        """Those of `rows` that may be staged."""
        self.held = self._in_submodules(rows)
        self.held |= await self._flooding(rows)
        large = await asyncio.to_thread(self._large, rows)
        if large and await Conversions(self._store).uses_lfs(self._run.base_commit):
            filters = dict(zip(large, await filters_of([*large]), strict=True))
            large = {path: size for path, size in large.items() if filters[path] != LFS}
        self.held |= await self._oversize(large, rows) if large else {}
        return [row for row in rows if row.path not in self.held]

    def _in_submodules(self, rows: list[Row]) -> dict[str, Drop]:
        edited = [row.path for row in rows if row.edited != "."] if self._links else []
        return {
            path: Drop(path=link, why=_IN_A_SUBMODULE)
            for path in edited
            for link in (path, *cleanup.parents(path))
            if link in self._links
        }

    async def _flooding(self, rows: list[Row]) -> dict[str, Drop]:
        most = self._run.prd.max_new_files
        if len(rows) <= most:
            return {}
        # Files and folders alike. Work that was handed back to be merged has been counted before.
        old = {*records(await self._store.git("ls-tree", "-r", "-t", "-z", "--name-only", self._start))}
        found = await asyncio.to_thread(lambda: floods({*self._new(rows)} - old, most, old))
        held: dict[str, Drop] = {}
        for name, paths in found.items():
            why = (
                f"{counted(len(paths), 'new file')}, and `max_new_files` allows {most:,} an iteration; "
                "if they are generated, delete them or put them in .gitignore; a person can release "
                "them with `always_deliver`"
            )
            held |= dict.fromkeys(paths, Drop(path=name, why=why))
        return held

    def _new(self, rows: list[Row]) -> list[str]:
        """A file that was moved is not new: its loss from the old place would be delivered all the same."""
        gone = [row.path for row in rows if _is_deleted(row)]
        new = [row.path for row in rows if not row.committed and row.edited != "D" and self.is_work(row.path)]
        for name_of in (posixpath.basename, _stem) if gone else ():
            new, gone = _unmatched(new, gone, name_of), _unmatched(gone, new, name_of)
        return [path for path in new if not self._released.match_file(path)]

    def _large(self, rows: list[Row]) -> dict[str, int]:
        paths = [row.path for row in rows if row.edited not in ".D" and row.path not in self.held]
        sizes = {path: cleanup.size_of(self._root, path) for path in paths}
        return {
            path: size
            for path, size in sizes.items()
            if size > self._run.prd.max_file_size and not self._released.match_file(path)
        }

    async def _oversize(self, large: dict[str, int], rows: list[Row]) -> dict[str, Drop]:
        """A file that was committed as a large one may be changed, or moved."""
        most = self._run.prd.max_file_size
        old = {
            row.path: row.committed.oid
            for row in rows
            if row.committed and row.committed.mode != GITLINK and (row.path in large or _is_deleted(row))
        }
        sizes = await self._store.sizes(old.values())
        moved = {sizes[oid] for path, oid in old.items() if path not in large}
        why = too_large(self._run.prd)
        return {
            path: Drop(path=path, why=why)
            for path, size in large.items()
            if size not in moved and sizes.get(old.get(path, ""), 0) <= most
        }


def too_large(prd: Prd) -> str:
    """With no size of its own, so that an agent hears once of a file that keeps growing."""
    return (
        f"it is larger than `max_file_size`, {size_in_words(prd.max_file_size)}; make it smaller, delete it "
        "or put it in .gitignore; a person can release it with `always_deliver`"
    )


def _unmatched(paths: list[str], others: list[str], name_of: Callable[[str], str]) -> list[str]:
    """`paths`, less one of the same name for each of `others`."""
    names, left = Counter(map(name_of, others)), []
    for path in paths:
        names[name := name_of(path)] -= 1
        if names[name] < 0:
            left.append(path)
    return left


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _is_deleted(row: Row) -> bool:
    return bool(row.committed) and "D" in (row.staged, row.edited)
