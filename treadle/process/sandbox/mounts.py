"""The file system that a sandboxed command sees.

Each path is mounted at its real place, and the links that lead there are made anew, so nothing shows
under a second name. Where two mounts nest, the deeper one decides. A box with a view is the exception: its
root and home are mounted at the view's place, and their real places are links to that.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, lru_cache
from pathlib import Path

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.checkout import borrowed_environments, remembered, search_path
from treadle.process.sandbox.overlay import overlay_arguments
from treadle.process.sandbox.registries import registries
from treadle.process.sandbox.toolchains import SYSTEM, installs, interpreter, toolchains
from treadle.storage.deep_folders import remove
from treadle.storage.folder import home as treadle_home


class Access(Enum):
    READ = "--ro-bind-try"
    WRITE = "--bind-try"
    HIDDEN = "hidden"
    OWN = "own"  # the sandbox has a folder of its own here


_SHOWN = (Access.READ, Access.WRITE)
# Where the system says how many cores there are, and where /etc/resolv.conf leads.
_SYSTEM_FILES = (Path("/sys/devices/system/cpu"), Path("/etc/resolv.conf"))


@dataclass(frozen=True)
class Mounts:
    box: Box
    access: dict[str, Access]  # by real path
    links: dict[str, str]

    @classmethod
    def of(cls, box: Box) -> "Mounts":
        machine = _machine_for(box)
        own = {os.path.realpath(path) for path in (box.root, box.scratch, box.home)}
        mounts = cls(box, dict(machine.access), dict(machine.links))
        state = {str(treadle_home())}
        for access, given in ((Access.READ, box.settings.read), (Access.WRITE, box.settings.write)):
            paths = [box.root / Path(path).expanduser() for path in given]
            mounts._grant(access, (path for path in paths if not _nearest(_resolve(path)[0], state)), own)
        mounts.access.update(dict.fromkeys(machine.hidden, Access.HIDDEN))
        mounts._grant(Access.READ, box.read, own)
        mounts._grant(Access.WRITE, (box.scratch, box.home, *box.write), own)
        mounts._grant(Access.WRITE, [box.root], own)
        for path in _bound_sockets():
            if path not in mounts.access and mounts.access_to(path) is Access.READ:
                mounts.access[path] = Access.HIDDEN
        return mounts

    def access_to(self, path: str) -> Access:
        return self.access.get(_nearest(path, self.access), Access.HIDDEN)

    def arguments(self, files: Mapping[Path, int]) -> list[str]:
        """bubblewrap's options. `files` are further read-only files, each given by a descriptor."""
        own = {"/proc": ["--proc"], "/dev": ["--dev"], "/tmp": ["--bind", str(self.box.scratch)]}
        arguments: list[str] = []
        blank = [] if "/" in self.access else ["/"]
        for path, access in sorted(self.access.items()):
            around = self._around(path)
            if access is Access.OWN:
                arguments += [*own[path], path]
            elif path in self._moved:
                arguments += self._in_view(path)
                blank += [self._seen(path)] if access is Access.READ else []
            elif access in _SHOWN and access is not around:
                arguments += [access.value, path, self._seen(self._cleared(path))]
            elif access is Access.HIDDEN and around in _SHOWN and os.path.lexists(path):
                if Path(path).is_dir():
                    arguments += ["--tmpfs", self._seen(path)]
                    blank.append(self._seen(path))
                else:
                    arguments += ["--ro-bind", os.devnull, self._seen(path)]
        for path, target in self.links.items():
            if self.access_to(path) not in _SHOWN:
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
        own = _nearest(path, self._moved)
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

    def _around(self, path: str) -> Access:
        return Access.HIDDEN if path == "/" else self.access_to(path.rpartition("/")[0] or "/")

    def _grant(self, access: Access, paths: Iterable[Path], own: set[str]) -> None:
        """A link in the box's `own` folders is a command's work, so it grants nothing."""
        for path in paths:
            real, links = _resolve(path)
            if os.path.lexists(real) and not any(_nearest(link, own) for link in links):
                self.access[real] = access
                self.links.update(links)

    def _cleared(self, path: str, *, wholly: bool = False) -> str:
        """Remove any link that a command left on the way to a mount point; bubblewrap would follow it."""
        mount = _nearest(path.rpartition("/")[0], self.access)
        # Nothing is mounted over a hidden folder that lies in the sandbox's own /tmp.
        while mount.startswith("/tmp/") and self.access[mount] is Access.HIDDEN:
            if self._around(mount) in _SHOWN:
                return path
            mount = _nearest(mount.rpartition("/")[0], self.access)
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


@dataclass(frozen=True)
class _Machine:
    access: Mapping[str, Access]
    links: Mapping[str, str]
    hidden: set[str]


@remembered
def _machine_for(box: Box) -> _Machine:
    hidden = (treadle_home(), *box.hidden, *_logins())
    named = (*installs().values(), *registries().paths)
    return _machine(search_path(box), named, tuple(borrowed_environments(box)), hidden, Path.home())


@lru_cache(maxsize=64)
def _machine(
    path: tuple[Path, ...],
    named: tuple[Path, ...],
    borrowed: tuple[Path, ...],
    hidden: tuple[Path, ...],
    home: Path,
) -> _Machine:
    """The system and the toolchains, which are the same from one command to the next."""
    out_of_reach = set(map(os.path.realpath, hidden))
    exempt = [*interpreter(), *borrowed]
    shown: set[str] = set()
    links: dict[str, str] = {}
    for tool in (*SYSTEM, *_SYSTEM_FILES, *exempt, *toolchains(path, named, home)):
        real, on_the_way = _resolve(tool)
        if os.path.lexists(real) and (tool in exempt or not _nearest(real, out_of_reach)):
            shown.add(real)
            links |= on_the_way
    access = {
        real: Access.READ
        for real in shown
        if _nearest(real.rpartition("/")[0], shown | out_of_reach) not in shown
    }
    access |= dict.fromkeys(_private_settings(), Access.HIDDEN)
    access |= dict.fromkeys(("/proc", "/dev", "/tmp"), Access.OWN)
    return _Machine(access, links, out_of_reach)


def _logins() -> list[Path]:
    """Cargo keeps its registry tokens beside its programs, which may be under /usr."""
    cargo = os.environ.get("CARGO_HOME")
    return [Path(cargo, name) for name in ("credentials", "credentials.toml")] if cargo else []


@cache
def _private_settings() -> list[str]:
    """What in /etc this user may read and others may not: for root, password hashes and host keys."""
    private = []
    for folder, folders, files in os.walk("/etc"):
        for name in [*folders, *files]:
            path = f"{folder}/{name}"
            with contextlib.suppress(OSError):
                found = os.lstat(path)
                if found.st_size and not found.st_mode & stat.S_IROTH and os.access(path, os.R_OK):
                    private.append(path)
    return private


def _bound_sockets() -> Iterator[str]:
    """A read-only mount does not stop a connection to a socket in it."""
    for path in set(re.findall(rb"(?m) \d+ (/.*)$", Path("/proc/net/unix").read_bytes())):
        yield _real_socket(path)


@lru_cache(maxsize=4096)
def _real_socket(path: bytes) -> str:
    return os.path.realpath(os.fsdecode(path))


def _nearest(path: str, among: Mapping[str, object] | set[str]) -> str:
    """The path itself or the closest folder around it that is `among` these; empty if none is."""
    while path and path not in among:
        path = path.rpartition("/")[0]
    return path or ("/" if "/" in among else "")


def _resolve(path: Path) -> tuple[str, dict[str, str]]:
    """The real path, and each link on the way to it."""
    real, pending, links = "", str(path).split("/"), {}
    for _ in range(1000):  # links may form a loop
        if not pending:
            break
        name = pending.pop(0)
        if name == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            step = f"{real}/{name}"
            if os.path.islink(step):  # noqa: PTH114
                links[step] = os.readlink(step)  # noqa: PTH115
                pending[:0] = links[step].split("/")
                real = "" if links[step].startswith("/") else real
            else:
                real = step
    return real or "/", links
