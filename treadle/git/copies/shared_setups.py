"""What `setup` made, kept once for all the copies that need it.

A shared setup is made in a copy that no agent or check has touched, and never changes afterwards. Its large
folders are *lent*: the sandbox shows them beneath a copy's own files. The rest is *given*: each copy gets
files of its own. Where there is no overlay, all is given.
"""

import asyncio
import contextlib
import os
import shutil
import stat
import time
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from treadle.git.copies import cleanup
from treadle.git.copies.setup_output import SetupOutput
from treadle.process.sandbox.levels import bubblewrap
from treadle.process.sandbox.overlay import overlay_works
from treadle.process.supervise import run_own
from treadle.protocol.value import Value
from treadle.storage.deep_folders import discard, names_in, remove, walk
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

Way = Literal["overlay", "copy"]

_CACHE = "cache"
_CACHES = (*cleanup.HOME_CACHES, ".local/share/pnpm/store", ".local/share/uv/python", ".yarn/berry")
# These lie within caches, but hold what was installed. A fresh setup must not find them.
_INSTALLED = (".cache/pypoetry/virtualenvs", ".cargo/bin", "go/bin", ".bun/bin", ".bun/install/global")
# An overlay costs every command some milliseconds, and its shared folders cannot be renamed.
_WORTH_LENDING = 4 << 20

_turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class Share(Value):
    """What one copy has of the shared files. Each name is of a folder that holds a `repo` or a `home`."""

    way: Way
    lent: tuple[str, ...] = ()
    """The lowest first."""
    given: tuple[str, ...] = ()
    setup: str | None = None
    """The shared setup that it is of. None for the package cache alone."""


class SharedSetup(Value):
    share: Share
    output: SetupOutput
    confirms: str | None = None
    """The commit that it was made afresh for. It serves no other purpose."""


class SharedSetups:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.path = folder.setups
        self.turn = _turns.setdefault(self.path, asyncio.Lock())
        """Held while one is made, so that the copies which need it wait for it."""

    async def way(self) -> Way | None:
        """None without bubblewrap: environments hold their own path, and only it can give copies the same."""
        settings = frozen_run(self._folder).prd.sandbox
        if not (program := await bubblewrap(settings)):
            return None
        # Such a folder is mounted from the copy's own files, which would hide what is lent there.
        if any(not path.startswith(("/", "~")) for path in settings.read):
            return "copy"
        return "overlay" if await overlay_works(program, self._folder.copies) else "copy"

    def all(self) -> list[SharedSetup]:
        """The oldest first."""
        found = (load(self._record(name), SharedSetup) for name in sorted(names_in(self.path)))
        return [setup for setup in found if setup]

    def holds(self, share: Share) -> bool:
        recorded = share.setup is None or self._record(share.setup).exists()
        return recorded and all((self.path / name).is_dir() for name in share.lent)

    def cache(self, way: Way) -> Share:
        """What a new setup starts from: the packages that the base commit's setup fetched."""
        if not (self.path / _CACHE).is_dir():
            return Share(way=way)
        lent = _lends(way, self.path / _CACHE)
        return Share(way=way, lent=(_CACHE,)) if lent else Share(way=way, given=(_CACHE,))

    async def add(
        self, files: Path, share: Share, output: SetupOutput, *, of_base: bool, confirms: str | None
    ) -> SharedSetup:
        """Take what setup made out of the `repo` and `home` in `files`, which started with `share`."""
        name = f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}"
        share = await asyncio.to_thread(self._take, name, files, share, output.paths, of_base=of_base)
        setup = SharedSetup(share=share, output=output, confirms=confirms)
        save(self._record(name), setup)
        fault_point("setup:shared")
        return setup

    async def give(self, share: Share | None, paths: Collection[str], files: Path) -> None:
        """Put a share's `paths` into the `repo` in `files`, and replace its `home`. Raises `OSError`."""
        incoming = files / "incoming"
        await asyncio.to_thread(cleanup.empty, incoming)
        if sources := [f"{self.path / name}/." for name in (share.given if share else ())]:
            copied = await run_own(["cp", "-a", "--reflink=auto", *sources, incoming], folder=self._folder)
            if copied.returncode:
                raise OSError(copied.stderr.decode(errors="replace"))
        fault_point("setup:copied")
        await asyncio.to_thread(_move_in, incoming, paths, files)

    async def drop_unused(self, used: Collection[str | None]) -> None:
        """The oldest stays for old commits, and the newest for work that has yet to land."""
        if self.turn.locked():
            return
        lasting = [setup.share.setup for setup in self.all() if not setup.confirms]
        kept = {_CACHE, *used, *lasting[:1], *lasting[-frozen_run(self._folder).prd.parallel :]}
        unused = [name for name in names_in(self.path) if name not in kept]
        # Before anything is awaited, so that no copy can take one up meanwhile.
        for name in unused:
            self._record(name).unlink(missing_ok=True)
        for name in unused:
            await asyncio.to_thread(discard, self.path / name)

    def _take(self, name: str, files: Path, share: Share, paths: Iterable[str], *, of_base: bool) -> Share:
        lent, given = self.path / name / "lent", self.path / name / "given"
        for folder in (lent, given):
            folder.mkdir(parents=True)
        # An overlay leaves marks of what was deleted, which make sense only above the same cache.
        lends_home = bool(share.lent)
        share = share.but(given=())
        if of_base and not (self.path / _CACHE).exists():
            self._fill_cache(files / "home", self.path / name / _CACHE)
            share = self.cache(share.way)
        fault_point("setup:cached")
        for path in sorted(paths):
            _sort_out(files / "repo", path, share.way, lent / "repo", given / "repo")
        (files / "home").rename((lent if lends_home or _lends(share.way, files / "home") else given) / "home")
        return share.but(
            lent=(*share.lent, f"{name}/lent"), given=(*share.given, f"{name}/given"), setup=name
        )

    def _fill_cache(self, home: Path, draft: Path) -> None:
        (draft / "home").mkdir(parents=True)
        _move_folders(_CACHES, home, draft / "home")
        _move_folders(_INSTALLED, draft / "home", home)
        draft.rename(self.path / _CACHE)

    def _record(self, name: str) -> Path:
        """Written last, so a setup without it is half made."""
        return self.path / name / "setup.json"


def _lends(way: Way, folder: Path) -> bool:
    size = 0
    for visit in walk(folder) if way == "overlay" else ():
        size += sum(entry.stat(follow_symlinks=False).st_blocks * 512 for entry in visit.entries)
        if size >= _WORTH_LENDING:
            return True
    return False


def _move(path: str, source: Path, target: Path) -> None:
    _make_folders(target, path.rpartition("/")[0])
    remove(target / path)
    (source / path).rename(target / path)


def _move_folders(paths: Iterable[str], source: Path, target: Path) -> None:
    for path in paths:
        if stat.S_ISDIR(cleanup.mode_of(source, path)):
            _move(path, source, target)


def _make_folders(root: Path, path: str) -> None:
    """Real folders, through which what is lent shows."""
    cleanup.make_folders(root, path)
    for step in (path, *cleanup.parents(path)):
        # An overlay marks the folders that were made anew, and shows nothing beneath those.
        with contextlib.suppress(OSError):
            os.removexattr(root / step, "user.overlay.opaque")


def _sort_out(root: Path, path: str, way: Way, lent: Path, given: Path) -> None:
    whole, path = path.endswith("/"), path.rstrip("/")
    if not whole and cleanup.is_folder(root / path):
        _make_folders(given, path)
    elif whole and _lends(way, root / path):
        _move(path, root, lent)
        # treadle sees only a copy's own files, and must still know the folder for what it is.
        _make_folders(given, path)
        for mark in cleanup.CACHE_MARKS:
            if stat.S_ISREG(cleanup.mode_of(lent, f"{path}/{mark}")):
                shutil.copy2(lent / path / mark, given / path)
    else:
        _move(path, root, given)


def _move_in(incoming: Path, paths: Collection[str], files: Path) -> None:
    for path in sorted(paths):
        if not path.endswith("/") and cleanup.is_folder(incoming / "repo" / path):
            _make_folders(files / "repo", path)
        else:
            _move(path.rstrip("/"), incoming / "repo", files / "repo")
    (incoming / "home").mkdir(exist_ok=True)
    _move("home", incoming, files)
    remove(incoming)
