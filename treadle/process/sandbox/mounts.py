"""The file system that a command sees under bubblewrap.

Each path is mounted at its real place, and the links that lead there are made anew, so nothing shows
under a second name. Where two mounts nest, the deeper one decides. A box with a view is the exception: its
root and home are mounted at the view's place, and their real places are links to that.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from treadle.process.sandbox.paths import SHOWN, Access, Paths, nearest
from treadle.storage.deep_folders import remove

_BINDS = {Access.READ: "--ro-bind-try", Access.WRITE: "--bind-try"}


def overlay_arguments(beneath: Sequence[Path], own: Path, work: Path, at: str) -> list[str]:
    """`beneath` has the lowest first. `work` is the kernel's, on the same file system as `own`."""
    work.mkdir(parents=True, exist_ok=True)
    sources = [word for folder in beneath for word in ("--overlay-src", str(folder))]
    return [*sources, "--overlay", str(own), str(work), at]


class Mounts:
    def __init__(self, paths: Paths) -> None:
        self.paths, self.box, self.access = paths, paths.box, paths.access
        for path in _bound_sockets():
            if path not in self.access and paths.access_to(path) is Access.READ:
                self.access[path] = Access.HIDDEN

    def arguments(self, files: Mapping[Path, int]) -> list[str]:
        """bubblewrap's options. `files` are further read-only files, each given by a descriptor."""
        own = {"/proc": ["--proc"], "/dev": ["--dev"], "/tmp": ["--bind", str(self.box.scratch)]}
        arguments: list[str] = []
        blank = [] if "/" in self.access else ["/"]
        for path, access in sorted(self.access.items()):
            around = self.paths.around(path)
            if access is Access.OWN:
                arguments += [*own[path], path]
            elif path in self._moved:
                arguments += self._in_view(path)
                blank += [self._seen(path)] if access is Access.READ else []
            elif access in SHOWN and access is not around:
                arguments += [_BINDS[access], path, self._seen(self._cleared(path))]
            elif access is Access.HIDDEN and around in SHOWN and os.path.lexists(path):
                if Path(path).is_dir():
                    arguments += ["--tmpfs", self._seen(path)]
                    blank.append(self._seen(path))
                else:
                    arguments += ["--ro-bind", os.devnull, self._seen(path)]
        for path, target in self.paths.links.items():
            if self.paths.access_to(path) not in SHOWN:
                arguments += ["--symlink", target, self._cleared(path)]
        for file, descriptor in files.items():
            arguments += ["--ro-bind-data", str(descriptor), self._seen(self._cleared(str(file)))]
        if os.getuid() == 0:  # the kernel lets root change its settings there without any capability
            blank.append("/proc")
        return arguments + [argument for path in blank for argument in ("--remount-ro", path)]

    @cached_property
    def _moved(self) -> dict[str, str]:
        """The real paths of the root and the home, each with its place in the view."""
        own = (self.box.root, self.box.home) if self.box.view else ()
        return {os.path.realpath(path): self.box.seen(str(path)) for path in own}

    def _seen(self, path: str) -> str:
        own = nearest(path, self._moved)
        return self._moved[own] + path.removeprefix(own) if own else path

    def _beneath(self, path: str) -> list[Path]:
        shared = self.box.view.beneath if self.box.view and path in self._moved else ()
        return [folder for layer in shared if (folder := layer / Path(path).name).is_dir()]

    def _in_view(self, path: str) -> list[str]:
        view, own, seen = self.box.view, Path(path), self._cleared(self._seen(path))
        assert view
        if beneath := self._beneath(path):
            mount = overlay_arguments(beneath, own, view.work / own.name, seen)
        elif view.joined:
            mount = ["--bind", str(own.parent), str(view.path)] if path == min(self._moved) else []
        else:
            mount = ["--bind", path, seen]
        return [*mount, "--symlink", seen, self._cleared(path, wholly=True)]

    def _cleared(self, path: str, *, wholly: bool = False) -> str:
        """Remove any link that a command left on the way to a mount point; bubblewrap would follow it."""
        mount = nearest(path.rpartition("/")[0], self.access)
        # Nothing is mounted over a hidden folder that lies in the sandbox's own /tmp.
        while mount.startswith("/tmp/") and self.access[mount] is Access.HIDDEN:
            if self.paths.around(mount) in SHOWN:
                return path
            mount = nearest(mount.rpartition("/")[0], self.access)
        if mount == "/tmp" and self.access[mount] is Access.OWN:
            places = [self.box.scratch]
        elif mount and self.access[mount] is Access.WRITE:
            places = [Path(mount), *self._beneath(mount)]
        else:
            return path
        for place in places:
            for name in Path(path).relative_to(mount).parts:
                place /= name
                if place.is_symlink():
                    place.unlink()
            if wholly:
                remove(place)
        return path


def _bound_sockets() -> Iterator[str]:
    """A read-only mount does not stop a connection to a socket in it."""
    for path in set(re.findall(rb"(?m) \d+ (/.*)$", Path("/proc/net/unix").read_bytes())):
        yield _real_socket(path)


@lru_cache(maxsize=4096)
def _real_socket(path: bytes) -> str:
    return os.path.realpath(os.fsdecode(path))
