"""What can be told of a test file in any language, from its lines and their indentation."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from treadle.checks.protection.additions.faults import alters, reaches_out, redefines

_MARK = re.compile(r"\s*(?:@\w[^{]*|#\[.*|\[\w.*\])$")
_CLOSING = re.compile(r"\s*(?:[)\]}]|end\b|\{\s*$)")
_OPENS_A_TEST = re.compile(
    r"""\s*(?:@test\ |(?:x?it|test|describe|context|specify|group|TEST(?:_[A-Z]+)?)\s*[("']
      | (?:\w+\ )*[tT]est\w*\s*(?:\(|$) | @\w*Test\b | \#\[test | \[(?:Test|Fact|Theory))""",
    re.VERBOSE,
)
_IMPORT = re.compile(r"(?:import|from|using|use|require|require_relative|alias|#include)\b[^*]*")
_COMMENT = re.compile(r"\s*(?://|#(?![\[!])|$)")


class Definition(NamedTuple):
    marks: list[str]
    """The lines of its decorators or attributes."""
    body: list[str]


def require_additions(old: str, new: str) -> None:
    """Whole tests, between the others and no deeper than they are; imports; comments."""
    before, after = ([row.rstrip() for row in text.splitlines() if row.strip()] for text in (old, new))
    deepest = max((_depth(row) for row in before if _OPENS_A_TEST.match(row)), default=0)
    kept = position = 0
    while position < len(after):
        row, size = after[position], 1
        unit = _unit(after, position) if _OPENS_A_TEST.match(row) or _MARK.match(row) else []
        heading = next((one for one in unit if not _MARK.match(one)), None)
        is_new_test = heading and heading not in before and any(map(_OPENS_A_TEST.match, unit))
        if is_new_test and _depth(row) <= deepest and not (kept and _MARK.match(before[kept - 1])):
            following = before[kept] if kept < len(before) else ""
            if _depth(following) > _depth(row):
                raise alters(following)
            size = len(unit)
        elif kept < len(before) and row == before[kept]:
            kept += 1
        elif heading in before and kept == len(before):
            raise redefines(heading or row)
        elif not (_IMPORT.fullmatch(row) or _COMMENT.match(row)):
            raise alters(before[kept]) if kept < len(before) else reaches_out(row)
        position += size
    if kept < len(before):
        raise alters(before[kept])


def definitions(text: str, name: str) -> list[Definition]:
    """Of each test that has this name or title."""
    rows, word = [row.rstrip() for row in text.splitlines() if row.strip()], re.escape(name)
    opening = re.compile(
        rf"""\b(?:def|func|fn|void|function)\s+{word}\b|^\s*[\w.]+\s*\(?\s*["'`]{word}["'`]"""
    )
    found = []
    for position in (n for n, row in enumerate(rows) if opening.search(row)):
        start = position
        for earlier in range(position - 1, -1, -1):
            # A decorator may go on over deeper lines.
            if _depth(rows[earlier]) == _depth(rows[position]) and _MARK.match(rows[earlier]):
                start = earlier
            elif not _goes_on(rows[earlier], _depth(rows[position])):
                break
        found.append(Definition(rows[start:position], _unit(rows, position)))
    return found


def _unit(rows: Sequence[str], start: int) -> list[str]:
    """A row with those that belong to it. After a decorator, that is all of what it decorates."""
    depth = _depth(rows[start])
    unit = [rows[start], *takewhile(lambda row: _goes_on(row, depth), rows[start + 1 :])]
    end = start + len(unit)
    return unit + _unit(rows, end) if _MARK.match(rows[start]) and end < len(rows) else unit


def _goes_on(row: str, depth: int) -> bool:
    return _depth(row) > depth or (_depth(row) == depth and bool(_CLOSING.match(row)))


def _depth(row: str) -> int:
    return len(row) - len(row.lstrip())
