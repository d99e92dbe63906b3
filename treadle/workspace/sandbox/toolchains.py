"""Finds the folders that the programs on the user's PATH need in order to run."""

import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

SYSTEM = tuple(
    Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "nix/store")
)

# Version switchers find their installs through HOME, which is another folder in the sandbox.
_INSTALLS = {
    "RUSTUP_HOME": ".rustup",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "JAVA_HOME": None,
    "GOROOT": None,
    "DOTNET_ROOT": None,
}
_PROGRAM_FOLDERS = {"bin", "sbin", "shims"}
# A program's install keeps its other parts in these; whatever else lies beside `bin` stays out of reach.
_INSTALL_PARTS = ("lib", "lib64", "libexec", "include")
_SIGNS_OF_AN_INSTALL = ("pyvenv.cfg", "conda-meta", "include", "libexec", "lib")


def installs() -> dict[str, Path]:
    """The variables that name a toolchain's folder, for the toolchains that the user has."""
    given = {
        name: os.environ.get(name) or (default and Path.home() / default) for name, default in _INSTALLS.items()
    }
    return {name: Path(path) for name, path in given.items() if path and os.path.isdir(path)}  # noqa: PTH112


def uv_pythons() -> Path:
    return Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or Path.home() / ".local/share/uv/python")


def toolchains(search_path: tuple[Path, ...]) -> set[Path]:
    """What to make readable. It never includes the user's home folder, or one above it."""
    home = Path.home()
    found = {*installs().values(), uv_pythons(), *_behind(search_path, home)}
    return {path for path in found if not _is_shared(path, home)}


def interpreter() -> set[Path]:
    """What treadle's own Python needs in order to run the standard library."""
    return set(_install_of(Path(sys.executable).resolve().parent, Path.home()))


@lru_cache(maxsize=16)
def _behind(search_path: tuple[Path, ...], home: Path) -> frozenset[Path]:
    folders = set(search_path)
    found: set[Path] = set()
    for folder in {os.path.realpath(folder): folder for folder in search_path}.values():
        for program in _linked_from(folder):
            found.add(program)
            folders.add(program.parent)
    for folder in folders:
        for install in _install_of(folder, home):
            found.add(install)
            # A virtual environment runs on the Python that it links to.
            if (install / "pyvenv.cfg").is_file():
                for step in _links(install / "bin/python"):
                    found.update(_install_of(step.parent, home))
    kept = {path for path in found if not _is_shared(path, home)}
    return frozenset(
        path for path in kept if not _in_system(path) and kept.isdisjoint(path.parents)
    )


def _linked_from(folder: Path) -> Iterator[Path]:
    try:
        links = [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    except OSError:
        return
    for link in links:
        if os.path.isfile(link):  # noqa: PTH113
            yield from (step for step in _links(Path(link)) if not _in_system(step))


def _links(path: Path) -> Iterator[Path]:
    """Each path that a chain of links passes through."""
    for _ in range(10):
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
        yield path


def _install_of(folder: Path, home: Path) -> Iterator[Path]:
    yield folder
    if "node_modules" in folder.parts:
        yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    prefix = folder.parent
    if folder.name not in _PROGRAM_FOLDERS or _in_system(folder):
        return
    if _is_shared(prefix, home) or os.path.exists(prefix / ".git"):  # noqa: PTH110
        yield from (prefix / part for part in _INSTALL_PARTS)
    elif any(os.path.exists(prefix / sign) for sign in _SIGNS_OF_AN_INSTALL):  # noqa: PTH110
        yield prefix


def _is_shared(path: Path, home: Path) -> bool:
    """Whether the folder holds much besides a toolchain, such as ~/.cargo with its credentials."""
    personal = (".local", ".local/share", ".config", ".cache", ".cargo", ".claude", ".codex")
    return (
        home.is_relative_to(path)
        or home.resolve().is_relative_to(path.resolve())
        or path in {home / name for name in personal}
        or str(path) in {"/tmp", "/var", "/run", "/home", "/mnt"}
    )


def _in_system(path: Path) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in SYSTEM))
