"""A repository's files in a few lines, so that a fresh context need not pay to list them."""

import posixpath
from collections.abc import Sequence

from treadle.protocol.text import one_line

_MOST_FOLDERS = 12
_NAMES_IN_EACH = 24


def file_map(paths: Sequence[str]) -> str:
    """A line for the root and each of the fullest folders, where the source and its tests are."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        if not any(part.startswith(".") for part in path.split("/")):
            folder, name = posixpath.split(path)
            folders.setdefault(folder, []).append(name)
    shown = sorted(sorted(folders, key=lambda folder: (bool(folder), -len(folders[folder])))[:_MOST_FOLDERS])

    def line(folder: str) -> str:
        names = folders[folder]
        more = f" (and {len(names) - _NAMES_IN_EACH:,} more)" if len(names) > _NAMES_IN_EACH else ""
        return one_line(f"{folder or '.'}/: {' '.join(names[:_NAMES_IN_EACH])}", 2_000) + more

    left = len(folders) - len(shown)
    return "\n".join([*map(line, shown), *([f"(and {left:,} more folders)"] if left else [])])
