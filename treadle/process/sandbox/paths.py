"""Which paths a sandboxed command may read and write, at any level. Where two nest, the deeper decides."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.checkout import borrowed_environments, remembered, search_path
from treadle.process.sandbox.registries import registries
from treadle.process.sandbox.toolchains import SYSTEM, installs, interpreter, toolchains
from treadle.storage.folder import home as treadle_home


class Access(Enum):
    READ = auto()
    WRITE = auto()
    HIDDEN = auto()
    OWN = auto()  # bubblewrap has a folder of its own here


SHOWN = (Access.READ, Access.WRITE)
_CLOUD_CREDENTIALS = (
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"),
)
# Where the system says how many cores there are, and where /etc/resolv.conf leads.
_SYSTEM_FILES = (Path("/sys/devices/system/cpu"), Path("/etc/resolv.conf"))


@dataclass(frozen=True)
class Paths:
    box: Box
    access: dict[str, Access]  # by real path
    links: dict[str, str]
    named: set[str] = field(default_factory=set)  # those of `access` that were asked for, not found

    @classmethod
    def of(cls, box: Box) -> "Paths":
        machine = _machine_for(box)
        own = {os.path.realpath(path) for path in (box.root, box.scratch, box.home)}
        paths = cls(box, dict(machine.access), dict(machine.links))
        state = {str(treadle_home())}
        for access, given in ((Access.READ, box.settings.read), (Access.WRITE, box.settings.write)):
            wanted = [box.root / Path(path).expanduser() for path in given]
            paths._grant(access, (path for path in wanted if not nearest(_resolve(path)[0], state)), own)
        paths.access.update(dict.fromkeys(machine.hidden, Access.HIDDEN))
        paths.access.update(dict.fromkeys(_cloud_credentials(box) - paths.named, Access.HIDDEN))
        paths._grant(Access.READ, box.read, own)
        paths._grant(Access.WRITE, (box.scratch, box.home, *box.write), own)
        paths._grant(Access.WRITE, [box.root], own)
        return paths

    def access_to(self, path: str) -> Access:
        return self.access.get(nearest(path, self.access), Access.HIDDEN)

    def around(self, path: str) -> Access:
        return Access.HIDDEN if path == "/" else self.access_to(path.rpartition("/")[0] or "/")

    def whole(self, access: Access) -> Iterator[str]:
        """For a sandbox that can only allow: paths with this access to all beneath them.

        A folder that holds something hidden gives way to its other entries. What is to be read within a
        folder that can be written, can be written too.
        """
        closed = [path for path, each in self.access.items() if each not in SHOWN and os.path.lexists(path)]
        for path, each in self.access.items():
            if each is access and self.around(path) not in (access, Access.WRITE):
                yield from _without(path, closed)

    def listable(self) -> list[str]:
        """Folders that `whole` leaves closed, but whose names a command needs.

        pytest lists the run's folders on its way to a holdout. The others were asked for, and gave way.
        """
        runs = treadle_home() / "runs"
        given = self.named.intersection(map(os.path.realpath, self.box.read))
        around = [one for path in given for one in Path(path).parents if runs in one.parents]
        split = [
            str(one)
            for path, access in self.access.items()
            if access is Access.HIDDEN and nearest(path, self.named)
            for one in Path(path).parents
            if self.access_to(str(one)) in SHOWN
        ]
        return [*map(str, around), *split]

    def _grant(self, access: Access, paths: Iterable[Path], own: set[str]) -> None:
        """A link in the box's `own` folders is a command's work, so it grants nothing."""
        for path in paths:
            real, links = _resolve(path)
            if os.path.lexists(real) and not any(nearest(link, own) for link in links):
                self.access[real] = access
                self.links.update(links)
                self.named.add(real)


def _without(path: str, closed: Collection[str]) -> Iterator[str]:
    if not (within := [each for each in closed if each.startswith(path.rstrip("/") + "/")]):
        yield path
        return
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if entry.path not in within and not entry.is_symlink():
                yield from _without(entry.path, within)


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
        if os.path.lexists(real) and (tool in exempt or not nearest(real, out_of_reach)):
            shown.add(real)
            links |= on_the_way
    access = {
        real: Access.READ
        for real in shown
        if nearest(real.rpartition("/")[0], shown | out_of_reach) not in shown
    }
    access |= dict.fromkeys(_private_settings(), Access.HIDDEN)
    access |= dict.fromkeys(("/proc", "/dev", "/tmp"), Access.OWN)
    return _Machine(access, links, out_of_reach)


def _logins() -> list[Path]:
    """Cargo keeps its registry tokens beside its programs, which may be under /usr."""
    cargo = os.environ.get("CARGO_HOME")
    return [Path(cargo, name) for name in ("credentials", "credentials.toml")] if cargo else []


def _cloud_credentials(box: Box) -> set[str]:
    """They may be mounted anywhere, also in a folder that is shown. A PRD can pass one in by its variable."""
    withheld = [
        name for name in _CLOUD_CREDENTIALS if not any(fnmatchcase(name, p) for p in box.settings.env)
    ]
    files = [Path(os.environ[name]) for name in withheld if os.environ.get(name)]
    # /dev/null is a common way to say that there is none.
    return {os.path.realpath(file) for file in files if os.path.isfile(file) or os.path.isdir(file)}  # noqa: PTH112, PTH113


@cache
def _private_settings() -> list[str]:
    """What in /etc this user may read and others may not: for root, password hashes and host keys."""
    private = []
    for folder, folders, files in os.walk(os.path.realpath("/etc")):
        for name in [*folders, *files]:
            path = f"{folder}/{name}"
            with contextlib.suppress(OSError):
                found = os.lstat(path)
                if found.st_size and not found.st_mode & stat.S_IROTH and os.access(path, os.R_OK):
                    private.append(path)
    return private


def nearest(path: str, among: Mapping[str, object] | set[str]) -> str:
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
