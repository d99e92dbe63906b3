"""The contents of Git LFS files, on their way between the origin and the store."""

import asyncio
import re
import shutil
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path
from subprocess import CompletedProcess

from treadle.git.command import complaint, line, showable
from treadle.git.remote import DeliveryFailed, Remote
from treadle.git.trees import GITLINK, Identity, Trees
from treadle.git.user_settings import ask, common_folder
from treadle.protocol.events import Notice
from treadle.storage.event_log import emit
from treadle.storage.files import write_through
from treadle.storage.folder import ref_of
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import safe_line

_LARGEST_POINTER = 1024
_POINTER = re.compile(rb"\s*version https?://\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")
_MOST_ARGUMENTS = 500
# For each store: the last tree that this process fetched for, and the commits that it sent for.
_fetched: dict[Identity, str] = {}
_sent: dict[Identity, Collection[str]] = {}


def object_named_by(content: bytes) -> str | None:
    """None unless `content` is a pointer."""
    found = len(content) <= _LARGEST_POINTER and _POINTER.fullmatch(content)
    return found[1].decode() if found else None


class Lfs:
    def __init__(self, store: Trees) -> None:
        self._store = store
        self._path = store.folder.store / "lfs"

    def file(self, name: str) -> Path:
        return _file(self._path, name)

    def files(self) -> list[Path]:
        return list(self._path.glob("objects/*/*/*"))

    async def named_by(self, objects: Iterable[str]) -> dict[str, str]:
        """The LFS object of each of these git objects that is a pointer."""
        blobs = self._store.blobs(objects, largest=_LARGEST_POINTER)
        return {oid: name async for oid, content in blobs if (name := object_named_by(content))}

    async def fetch(self, tree: str) -> None:
        """Bring in the contents for `tree`. A file whose content cannot be had stays a pointer."""
        folder, store = self._store.folder, self._store
        last = _fetched.get(store.identity)
        # Pruning may have dropped it.
        if last is None or (await store.git("cat-file", "-e", last, check=False)).returncode:
            last = await store.empty_tree()
        changes = await store.changes(last, tree)
        paths = {new.oid: path for path, _, new in changes if new and new.mode != GITLINK}
        names = await self.named_by(paths)
        remedy = ""
        if wanted := [name for name in names.values() if not self.file(name).exists()]:
            remedy = await self._download(Remote(frozen_run(folder).origin.checkout, folder), tree, wanted)
        if lacking := sorted(paths[oid] for oid, name in names.items() if not self.file(name).exists()):
            shown = safe_line(", ".join(lacking[:10])) + (" and more" if lacking[10:] else "")
            text = f"These Git LFS files are only pointers in the run's copies: {shown}. {remedy}"
            emit(folder, f"lfs/{shown}", Notice(text=text.strip()))
        _fetched[store.identity] = tree

    async def send(self, remote: Remote, commits: Collection[str]) -> None:
        """Before `commits` are pushed, so that the origin never has a pointer to nothing."""
        if not (self._path / "objects").is_dir():
            return
        known = [self._base, *_sent.get(self._store.identity, ())]
        options = ("--objects", "--no-object-names", "--ignore-missing")
        listed = await self._store.git("rev-list", *options, *commits, "--not", *known)
        names = {*(await self.named_by(line(listed).split())).values()}
        if present := sorted(name for name in names if self.file(name).exists()):
            await self._upload(remote, present)
        _sent[self._store.identity] = commits

    async def _download(self, remote: Remote, tree: str, names: list[str]) -> str:
        """Returns what to do about any that did not come."""
        if remote.path:
            if theirs := await _storage_of(remote.path):
                await asyncio.to_thread(_share, names, theirs, self._path)
            return f"Run `git lfs fetch` in {showable(remote.location)}, then start a new run."
        commit = line(await self._store.git("commit-tree", "-m", "Files to fetch", tree))
        result = await self._run(remote, "fetch", [], [commit])
        return f"git-lfs said: {complaint(result)}" if result.returncode else ""

    async def _upload(self, remote: Remote, names: list[str]) -> None:
        def failure(reason: str) -> DeliveryFailed:
            return DeliveryFailed(
                f"Cannot send the Git LFS files to {showable(remote.location)}: {reason.rstrip('.')}. "
                f"Mend that, then run `treadle resume {self._store.folder.run_id}`."
            )

        if not remote.path:
            for first in range(0, len(names), _MOST_ARGUMENTS):
                result = await self._run(remote, "push", ["--object-id"], names[first:][:_MOST_ARGUMENTS])
                if result.returncode:
                    raise failure(complaint(result))
        elif not (theirs := await _storage_of(remote.path)):
            raise failure("git finds no repository there")
        else:
            try:
                await asyncio.to_thread(_share, names, self._path, theirs)
            except OSError as error:
                raise failure(showable(str(error))) from None

    async def _run(
        self, remote: Remote, command: str, options: list[str], names: list[str]
    ) -> CompletedProcess[bytes]:
        settings = {"lfs.storage": str(self._path), "lfs.locksverify": "false"}
        # Only the base's `.lfsconfig` is the user's word.
        for key in ("lfs.url", "lfs.pushurl", "lfs.fetchinclude", "lfs.fetchexclude"):
            found = await self._store.git("config", f"--blob={self._base}:.lfsconfig", key, check=False)
            settings |= {key: line(found)} if found.stdout else {}
        return await remote.lfs(command, options, names, settings)

    @property
    def _base(self) -> str:
        return ref_of(self._store.folder.run_id, "base")


async def _storage_of(repository: Path) -> Path | None:
    if not (repository.is_dir() and (shared := await common_folder(repository))):
        return None
    return shared / (line(await ask(repository, "config", "lfs.storage")) or "lfs")


def _file(storage: Path, name: str) -> Path:
    return storage / "objects" / name[:2] / name[2:4] / name


def _share(names: list[str], source: Path, target: Path) -> None:
    """An object never changes, so both may have the same file. No copy of the work links to it."""
    for name in names:
        ours, theirs = _file(source, name), _file(target, name)
        if theirs.exists() or not ours.exists():
            continue
        theirs.parent.mkdir(parents=True, exist_ok=True)
        try:
            theirs.hardlink_to(ours)
        except OSError:
            (target / "tmp").mkdir(exist_ok=True)
            draft = shutil.copyfile(ours, target / "tmp" / uuid.uuid4().hex)
            write_through(draft)
            draft.replace(theirs)
