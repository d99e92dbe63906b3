"""A repository's files in a few lines, so that a fresh context need not pay to list them."""

import posixpath
import re
from collections.abc import Container, Iterable

from treadle.protocol.text import counted, one_line

_MOST_FOLDERS = 9
_OF_THEM_TESTS = 3
_NAMES_IN_EACH = 24
_MOST_AROUND = 8
_NO_CODE = re.compile(
    r"(?i).*\.(?:png|jpe?g|gif|svg|ico|webp|woff2?|ttf|[mp]o|json|csv|xml|txt|snap|golden|gz|zip)"
)


def file_map(paths: Iterable[str], tests: Container[str] = (), workdir: str = ".") -> str:
    """A line for the root, and for each of the folders that hold the most code and the most tests."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        if "/." not in f"/{path}":
            folder, name = posixpath.split(path)
            folders.setdefault(folder, []).append(name)
    tops = [top for top in dict.fromkeys(["", workdir]) if top in folders]
    code = {folder: [n for n in names if not _NO_CODE.fullmatch(n)] for folder, names in folders.items()}
    ranked = sorted(
        (
            folder
            for folder in folders
            if folder not in tops and (code[folder] or len(folders) <= _MOST_FOLDERS)
        ),
        key=lambda folder: (not folder.startswith(f"{workdir}/"), -len(code[folder])),
    )
    of_tests = {folder for folder in ranked if all(f"{folder}/{name}" in tests for name in folders[folder])}
    shown = [*tops, *[folder for folder in ranked if folder in of_tests][:_OF_THEM_TESTS]]
    shown += [folder for folder in ranked if folder not in of_tests][: _MOST_FOLDERS - len(shown)]

    def line(folder: str) -> str:
        names = folders[folder]
        more = f" (and {len(names) - _NAMES_IN_EACH:,} more)" if len(names) > _NAMES_IN_EACH else ""
        return one_line(f"{folder or '.'}/: {' '.join(names[:_NAMES_IN_EACH])}", 1_000) + more

    return "\n".join([*map(line, sorted(shown)), *_the_rest(folders.keys() - shown, shown)])


def _the_rest(left: set[str], shown: list[str]) -> list[str]:
    """Each is named as far as the first folder that the map does not pass through."""
    if not left:
        return []
    known = {folder.rsplit("/", up)[0] for folder in shown for up in range(folder.count("/") + 1)}

    def way_to(folder: str) -> str:
        steps = folder.split("/")
        return next(
            (way for n in range(len(steps)) if (way := "/".join(steps[: n + 1])) not in known), folder
        )

    ways = sorted(set(map(way_to, left)), key=lambda way: (way.count("/"), way))
    named = " ".join(f"{way}/" for way in ways[:_MOST_AROUND]) + (" …" if ways[_MOST_AROUND:] else "")
    return [one_line(f"And {counted(len(left), 'more folder')}, in {named}", 1_000)]
