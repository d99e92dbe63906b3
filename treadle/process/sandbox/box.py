"""The bounds of a command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treadle.prd.schema import Sandbox


@dataclass(frozen=True)
class View:
    """Shows a box's `root` and `home` in the sandbox as those of the copy that `setup` ran in."""

    path: Path  # where the folder around the two is seen
    work: Path  # for the overlay's own use
    beneath: tuple[Path, ...] = ()  # folders like `path`, whose files show through; the lowest first
    joined: bool = False  # the two are one mount, so that a package manager can link from its cache


@dataclass(frozen=True)
class Box:
    """`root`, `scratch`, `home`, `read` and `write` can be reached by the same paths inside and outside."""

    settings: Sandbox
    root: Path  # the working copy
    scratch: Path  # also TMPDIR
    home: Path  # HOME in the sandbox, for caches
    phase: Literal["agent", "check", "confirm"]
    setup: bool = False  # `settings.setup_network` is reachable as well
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()  # further network entries
    hidden: tuple[Path, ...] = ()  # out of reach even under a readable path: the checkout, holdouts
    view: View | None = None
    workdir: str = "."  # within `root`

    @property
    def start(self) -> Path:
        """Where commands start."""
        return self.root / self.workdir

    @property
    def tool_folders(self) -> list[Path]:
        """Where the project's environments may be: `start`, then each folder around it up to `root`."""
        return [self.start, *(self.root / parent for parent in Path(self.workdir).parents)]

    def seen(self, text: str) -> str:
        """With each path in `root` or `home` as a sandboxed command knows it."""
        for own in (self.root, self.home):
            text = text.replace(str(own), str(self.view.path / own.name)) if self.view else text
        return text

    def own(self, path: str) -> str:
        """A command's path, as it is outside the sandbox."""
        if self.view and Path(path).is_relative_to(self.view.path):
            return str(self.root.parent / Path(path).relative_to(self.view.path))
        return path
