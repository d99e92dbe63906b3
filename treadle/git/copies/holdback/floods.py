"""Telling a flood of generated files from the work beside it."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection

# A new folder with up to this many files beside a flooded subfolder is taken for work, such as a package.
_FEW = 20


def floods(new: Collection[str], most: int, old_folders: Collection[str]) -> dict[str, list[str]]:
    """What to hold back so that at most `most` of the `new` files remain, under names such as `out/`.

    In a folder that is not new, files go by their ending (`data/*.json`), and new subfolders together.
    """
    found: dict[str, list[str]] = {}
    left = set(new)
    while len(left) > most:
        name, paths = _largest(sorted(left), "", len(left) - most, old_folders)
        found.setdefault(name, []).extend(paths)
        left.difference_update(paths)
    return found


def is_among(name: str, paths: Collection[str]) -> bool:
    """Whether `paths` has the file `name`, or more than a few files of the flood of that name."""
    if not name.endswith("/") and "*" not in name:
        return name in paths
    pattern = re.compile(re.escape(name).replace(r"\*", "[^/]*") + (".*" if name.endswith("/") else ""))
    return name in paths or sum(1 for path in paths if pattern.fullmatch(path)) > _FEW


def _largest(paths: list[str], folder: str, excess: int, old: Collection[str]) -> tuple[str, list[str]]:
    parts: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        name, slash, _ = path[len(folder) :].partition("/")
        ending = posixpath.splitext(name)[1]
        parts[folder + (name + slash if slash else f"*{'.*' if ending[1:].isdigit() else ending}")].append(
            path
        )
    name, largest = max(parts.items(), key=lambda part: len(part[1]))

    def is_new_folder(name: str) -> bool:
        return name.endswith("/") and name[:-1] not in old

    if is_new_folder(folder) and (len(paths) - len(largest) > _FEW or not name.endswith("/")):
        return folder, paths
    if is_new_folder(name) and len(largest) < excess:
        alike = [
            part for other, part in parts.items() if is_new_folder(other) and 4 * len(part) >= len(largest)
        ]
        if len(alike) > 1:
            return folder if is_new_folder(folder) else f"{folder}*/", [
                path for part in alike for path in part
            ]
    return _largest(largest, name, excess, old) if name.endswith("/") else _numbered(folder, name, largest)


def _numbered(folder: str, name: str, paths: list[str]) -> tuple[str, list[str]]:
    """Where all but a few are `part1.py`, `part2.py` and so on, the few are work."""
    starts = {path: re.split(r"\d", path[len(folder) :])[0] for path in paths}
    ((start, count),) = Counter(starts.values()).most_common(1)
    if count == len(paths) or count <= _FEW or len(paths) - count > _FEW:
        return name, paths
    return folder + start + name[len(folder) :], [path for path in paths if starts[path] == start]
