"""The `.git` inside a copy. The agent may use or wreck it, so treadle only ever writes it."""

import asyncio
import os
import shutil
from pathlib import Path

from treadle.git.command import lay_out_git_folder, line
from treadle.git.conversions import Conversions
from treadle.git.copies import cleanup
from treadle.git.store import Store
from treadle.git.submodules import Submodules
from treadle.git.tags import packed_tags
from treadle.protocol.value import Value
from treadle.storage.folder import branch_of

_MOST_PACKS = 40


class Pack(Value):
    """The objects that lead from the pack before it to `commit`."""

    commit: str
    files: dict[str, int]
    """Each file's ctime, which no process can set: while it holds, the file is as treadle wrote it."""


async def write_history(
    store: Store, path: Path, commit: str, packs: tuple[Pack, ...], index: Path, excluded: bytes
) -> tuple[Pack, ...]:
    """Make `path` a new repository at `commit`, around those of `packs` that are still intact."""
    packs = await asyncio.to_thread(_clear, path, packs if len(packs) < _MOST_PACKS else packs[:1])
    await asyncio.to_thread(_furnish, store, path, commit, index, excluded)
    if any(pack.commit == commit for pack in packs):
        return packs
    return (*packs, await _pack(store, path, commit, [pack.commit for pack in packs]))


async def add_branch(store: Store, path: Path, name: str, commit: str, parent: str) -> None:
    await _pack(store, path, commit, [parent])
    _write_ref(path / "refs/heads" / name, commit)


async def _pack(store: Store, path: Path, commit: str, present: list[str]) -> Pack:
    wanted, folder = "".join([f"{commit}\n", *(f"^{one}\n" for one in present)]), path / "objects/pack"
    options = ("-q", "--revs", "--non-empty", "--include-tag", "--delta-base-offset")
    written = await store.git("pack-objects", *options, folder / "pack", stdin=wanted.encode())
    files = [file for name in line(written).split() for file in folder.glob(f"pack-{name}.*")]
    return Pack(commit=commit, files={file.name: file.lstat().st_ctime_ns for file in files})


def _write_ref(ref: Path, commit: str) -> None:
    ref.parent.mkdir(exist_ok=True)
    ref.write_text(f"{commit}\n")


def _clear(path: Path, packs: tuple[Pack, ...]) -> tuple[Pack, ...]:
    cleanup.empty(path, keeping=["objects"])
    cleanup.empty(path / "objects", keeping=["pack"])
    folder = path / "objects/pack"
    cleanup.empty(folder, keeping={name for pack in packs for name in pack.files})
    present = {file.name: file.lstat().st_ctime_ns for file in folder.iterdir()}
    for number, pack in enumerate(packs):
        if not pack.files.items() <= present.items():
            return _clear(path, packs[:number])
    return packs


def _furnish(store: Store, path: Path, commit: str, index: Path, excluded: bytes) -> None:
    # With the same conversions, the agent's `git diff` shows what a snapshot will hold.
    files = Conversions(store).files(Path(path.name))
    settings = Submodules(store).git_settings() + files.pop("config")
    lay_out_git_folder(path, sha256=len(commit) == 64, bare=False, settings=settings)
    for name, text in files.items():
        (path / name).write_bytes(os.fsencode(text))
    branch = f"refs/heads/{branch_of(store.folder.run_id)}"
    _write_ref(path / branch, commit)
    (path / "HEAD").write_text(f"ref: {branch}\n")
    if tags := packed_tags(store.folder.store):
        (path / "packed-refs").write_bytes(tags)
    (path / "info/exclude").write_bytes(excluded)
    # git judges which entries to distrust by the index's own time, so that is copied too.
    shutil.copy2(index, path / "index")
    if (shallow := store.folder.store / "shallow").exists():
        shutil.copyfile(shallow, path / "shallow")
