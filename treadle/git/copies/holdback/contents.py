"""Holding changes back for what they hold: a secret, or text that has not been through its filter."""

import asyncio
import os
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from treadle.git.conversions import LFS, Conversions, is_attributes
from treadle.git.lfs import Lfs, object_named_by
from treadle.git.trees import EXECUTABLE, FILE, GITLINK, Change, Identity, Trees
from treadle.protocol.drops import Drop
from treadle.protocol.text import one_line, plain
from treadle.storage.files import write_through
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import known_values, lookalikes_in, redact

_SECRET = "it holds a secret of the user's; take the value out, and read it from the environment"
_LOOKALIKE = (
    "it holds what looks like a key or a password; take that out, or use a plain placeholder; "
    "a person can release it with `always_deliver`"
)
_FILTERED = (
    "git would pass it through the filter {}, which treadle cannot run; "
    "leave it, and say in the handoff what a person should put there"
)
_UNFILTERED = "it takes a file out of the filter that the repository has for it; keep that rule"
_NO_ENCODING = "it gives working-tree-encoding no value, which git refuses; name an encoding"
_NO_POINTER = "it belongs in Git LFS, but a .gitattributes that is not delivered kept it out; remove that one"
_DANGLING = "it is a Git LFS pointer to content that is not here; write the content itself"

_EMPTY = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)
_CHUNK, _OVERLAP = 4 << 20, 16 << 10
_REMEMBERED = 50_000


class Kept(NamedTuple):
    tree: str
    drops: tuple[Drop, ...] = ()
    held: Collection[str] = ()
    """File by file, where a drop may stand for a folder."""


class _Read(NamedTuple):
    """What was found in a blob, and in the LFS object that it points to."""

    secrets: frozenset[str]
    points_to: str | None


# A snapshot follows every step, and mostly has the blobs of the one before.
_read: dict[tuple[Identity, int, str], _Read] = {}


async def hold_back(
    store: Trees, commit: str, start: str, tree: str, screened: Mapping[str, Drop] = {}
) -> Kept:
    """`tree` with what no ref may hold, and the `screened` paths, as in `start`. Both build on `commit`."""
    changes = await store.changes(start, tree)
    held = dict(screened)
    if unjudged := [change for change in changes if change.path not in held]:
        judge = _Judge(store, commit, start, tree, unjudged)
        held |= {path: Drop(path=path, why=why) for path, why in (await judge.reasons()).items()}
    if edits := {change.path: change.old for change in changes if change.path in held}:
        tree = await store.edit(tree, edits)
    drops = sorted({drop.path: drop for drop in held.values()}.items())
    return Kept(tree, tuple(drop.but(path=plain(redact(path))) for path, drop in drops), held.keys())


class _Judge:
    def __init__(self, store: Trees, commit: str, start: str, tree: str, changes: list[Change]) -> None:
        self._store, self._start, self._tree, self._changes = store, start, tree, changes
        self._run, self._conversions, self._lfs = frozen_run(store.folder), Conversions(store), Lfs(store)
        # People may have added to the branch since the base.
        self._committed = tuple(dict.fromkeys([self._run.base_commit, commit]))
        self._new = {path: new for path, _, new in changes if new and new.mode != GITLINK}
        self._known = known_values()

    async def reasons(self) -> dict[str, str]:
        read = await self._read_all({entry.oid for entry in self._new.values()})
        bad_attributes = await self._bad_attributes()
        edited = not bad_attributes and any(is_attributes(change.path) for change in self._changes)
        filtered = await self._filtered(self._tree if edited else self._start, read)
        return await self._with_secrets(read) | filtered | bad_attributes

    async def _bad_attributes(self) -> dict[str, str]:
        if not (edited := [change.path for change in self._changes if is_attributes(change.path)]):
            return {}
        altered = await self._conversions.altered(self._start, self._tree)
        if any(now.encoding == "set" for _, now in altered.values()):
            return dict.fromkeys(edited, _NO_ENCODING)
        freed = [path for path, (then, now) in altered.items() if then.filter != now.filter]
        at_base = await self._conversions.of(freed, await self._conversions.attributes(self._run.base_commit))
        if any(at_base[path].filter not in (None, LFS, altered[path][1].filter) for path in freed):
            return dict.fromkeys(edited, _UNFILTERED)
        return {}

    async def _filtered(self, delivered: str, read: Mapping[str, _Read]) -> dict[str, str]:
        """A filter that the user's commits name counts, whatever the attributes now say."""
        now = await self._conversions.attributes(delivered)
        every = {now, *[await self._conversions.attributes(commit) for commit in self._committed]}
        reasons = {}
        for attributes in (one for one in every if one.filters):
            found = await self._conversions.of([change.path for change in self._changes], attributes)
            # What has been through the filter already may move, or change its mode.
            passed = {(old.oid, found[path].filter) for path, old, _ in self._changes if old}
            for path, (mode, oid) in self._new.items():
                name = found[path].filter
                if name in (None, "set") or mode not in (FILE, EXECUTABLE) or (oid, name) in passed:
                    continue
                if name != LFS or not self._conversions.settings.lfs:
                    reasons[path] = _FILTERED.format(one_line(redact(name or ""), 40))
                elif attributes == now and (target := read[oid].points_to):
                    reasons |= {} if self._lfs.file(target).exists() else {path: _DANGLING}
                elif attributes == now and oid not in _EMPTY:
                    reasons[path] = _NO_POINTER
        return reasons

    async def _with_secrets(self, read: Mapping[str, _Read]) -> dict[str, str]:
        found = {path: {*read[new.oid].secrets, *self._known_in(path)} for path, new in self._new.items()}
        if not (every := {secret for secrets in found.values() for secret in secrets}):
            return {}
        # A search of the commits does not see into LFS files.
        before = await self._read_all({old.oid for _, old, _ in self._changes if old and old.mode != GITLINK})
        every.difference_update(*(one.secrets for one in before.values()))
        new, released = await self._uncommitted(every), GitIgnoreSpec.from_lines(self._run.prd.always_deliver)
        reasons = {}
        for path, secrets in found.items():
            if not new.intersection(secrets).isdisjoint(self._known):
                reasons[path] = _SECRET
            elif not new.isdisjoint(secrets) and not released.match_file(path):
                reasons[path] = _LOOKALIKE
        return reasons

    async def _uncommitted(self, secrets: set[str]) -> set[str]:
        rows = {secret: [row.strip() for row in secret.splitlines() if row.strip()] for secret in secrets}
        if not (wanted := "".join(f"{row}\n" for each in rows.values() for row in each if "\0" not in row)):
            return secrets
        options = ("--text", "-h", "-o", "-F", "-f", "-")
        said = await self._store.git(
            "grep", *options, *self._committed, stdin=os.fsencode(wanted), check=False
        )
        present = "\n".join({*os.fsdecode(said.stdout).split("\n")})
        return {secret for secret, each in rows.items() if not all(row in present for row in each)}

    async def _read_all(self, blobs: Collection[str]) -> dict[str, _Read]:
        if len(_read) >= _REMEMBERED:
            _read.clear()
        store, known = self._store.identity, hash(self._known)
        keys = {oid: (store, known, oid) for oid in blobs}
        found = {oid: _read[key] for oid, key in keys.items() if key in _read}
        async for oid, content in self._store.blobs(keys.keys() - found.keys()):
            found[oid] = one = await asyncio.to_thread(self._read_one, content)
            # The content that a pointer lacks may come later.
            if not one.points_to or self._lfs.file(one.points_to).exists():
                _read[keys[oid]] = one
        return found

    def _read_one(self, content: bytes) -> _Read:
        target, secrets = object_named_by(content), set[str]()
        for chunk in self._chunks(content, target):
            text = chunk.decode(errors="ignore")
            secrets.update(self._known_in(text), lookalikes_in(text))
        return _Read(frozenset(secrets), target)

    def _chunks(self, content: bytes, target: str | None) -> Iterator[bytes]:
        yield from (content[at : at + _CHUNK + _OVERLAP] for at in range(0, len(content), _CHUNK))
        if target and (file := self._lfs.file(target)).exists():
            # git-lfs leaves that undone, and the snapshot that names this must outlast a power cut.
            write_through(file)
            with file.open("rb") as opened:
                for at in range(0, file.stat().st_size, _CHUNK):
                    yield os.pread(opened.fileno(), _CHUNK + _OVERLAP, at)

    def _known_in(self, text: str) -> list[str]:
        return [secret for secret in self._known if secret in text]
