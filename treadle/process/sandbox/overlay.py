"""bubblewrap's overlay: a folder that shows shared files beneath its own, and takes every write itself."""

import tempfile
from pathlib import Path

from treadle.process.sandbox.bubblewrap import ISOLATION
from treadle.process.sandbox.mounts import overlay_arguments
from treadle.process.supervise import run_own
from treadle.storage.deep_folders import discard

# Replacing a shared folder takes extended attributes, which a file system may mount an overlay without.
_TRIAL = 'cd "$0" && echo own >> folder/file && rm -r folder && mkdir folder && test ! -e folder/file'
_found: dict[tuple[Path, int], bool] = {}


async def overlay_works(bubblewrap: Path, folder: Path) -> bool:
    """It takes bubblewrap 0.11, Linux 5.11, and in `folder` a file system such as ext4, XFS or Btrfs."""
    key = (bubblewrap, folder.stat().st_dev)
    if key not in _found:
        trial = Path(tempfile.mkdtemp(prefix="overlay-", dir=folder))
        try:
            _found[key] = await _try(bubblewrap, trial)
        finally:
            discard(trial)
    return _found[key]


async def _try(bubblewrap: Path, trial: Path) -> bool:
    shared, own = trial / "shared/folder/file", trial / "own"
    for folder in (shared.parent, own):
        folder.mkdir(parents=True)
    shared.touch()
    mounts = ["--ro-bind", "/", "/", *overlay_arguments([trial / "shared"], own, trial / "work", str(own))]
    tried = await run_own([bubblewrap, *ISOLATION, *mounts, "/bin/sh", "-c", _TRIAL, own])
    return tried.returncode == 0
