"""What a repository's maintainers have written for agents: AGENTS.md, CLAUDE.md and what those bring in."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from treadle.git.store import Store
from treadle.git.trees import SYMLINK, Entry
from treadle.prompts.briefing import Instructions
from treadle.protocol.text import one_line, plain

MOST_CHARACTERS = 16_000
_MOST_FILES = 16
_LARGEST_FILE = 1 << 20
_NAMES = ("agents.md", "claude.md", ".claude/claude.md")
_RULES = ".claude/rules/"
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")
_CODE = re.compile(r"(`+).*?\1", re.DOTALL)
_FOR_SOME_PATHS = re.compile(r"---\n(?:(?!---).*\n)*paths:")


async def instructions_in(
    store: Store, entries: Mapping[str, Entry], workdirs: Sequence[str]
) -> tuple[tuple[Instructions, ...], tuple[str, ...]]:
    """Those that hold in `workdirs`, from the root down, and the paths of all others."""
    named = [path for path in entries if path.lower().endswith(".md") and _home_of(path) is not None]
    queue = [path for top in reversed(workdirs) for path in named if _home_of(path) == top]
    texts: dict[str, str] = {}
    read: set[str] = set()
    for path in queue:  # which grows by links and imports
        if path in read or len(read) == _MOST_FILES:
            continue
        async for _, content in store.blobs([entries[path].oid], _LARGEST_FILE):
            text = plain(content.decode("utf-8-sig", errors="replace")).strip()
            if _RULES in path and _FOR_SOME_PATHS.match(text):
                continue
            read.add(path)
            is_link = entries[path].mode == SYMLINK
            for name in [text] if is_link else _IMPORT.findall(_CODE.sub("", text)):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
                queue += [target] if target in entries else []
            if not is_link and _IMPORT.sub("", text).strip() and text not in texts.values():
                texts[path] = text
    others = (path for path in dict.fromkeys([*queue, *named]) if path not in read)
    return _within_the_limit(texts), tuple(path for path in others if entries[path].mode != SYMLINK)


def _home_of(path: str) -> str | None:
    """The folder that it speaks for, if it is such a file."""
    lower = f"/{path.lower()}"
    places = [lower.find(f"/{_RULES}"), *(lower.rfind(f"/{n}") for n in _NAMES if lower.endswith(f"/{n}"))]
    found = [place for place in places if place >= 0]
    return (path[: max(min(found) - 1, 0)] or ".") if found else None


def _within_the_limit(texts: Mapping[str, str]) -> tuple[Instructions, ...]:
    """The room is shared evenly, so that a long file crowds out no short one."""
    room, kept = MOST_CHARACTERS, {}
    for done, path in enumerate(sorted(texts, key=lambda path: len(texts[path]))):
        text, share = texts[path], room // (len(texts) - done)
        kept[path] = text if len(text) <= share else text[:share].rpartition("\n")[0] or text[:share]
        room -= len(kept[path])
    return tuple(
        Instructions(path=one_line(path), text=kept[path], is_cut=kept[path] != text)
        for path, text in texts.items()
    )
