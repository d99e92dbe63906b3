"""Finds new files that are a protected one under another spelling, on a file system that ignores case."""

import unicodedata
from collections.abc import Callable, Collection, Iterable

from treadle.git.copies.cleanup import parents


def twins_among(
    new: Collection[str], known: Iterable[str], is_guarded: Callable[[str], bool], *, ignores_case: bool
) -> dict[str, str]:
    """Each with the guarded path that it would overwrite or stand for, given those that are `known`.

    The branch may be checked out anywhere, so a twin of a known path counts on every machine.
    """
    wanted = {_folded(step) for path in new for step in (path, *parents(path))}
    spellings: dict[str, str] = {}
    files: dict[str, list[str]] = {}
    for path in known:
        for step in (path, *parents(path)):
            if (key := _folded(step)) in wanted:
                spellings.setdefault(key, step)
                files.setdefault(key, []).append(path)

    def clashes(path: str) -> Iterable[str]:
        # With a file or a folder in its own place, and with a file in the place of one of its folders.
        yield from (file for file in files.get(_folded(path), ()) if not f"{file}/".startswith(f"{path}/"))
        for folder in parents(path):
            there = spellings.get(_folded(folder), folder)
            if there != folder:
                yield there + path[len(folder) :]
                yield from [there] if there in files[_folded(folder)] else ()
        # `Conftest.py` or `PYTEST.INI` would be read as what may not be added.
        if ignores_case and not is_guarded(path):
            folder, slash, name = path.rpartition("/")
            yield from (path.lower(), folder + slash + name.lower())

    return {path: twin for path in new if (twin := next(filter(is_guarded, clashes(path)), None))}


def _folded(path: str) -> str:
    """macOS also takes the two ways to write an accent for one."""
    return unicodedata.normalize("NFD", path).casefold()
