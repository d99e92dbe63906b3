# ruff: noqa: PTH110, PTH112, PTH113  (os.path says False where Path raises for want of permission)
"""Finds the folders that the programs on the user's PATH need in order to run."""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

_OF_LINUX = ("lib", "lib32", "lib64", "libx32")
# Not all of /System: the users' folders show again under /System/Volumes.
_OF_MACOS = (
    *("System/Library", "System/Cryptexes", "System/Volumes/Preboot/Cryptexes", "Applications/Xcode.app"),
    *("Library/Apple", "Library/Developer", "Library/Frameworks", "Library/Java", "Library/Preferences"),
    *("var/db/timezone", "var/db/dyld", "var/db/xcode_select_link", "var/select", "opt/homebrew"),
)
SYSTEM = tuple(
    Path("/", name)
    for name in (
        "usr",
        "bin",
        "sbin",
        "etc",
        "nix/store",
        *(_OF_MACOS if sys.platform == "darwin" else _OF_LINUX),
    )
)
_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in SYSTEM)

# Version switchers find their installs through HOME, which is another folder in the sandbox.
_INSTALLS = {
    "RUSTUP_HOME": ".rustup",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "PLAYWRIGHT_BROWSERS_PATH": None,
    "JAVA_HOME": None,
    "GOROOT": None,
    "DOTNET_ROOT": None,
}
_PROGRAM_FOLDERS = {"bin", "sbin", "shims"}
_INSTALL_PARTS = ("pyvenv.cfg", "conda-meta", "lib", "lib64", "libexec", "include")
_PERSONAL = (".local", ".local/share", ".config", ".cache", ".cargo", ".claude", ".codex")


def installs() -> dict[str, Path]:
    """The variables that name a toolchain's folder, for the toolchains that the user has."""
    home = Path.home()
    given = {name: os.environ.get(name) or (usual and home / usual) for name, usual in _INSTALLS.items()}
    return {name: Path(path) for name, path in given.items() if path and os.path.isdir(path)}


def uv_pythons() -> list[Path]:
    """Their `bin` folders, newest first. On PATH uv finds them, and can still install others."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    folder = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python")
    return sorted(folder.glob("*/bin"), reverse=True)


def interpreter() -> list[Path]:
    """What treadle's own Python needs in order to run the standard library."""
    return [Path(sys.executable), *_install_of(Path(sys.executable).resolve().parent, Path.home())]


@lru_cache(maxsize=16)
def toolchains(search_path: tuple[Path, ...], named: tuple[Path, ...], home: Path) -> frozenset[Path]:
    """What to make readable besides `SYSTEM`. It never holds `home` or a folder above it."""
    found = {*named, *search_path}
    folders = {Path(os.path.realpath(folder)) for folder in search_path}
    for program in [program for folder in folders for program in _linked_from(folder)]:
        found.add(program)
        # A lone script among the user's documents does not bring its neighbours along.
        packaged = program.parent.name in _PROGRAM_FOLDERS or "node_modules" in program.parts
        if packaged or not program.is_relative_to(home.resolve()):
            folders.add(program.parent)
    found.update(path for folder in folders for path in _install_of(folder, home))
    # A virtual environment runs on the Python that it links to.
    for python in [path / "bin/python" for path in found if os.path.isfile(path / "pyvenv.cfg")]:
        found.update(_install_of(python.resolve().parent, home))
    return frozenset(path for path in found if os.path.exists(path) and not _is_shared(path, home))


def _linked_from(folder: Path) -> Iterable[Path]:
    try:
        links = [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    except OSError:
        return
    for link in links:
        if "/" not in os.readlink(link):  # noqa: PTH115  (a neighbour, which gets a turn of its own)
            continue
        target = os.path.realpath(link)
        if not target.startswith(_SYSTEM_PREFIXES) and os.path.isfile(target):
            yield from (Path(link), Path(target))


def _install_of(folder: Path, home: Path) -> Iterator[Path]:
    yield folder
    if "node_modules" in folder.parts:
        yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    if folder.name in _PROGRAM_FOLDERS:
        prefix = folder.parent
        parts = [prefix / part for part in _INSTALL_PARTS if os.path.exists(prefix / part)]
        if _is_shared(prefix, home) or os.path.exists(prefix / ".git"):
            yield from parts
        elif parts:
            yield prefix


def _is_shared(path: Path, home: Path) -> bool:
    """Whether the folder holds much besides a toolchain, such as ~/.cargo with its credentials."""
    path, home = path.resolve(), home.resolve()
    return (
        home.is_relative_to(path)
        or path in {home / name for name in _PERSONAL}
        or str(path.parent) in {"/home", "/Users"}
        or str(path) in {"/tmp", "/var", "/run", "/home", "/root", "/mnt", "/private/tmp", "/private/var"}
    )
