"""One file's patch as HTML: numbered, in syntax colours, and a page at a time."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Token, _TokenType

from treadle.protocol.text import visible
from treadle.storage.secrets import redact

PAGE = 1_000
CONTEXT = 100
"""Lines to ask git for around a change. Three are shown; the rest tell code from a long string."""

_SHOWN_CONTEXT = 3
# Some lexers take quadratic time in a line's length.
_LONGEST_COLOURED = 500
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_DEFINITION = re.compile(r"\s*(?:(?:async|pub|export) )?(?:def|class|func|fn|function) \w+ ?[(:{<]")
_CLASSES = {"+": ' class="add"', "-": ' class="del"', " ": ""}
_COLOURS = [
    (Token.Comment, "c"),
    (Token.Keyword, "k"),
    (Token.Operator.Word, "k"),
    (Token.Name.Tag, "k"),
    (Token.Generic.Heading, "k"),
    (Token.Generic.Subheading, "k"),
    (Token.String, "s"),
    (Token.Number, "n"),
    (Token.Name.Builtin, "n"),
    (Token.Name.Attribute, "n"),
    (Token.Name.Function, "f"),
    (Token.Name.Class, "f"),
    (Token.Name.Decorator, "f"),
]


class _Line(NamedTuple):
    mark: str
    """As in a patch. `@` starts a hunk."""
    number: int
    text: str


class Patch:
    def __init__(self, path: str, patch: str) -> None:
        self._name = PurePosixPath(path).name
        self._lines = list(_read(patch))
        reach = range(-_SHOWN_CONTEXT, _SHOWN_CONTEXT + 1)
        near = {at + step for at, line in enumerate(self._lines) if line.mark in "+-" for step in reach}
        self._shown = [at for at, line in enumerate(self._lines) if at in near and line.mark != "@"]

    @property
    def pages(self) -> int:
        return -(-len(self._shown) // PAGE)

    def page(self, index: int, *, coloured: bool, longest: int) -> Markup:
        """Lines are cut at `longest` characters."""
        shown, stretches = self._shown[index * PAGE : (index + 1) * PAGE], []
        for _, run in groupby(enumerate(shown), key=lambda pair: pair[1] - pair[0]):
            places = [at for _, at in run]
            colours = self._colours(places[0], places[-1]) if coloured else {}
            stretches.append("".join(self._row(at, colours.get(at), longest) for at in places))
        return Markup("<hr>".join(stretches))

    def _row(self, at: int, coloured: str | None, longest: int) -> str:
        mark, number, text = self._lines[at]
        cut = f" [… cut from {len(text):,} characters]" if len(text) > longest else ""
        words = coloured or html.escape(_seen(text[:longest]) + cut, quote=False)
        return f'<div{_CLASSES[mark]} data-n="{number}">{words}</div>'

    def _colours(self, first: int, last: int) -> dict[int, str]:
        """Each side is read as the file that it is, from a line that is surely in no string or comment."""
        if (lexer := _lexer_for(self._name)) is None:
            return {}
        start = first
        while start > max(first - CONTEXT, 1) and not _DEFINITION.match(self._lines[start].text):
            start -= 1
        found: dict[int, str] = {}
        for marks in ("- ", "+ "):
            side = [at for at in range(start, last + 1) if self._lines[at].mark in marks]
            if marks == "+ " or any(self._lines[at].mark == "-" for at in side):
                texts = (self._lines[at].text for at in side)
                lines = [_seen(text) if len(text) <= _LONGEST_COLOURED else "" for text in texts]
                found |= zip(side, _coloured(lexer, lines), strict=False)
        return found


def _read(patch: str) -> Iterator[_Line]:
    old = new = 0
    for line in redact(patch).split("\n"):
        mark = line[:1]
        if mark == "@" and (hunk := _HUNK.match(line)):
            old, new = int(hunk[1]), int(hunk[2])
            yield _Line(mark, 0, "")
        elif mark in _CLASSES:
            yield _Line(mark, old if mark == "-" else new, line[1:])
            old, new = old + (mark != "+"), new + (mark != "-")


def _seen(text: str) -> str:
    """A character that hides or reorders code is written as its number."""
    return visible(text.rstrip(" \t\r"))


def _coloured(lexer: Lexer, lines: Sequence[str]) -> list[str]:
    parts = []
    for kind, text in lexer.get_tokens("\n".join(lines) + "\n"):
        colour, pieces = _colour_of(kind), html.escape(text, quote=False).split("\n")
        parts.append("\n".join(f'<i class="{colour}">{one}</i>' if colour and one else one for one in pieces))
    return "".join(parts).split("\n")


@cache
def _colour_of(kind: _TokenType) -> str:
    return next((colour for family, colour in _COLOURS if kind[: len(family)] == family), "")


@lru_cache(maxsize=1024)
def _lexer_for(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found(stripnl=False) if found else None
