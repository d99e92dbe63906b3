"""What the base commit's `setup` fetched, for copies that have a private home but cannot share a setup."""

import asyncio
import contextlib
import stat
import sys
import tempfile
from pathlib import Path

from treadle.git.copies import cleanup
from treadle.process.supervise import run_own
from treadle.storage.deep_folders import discard
from treadle.storage.folder import RunFolder

# Only caches that do not hold their own path, since each copy has them at another.
_CACHES = (
    *(f"{place}/{tool}" for place in (".cache", "Library/Caches") for tool in ("pip", "uv", "yarn")),
    *(".npm/_cacache", ".yarn/berry/cache", ".local/share/pnpm/store", "Library/pnpm/store"),
    *(".cargo/registry", ".m2/repository", "go/pkg/mod/cache/download"),
)
_CLONE = "-c" if sys.platform == "darwin" else "--reflink=auto"


async def give_downloads(folder: RunFolder, home: Path) -> None:
    """To a home that is still empty. If that fails, `setup` fetches them again."""
    if not await _copy_caches(folder, _kept(folder), home):
        await asyncio.to_thread(cleanup.empty, home)


async def keep_downloads(folder: RunFolder, home: Path) -> None:
    """Once. Nothing but `setup` may have run in this home, or it could poison the checks."""
    if _kept(folder).exists():
        return
    folder.setups.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.setups))
    try:
        if await _copy_caches(folder, home, draft):
            with contextlib.suppress(OSError):  # another copy was first
                draft.rename(_kept(folder))
    finally:
        await asyncio.to_thread(discard, draft)


def _kept(folder: RunFolder) -> Path:
    return folder.setups / "downloads"


async def _copy_caches(folder: RunFolder, source: Path, target: Path) -> bool:
    for path in _CACHES:
        if stat.S_ISDIR(cleanup.mode_of(source, path)):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            if (await run_own(["cp", "-a", _CLONE, source / path, target / path], folder=folder)).returncode:
                return False
    return True
