"""A short name for a box's scratch folder, where that cannot be /tmp: a socket's path has only 104 bytes."""

import contextlib
import hashlib
import os
import stat
from pathlib import Path


def short_name(scratch: Path) -> Path:
    """A link, the same from one command to the next. `scratch` itself if /tmp has no safe place for one."""
    links = Path(f"/tmp/treadle-{os.getuid()}")
    link = links / hashlib.sha256(os.fsencode(scratch)).hexdigest()[:12]
    with contextlib.suppress(OSError):
        links.mkdir(mode=0o700, exist_ok=True)
        found = links.lstat()
        # Another user could have made it first, to lead commands elsewhere.
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o022:
            if not link.is_symlink():
                _drop_dead(links)
                with contextlib.suppress(FileExistsError):
                    link.symlink_to(scratch)
            if link.readlink() == scratch:
                return link
    return scratch


def _drop_dead(links: Path) -> None:
    for link in links.iterdir():
        with contextlib.suppress(OSError):
            # The folder itself may be set aside for a while.
            if not link.readlink().parent.exists():
                link.unlink()
