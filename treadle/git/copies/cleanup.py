"""Files in a copy that no commit holds: which are caches, which are kept, and how the rest go.

Anything in a copy may have been planted, so nothing here follows a symlink.
"""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from treadle.process.untrusted_files import read_untrusted
from treadle.storage.deep_folders import grant, kind_of, names_in, remove, walk

# Results depend on these only through the sources, so every copy keeps them.
BUILD_CACHES = (".mypy_cache", ".ruff_cache", ".gradle", ".zig-cache", ".ccache")
# An agent may have installed into these. In a check copy they stay only if setup made them.
ENVIRONMENTS = (".venv", "node_modules", ".tox", ".nox", "__pypackages__")
VOLATILE = ("__pycache__", ".pytest_cache", ".hypothesis")
NEVER_DELIVERED = (
    *BUILD_CACHES,
    *ENVIRONMENTS,
    *VOLATILE,
    *("*.py[co]", "*.egg-info", ".eggs", ".coverage", ".coverage.*", "htmlcov/", ".ipynb_checkpoints"),
    *(".nyc_output", ".eslintcache", "*.tsbuildinfo", ".parcel-cache", ".turbo", ".next/", ".pnpm-store"),
    *(".DS_Store", "nohup.out"),
)
# What package managers and compilers keep in a home folder.
HOME_CACHES = (".cache", ".npm", ".cargo", ".rustup", "go", ".m2", ".gradle", ".nuget", ".bun")

_NEVER_DELIVERED = GitIgnoreSpec.from_lines(NEVER_DELIVERED)
# A folder that holds one of these is a cache or a virtual environment, whatever its name.
CACHE_MARKS = ("CACHEDIR.TAG", ".rustc_info.json", "pyvenv.cfg")
_BUILDS_INTO_TARGET = ("Cargo.toml", "pom.xml", "build.sbt")
# git opens files of these names without asking what they are, and would wait on a FIFO for ever.
_OPENED_BY_GIT = (".gitignore", ".gitattributes", ".gitmodules", "HEAD", "commondir")
# git names each file by its whole path from the root, so it cannot take in a longer one.
_LONGEST_PATH = os.pathconf("/", "PC_PATH_MAX") - 1
_LARGEST_LINT_CACHE = 64 << 20


def ignore_pattern(path: str) -> str:
    """The gitignore line for just `path`. It has no way to write a line end."""
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"([\\*?\[ ])", r"\\\1", path))


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def is_within(path: str, folders: Collection[str]) -> bool:
    return path in folders or any(parent in folders for parent in parents(path))


def is_cache(root: Path, folder: str) -> bool:
    marks = (f"{root}/{folder}/{mark}" for mark in CACHE_MARKS)
    return _is_target(root, folder) or any(map(os.path.lexists, marks))


def without_caches(root: Path, paths: list[str]) -> list[str]:
    """Holds even against a `!pattern` in the repository's own .gitignore."""
    folders = {parent for path in paths for parent in parents(path)}
    caches = {folder for folder in folders if is_cache(root, folder)}
    return [path for path in paths if not is_within(path, caches) and not _NEVER_DELIVERED.match_file(path)]


def mode_of(root: Path, path: str) -> int:
    """The kind of file at `path`; 0 if there is none, if a link leads there, or if git could not reach it."""
    if len(os.fsencode(path)) > _LONGEST_PATH:
        return 0
    real = all(stat.S_ISDIR(kind_of(f"{root}/{parent}")) for parent in reversed([*parents(path)]))
    return kind_of(f"{root}/{path}") if real else 0


def size_of(root: Path, path: str) -> int:
    """0 for anything but a regular file."""
    return (root / path).lstat().st_size if stat.S_ISREG(mode_of(root, path)) else 0


def is_folder(path: Path) -> bool:
    return stat.S_ISDIR(kind_of(path))


def make_folders(root: Path, folder: str) -> None:
    """Make `folder` and those around it real folders, whatever a command left in their place."""
    for step in reversed([folder, *parents(folder)]):
        if not is_folder(root / step):
            remove(root / step)
            (root / step).mkdir(parents=True)


def empty(folder: Path, keeping: Collection[str] = ()) -> None:
    """Make `folder` a real folder that holds nothing but `keeping`."""
    if not is_folder(folder):
        folder.unlink(missing_ok=True)
        folder.mkdir(parents=True)
    folder.chmod(0o700)
    for child in folder.iterdir():
        if child.name not in keeping:
            remove(child)


def sweep(
    root: Path, untracked: Iterable[str], made: Collection[str], *, keep_environments: bool
) -> set[str]:
    """Remove `untracked` but for build caches and what setup `made`. Returns the folders kept whole."""
    names = BUILD_CACHES + (ENVIRONMENTS if keep_environments else ())
    whole = {path[:-1] for path in made if path.endswith("/")}
    leading = {parent for path in made for parent in parents(path.rstrip("/"))}
    pending = list(untracked)
    while pending:
        path = pending.pop()
        if is_within(path, whole):
            continue
        if not is_folder(root / path):
            if path not in made and not _is_clean_lint_cache(root, path):
                remove(root / path)
        elif path in made or path in leading:
            pending += [f"{path}/{name}" for name in names_in(root / path)]
        elif path.rpartition("/")[2] in names or _is_target(root, path):
            whole.add(path)
        else:
            remove(root / path)
    return whole


def sweep_unlisted(root: Path, kept: Collection[str]) -> None:
    """Remove what git does not list as untracked: a nested `.git`, FIFOs and sockets."""
    for folder, entry, path in _entries(root, {".git", *kept}):
        if entry.name == ".git" or _is_special(entry):
            remove(root / path)
        elif entry.is_dir(follow_symlinks=False):
            # From a read-only folder git could not remove the files of an earlier commit.
            grant(folder, entry.name)


def unblock_git(root: Path) -> None:
    for folder, entry, _ in _entries(root, {".git"}):
        if entry.name in _OPENED_BY_GIT and stat.S_ISFIFO(entry.stat(follow_symlinks=False).st_mode):
            # Opening its other end frees a reader that is waiting already.
            writer = os.open(entry.name, os.O_RDWR | os.O_NONBLOCK, dir_fd=folder)
            os.unlink(entry.name, dir_fd=folder)
            os.close(writer)


def grant_access(root: Path) -> None:
    """Undo a `chmod` that shuts the files' owner out."""
    grant(None, str(root))
    for folder, entry, _ in _entries(root, ()):
        grant(folder, entry.name)


def is_volatile(path: str) -> bool:
    return any(part in VOLATILE for part in path.split("/"))


def void_bytecode(root: Path, changed: Iterable[str]) -> None:
    """Python trusts a .pyc whose source has the same size and the same second."""
    for source in (Path(path) for path in changed if path.endswith(".py")):
        cache = source.with_name("__pycache__")
        # A cache that is shut, or too deep to name, is out of Python's reach too.
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(mode_of(root, str(cache))):
                for name in names_in(root / cache):
                    if name.startswith(f"{source.stem}."):
                        # Emptied, not removed: some repositories track theirs.
                        remove(root / cache / name)
                        (root / cache / name).touch()


def _is_clean_lint_cache(root: Path, path: str) -> bool:
    """ESLint would repeat a cached complaint even after a change to another file has mended it."""
    if path.rpartition("/")[2] != ".eslintcache" or not stat.S_ISREG(mode_of(root, path)):
        return False
    cache = read_untrusted(root / path, root, _LARGEST_LINT_CACHE)
    return cache is not None and not re.search(rb'"(?:error|warning)Count":[1-9]', cache)


def _is_target(root: Path, folder: str) -> bool:
    parent, _, name = folder.rpartition("/")
    return name == "target" and any(os.path.lexists(root / parent / file) for file in _BUILDS_INTO_TARGET)


def _is_special(entry: os.DirEntry[str]) -> bool:
    return not (
        entry.is_file(follow_symlinks=False) or entry.is_dir(follow_symlinks=False) or entry.is_symlink()
    )


def _entries(root: Path, skipped: Collection[str]) -> Iterator[tuple[int, os.DirEntry[str], str]]:
    """With its open parent and its path. A folder may be removed or opened up before it is entered."""
    for prefix, folder, entries in walk(root):
        entries[:] = [entry for entry in entries if prefix + entry.name not in skipped]
        for entry in entries:
            yield folder, entry, prefix + entry.name
