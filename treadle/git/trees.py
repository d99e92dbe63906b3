"""Reading and making the trees in a run's store."""

import io
import math
import os
import re
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from treadle.git.command import git, line, records
from treadle.protocol.events import DiffStat
from treadle.protocol.text import one_line, plain
from treadle.storage.folder import RunFolder

FILE, EXECUTABLE, SYMLINK, GITLINK, TREE = "100644", "100755", "120000", "160000", "040000"
Identity = tuple[Path, int]
OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

_REMEMBERED = 4_000
_MOST_PATHS_AS_ARGUMENTS = 100
_BATCH_BYTES = 16 << 20
# A commit's id fixes its tree, so all runs can share this.
_tree_of: dict[str, str] = {}


class Entry(NamedTuple):
    mode: str
    oid: str


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class Trees:
    """Wherever a tree is asked for, a commit will do. Paths are as `os.fsdecode` gives them."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    @property
    def identity(self) -> Identity:
        """A key for what a process remembers: once a run's folder is deleted, a new run may have it."""
        return self.folder.store, (self.folder.store / "HEAD").stat().st_ctime_ns

    async def git(
        self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] = {}, check: bool = True
    ) -> CompletedProcess[bytes]:
        environment = {"GIT_DIR": str(self.folder.store), "GIT_LITERAL_PATHSPECS": "1", **env}
        return await git(*args, env=environment, stdin=stdin, check=check)

    async def tree_of(self, commit: str) -> str:
        if tree := _tree_of.get(commit):
            return tree
        tree = line(await self.git("rev-parse", "--verify", f"{commit}^{{tree}}"))
        self._remember(commit, tree)
        return tree

    async def entries(self, tree: str) -> dict[str, Entry]:
        return entries_in(await self.git("ls-tree", "-r", "-z", tree))

    async def entries_at(self, tree: str, paths: Collection[str]) -> dict[str, Entry]:
        """Those of `paths` that are files, links or submodules in `tree`."""
        if not paths:
            return {}
        only = paths if len(paths) <= _MOST_PATHS_AS_ARGUMENTS else ()
        found = entries_in(await self.git("ls-tree", "-r", "-z", tree, "--", *only))
        return {path: found[path] for path in paths if path in found}

    async def read(self, tree: str, path: str) -> bytes | None:
        found = await self.git("cat-file", "blob", f"{tree}:{path}", check=False)
        return None if found.returncode else found.stdout

    async def content(self, entry: Entry | None) -> bytes:
        """Empty for no file, and for a submodule."""
        return (await self.git("cat-file", "blob", entry.oid, check=False)).stdout if entry else b""

    async def write_blob(self, content: bytes) -> str:
        return line(await self.git("hash-object", "-w", "--stdin", stdin=content))

    async def sizes(self, objects: Iterable[str]) -> dict[str, int]:
        """Of those of `objects` that are blobs."""
        if not (asked := "".join(f"{oid}\n" for oid in objects)):
            return {}
        rows = map(
            str.split, line(await self.git("cat-file", "--batch-check", stdin=asked.encode())).split("\n")
        )
        return {row[0]: int(row[2]) for row in rows if row[1] == "blob"}

    async def blobs(
        self, objects: Iterable[str], largest: float = math.inf
    ) -> AsyncIterator[tuple[str, bytes]]:
        """Each blob among `objects` with its content, a few megabytes at a time."""
        left = [(oid, size) for oid, size in (await self.sizes(objects)).items() if size <= largest]
        while left:
            batch, total = [], 0
            while left and total < _BATCH_BYTES:
                batch.append(left.pop())
                total += batch[-1][1]
            asked = "".join(f"{oid}\n" for oid, _ in batch).encode()
            said = io.BytesIO((await self.git("cat-file", "--batch", stdin=asked)).stdout)
            for oid, size in batch:
                said.readline()
                yield oid, said.read(size)
                said.readline()

    async def changes(self, old: str, new: str) -> list[Change]:
        if _tree_of.get(old, old) == _tree_of.get(new, new):
            return []
        fields = records(await self.git("diff-tree", "-r", "-z", "--no-renames", old, new))
        changes = []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_oid, new_oid, _ = header[1:].split()
            changes.append(Change(path, entry_of(old_mode, old_oid), entry_of(new_mode, new_oid)))
        return changes

    async def edit(self, tree: str, edits: Mapping[str, Entry | bytes | None]) -> str:
        """`tree` with these paths set, or removed by None. New content keeps the file's mode."""
        tree = await self.tree_of(tree)
        if not edits:
            return tree
        existing = await self.entries_at(
            tree, [path for path, new in edits.items() if isinstance(new, bytes)]
        )
        # fast-import edits just the folders concerned, where an index would list the whole tree.
        script = [
            b"commit refs/draft\ncommitter treadle <> 0 +0000\ndata 0\n",
            b'M 040000 %s ""\n' % tree.encode(),
        ]
        script += [b"D %s\n" % _quoted(path) for path, new in edits.items() if new is None]
        for path, new in edits.items():
            if isinstance(new, bytes):
                mode = EXECUTABLE if path in existing and existing[path].mode == EXECUTABLE else FILE
                script.append(
                    b"M %s inline %s\ndata %d\n%s\n" % (mode.encode(), _quoted(path), len(new), new)
                )
            elif new:
                script.append(b"M %s %s %s\n" % (new.mode.encode(), new.oid.encode(), _quoted(path)))
        script.append(b'ls ""\n\nreset refs/draft\n')
        listed = await self.git("fast-import", "--quiet", stdin=b"".join(script))
        return line(listed).split()[2]

    async def empty_tree(self) -> str:
        return line(await self.git("mktree"))

    async def diff_stat(self, old: str, new: str) -> DiffStat:
        if _tree_of.get(old, old) == _tree_of.get(new, new):
            return DiffStat()
        listed = await self.git("diff-tree", "-r", "-z", "--no-renames", "--numstat", old, new)
        rows = [record.split("\t", 2) for record in records(listed)]
        return DiffStat(
            files=len(rows),
            insertions=sum(int(row[0]) for row in rows if row[0] != "-"),
            deletions=sum(int(row[1]) for row in rows if row[1] != "-"),
            paths=tuple(one_line(row[2]) for row in rows[:20]),
        )

    async def diff(self, old: str, new: str, limit: int) -> str:
        """A patch to read, cut short at `limit` characters."""
        # Through a file, so that a patch of any size takes no memory.
        with tempfile.NamedTemporaryFile(
            "r", encoding="utf-8", errors="replace", dir=self.folder.store
        ) as file:
            await self.git("diff-tree", "-r", "-p", "-M", f"--output={file.name}", old, new)
            patch = file.read(limit + 1)
        notice = "\n[The diff is cut short here.]"
        return plain(
            patch if len(patch) <= limit else (patch[: max(limit - len(notice), 0)] + notice)[:limit]
        )

    @staticmethod
    def _remember(commit: str, tree: str) -> None:
        if len(_tree_of) >= _REMEMBERED:
            _tree_of.clear()
        if OBJECT_ID.fullmatch(commit):
            _tree_of[commit] = _tree_of[tree] = tree


def entry_of(mode: str, oid: str) -> Entry | None:
    return Entry(mode, oid) if int(mode) else None


def entries_in(result: CompletedProcess[bytes]) -> dict[str, Entry]:
    rows = (record.partition("\t") for record in records(result))
    return {path: Entry(header[:6], header.rpartition(" ")[2]) for header, _, path in rows}


def _quoted(path: str) -> bytes:
    return b'"%s"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
