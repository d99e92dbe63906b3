"""Carries a test writer's change over to a file that others have added to since. It never conflicts.

Two lanes that add tests both do so at the end of the file, and widen the same import, where git gives up.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple


class _Edit(NamedTuple):
    start: int
    end: int
    is_ours: bool
    new: Sequence[bytes]


def transplant(old: bytes, new: bytes, onto: bytes) -> bytes:
    """`onto` with the change from `old` to `new`. Where both add at one place, the change comes second."""
    lines = [text.splitlines(keepends=True) for text in (old, new, onto)]
    return b"".join(_merged(*lines, by_words=False))


def _merged(old: list[bytes], new: list[bytes], onto: list[bytes], *, by_words: bool) -> Iterator[bytes]:
    position = 0
    for group in _overlapping(sorted([*_edits(old, onto, ours=False), *_edits(old, new, ours=True)])):
        start, end = group[0].start, max(edit.end for edit in group)
        yield from old[position:start]
        position = end
        before = b"".join(old[start:end])
        theirs, ours = (_applied(old, start, end, [e for e in group if e.is_ours == n]) for n in (0, 1))
        if before in (ours, theirs) or ours == theirs:
            yield theirs if ours == before else ours
        elif before and not by_words:
            words = (re.findall(rb"\w+|\W", text) for text in (before, ours, theirs))
            yield from _merged(*words, by_words=True)
        else:
            yield theirs + ours
    yield from old[position:]


def _edits(old: list[bytes], new: list[bytes], *, ours: bool) -> Iterator[_Edit]:
    for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield _Edit(start, end, ours, new[first:last])


def _overlapping(edits: list[_Edit]) -> list[list[_Edit]]:
    groups: list[list[_Edit]] = []
    for edit in edits:
        if groups and any(edit.start < other.end or edit[:2] == other[:2] for other in groups[-1]):
            groups[-1].append(edit)
        else:
            groups.append([edit])
    return groups


def _applied(old: list[bytes], start: int, end: int, edits: list[_Edit]) -> bytes:
    pieces: list[bytes] = []
    for edit in edits:
        pieces += [*old[start : edit.start], *edit.new]
        start = edit.end
    return b"".join([*pieces, *old[start:end]])
