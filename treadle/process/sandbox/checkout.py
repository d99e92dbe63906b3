"""Keeps the user's shell from leading a command to their checkout, whose code is not the one to judge."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote, urlsplit

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.toolchains import installs, uv_pythons

P = ParamSpec("P")
T = TypeVar("T")


def remembered(work: Callable[Concatenate[Box, P], T]) -> Callable[Concatenate[Box, P], T]:
    """Caches what depends only on a box and the user's toolchains, which takes milliseconds to find."""

    @lru_cache(maxsize=256)
    def cached(_circumstances: object, box: Box, *args: Any, **keywords: Any) -> T:
        return work(box, *args, **keywords)

    def call(box: Box, /, *args: P.args, **keywords: P.kwargs) -> T:
        return cached((tuple(os.environ.items()), _has_own_environment(box)), box, *args, **keywords)  # type: ignore[arg-type]

    return call


def in_copy(box: Box, paths: str) -> str:
    """A value such as PATH's, with each path in the checkout moved to its place in the working copy."""
    return os.pathsep.join(
        str(box.root / inside) if (inside := _in_checkout(path, box.hidden)) else path
        for path in paths.split(os.pathsep)
    )


def search_path(box: Box) -> tuple[Path, ...]:
    """The user's PATH without what lies in the checkout, but for the environment that is borrowed."""
    borrowed = borrowed_environments(box)
    kept = [
        Path(entry)
        for entry in _user_path()
        if not _in_checkout(entry, box.hidden) or Path(entry).parent in borrowed
    ]
    return (*kept, *uv_pythons())


def borrowed_environments(box: Box) -> list[Path]:
    """The active virtual environment in the checkout. Its packages serve until a copy has its own."""
    if box.setup or _has_own_environment(box):
        return []
    prefixes = [Path(entry).parent for entry in _user_path() if _in_checkout(entry, box.hidden)]
    return [prefix for prefix in prefixes if (prefix / "pyvenv.cfg").is_file() and prefix not in box.hidden]


def python_path(box: Box) -> list[Path]:
    """The copy's source folders, for projects that the user's Pythons have installed from the checkout."""
    if box.setup or _has_own_environment(box):
        return []
    prefixes = (*(Path(entry).parent for entry in _user_path()), Path.home() / ".local")
    return [box.root / inside for inside in _installed(prefixes, installs().get("PYENV_ROOT"), box.hidden)]


def _has_own_environment(box: Box) -> bool:
    return any(os.path.lexists(folder / ".venv/pyvenv.cfg") for folder in box.tool_folders)


def _user_path() -> list[str]:
    return [entry for entry in dict.fromkeys(os.get_exec_path()) if entry.startswith("/")]


@lru_cache(maxsize=4096)
def _in_checkout(path: str, hidden: tuple[Path, ...]) -> Path | None:
    if path.startswith("/"):
        for checkout in hidden:
            for inner, outer in ((path, checkout), (os.path.realpath(path), checkout.resolve())):
                if Path(inner).is_relative_to(outer):
                    return Path(inner).relative_to(outer)
    return None


@lru_cache(maxsize=64)
def _installed(prefixes: tuple[Path, ...], pyenv: Path | None, hidden: tuple[Path, ...]) -> list[Path]:
    found: list[Path | None] = []
    for prefix in dict.fromkeys((*prefixes, *(pyenv.glob("versions/*") if pyenv else ()))):
        with contextlib.suppress(OSError, ValueError):
            for packages in prefix.glob("lib/python*/site-packages"):
                found += (_in_checkout(source, hidden) for source in _sources(packages))
    return [inside for inside in dict.fromkeys(found) if inside]


def _sources(packages: Path) -> Iterator[str]:
    for listing in packages.glob("*.pth"):
        yield from listing.read_text(errors="replace").splitlines()
    for record in packages.glob("*.dist-info/direct_url.json"):
        url = urlsplit(json.loads(record.read_bytes()).get("url", ""))
        if url.scheme == "file" and (project := Path(unquote(url.path))).is_dir():
            yield str(project / "src" if (project / "src").is_dir() else project)
