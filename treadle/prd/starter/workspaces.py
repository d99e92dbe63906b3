"""Workspaces: packages in one repository that are installed together, from the folder that lists them."""

from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from treadle.prd.starter.project import Place


def workspace_of(place: Place, members: Callable[[Path], list[Path]]) -> Path:
    """The root of the workspace that the place's folder belongs to, or else that folder."""
    return next((top for top in place.upwards[1:] if place.folder in members(top)), place.folder)


def members_of(top: Path, patterns: Iterable[object], manifest: str) -> list[Path]:
    """The folders with a manifest that the patterns name. One with a leading ! takes folders out."""
    chosen: set[Path] = set()
    excluded: set[Path] = set()
    for written in map(str, patterns):
        pattern = PurePosixPath(written.removeprefix("!").replace("\\", "/"), manifest)
        if pattern.is_absolute() or ".." in pattern.parts:
            continue
        # `**` within a name is a plain star to the package managers, and an error to Python.
        parts = (part if part == "**" else part.replace("**", "*") for part in pattern.parts)
        found = {path.parent for path in top.glob("/".join(parts))}
        (excluded if written.startswith("!") else chosen).update(found)
    return sorted(
        path for path in chosen - excluded - {top} if "node_modules" not in path.relative_to(top).parts
    )
