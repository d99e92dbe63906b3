"""A repository's files in a few lines, so that a fresh context need not pay to list them."""

import posixpath
from collections.abc import Sequence

from treadle.protocol.text import one_line

_MOST_FOLDERS = 25
_MOST_NAMES = 100


def file_map(paths: Sequence[str]) -> str:
    """A line a folder, the shallowest first. Hidden files are left out."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        if not any(part.startswith(".") for part in path.split("/")):
            folder, name = posixpath.split(path)
            folders.setdefault(folder, []).append(name)
    shown = sorted(sorted(folders, key=lambda folder: folder.count("/"))[:_MOST_FOLDERS])
    each = max(_MOST_NAMES // max(len(shown), 1), 12)

    def line(folder: str) -> str:
        names = folders[folder]
        more = f" (and {len(names) - each:,} more)" if len(names) > each else ""
        return one_line(f"{folder or '.'}/: {' '.join(names[:each])}", 2_000) + more

    left = len(folders) - len(shown)
    return "\n".join([*map(line, shown), *([f"(and {left:,} more folders)"] if left else [])])
