"""The bounds of a command, and whether this machine can enforce them."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treadle.errors import TreadleError
from treadle.prd.schema import Sandbox
from treadle.process.install import find_program
from treadle.process.supervise import run_own

# No capability and no namespace is shared. The command's own shell is process 1, so bubblewrap exits
# only when the kernel has ended every other process.
ISOLATION = ("--unshare-all", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")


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
    scratch: Path  # also /tmp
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


async def sandbox_warning(settings: Sandbox) -> str | None:
    """A warning if commands will run with no sandbox though one is wanted; an error if it is required."""
    if settings.mode == "off" or await bubblewrap(settings):
        return None
    return (
        f"Commands run with no sandbox, with all your access to this machine: {await _probed()} "
        "Set `sandbox.mode: required` to refuse this, or `off` to accept it."
    )


async def bubblewrap(settings: Sandbox) -> Path | None:
    """The program that encloses commands under these settings, if any does."""
    if settings.mode == "off":
        return None
    found = await _probed()
    if isinstance(found, Path):
        return found
    if settings.mode == "required":
        raise TreadleError(
            f"The PRD requires a sandbox, but {found} To run without one, set `sandbox.mode: off`."
        )
    return None


_probe: Path | str | None = None


async def _probed() -> Path | str:
    """A bubblewrap that works here, or why there is none."""
    global _probe
    _probe = _probe or await _try_bubblewrap()
    return _probe


async def _try_bubblewrap() -> Path | str:
    if sys.platform != "linux":
        return "treadle has a sandbox on Linux only."
    try:
        program = await find_program("bwrap")
        mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
        probe = await run_own([str(program), *ISOLATION, *mounts, "/bin/sh", "-c", ":"])
    except (TreadleError, OSError) as error:
        return f"bubblewrap is not available. {error}"
    if probe.returncode == 0:
        return program
    return (
        f"bubblewrap cannot run here ({probe.stderr.decode(errors='replace').strip()}). It needs user "
        "namespaces, which containers and some systems forbid; docs/security.md says how to allow them."
    )
