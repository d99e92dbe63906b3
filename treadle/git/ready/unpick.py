"""Taking one change out of a text that has changed since. Unlike a merge, it minds no neighbouring line."""

from difflib import SequenceMatcher


def unpick(text: bytes, before: bytes, after: bytes) -> bytes | None:
    """`text` without the change from `before` to `after`, or None where that is no longer in it whole."""
    if b"\0" in text + before + after:
        return None
    now, old, new = (one.splitlines(keepends=True) for one in (text, before, after))
    places = {
        start + offset: moved + offset
        for start, moved, size in SequenceMatcher(None, new, now).get_matching_blocks()
        for offset in range(size)
    }
    limit = len(now)
    for kind, start, end, old_start, old_end in reversed(SequenceMatcher(None, new, old).get_opcodes()):
        if kind == "equal":
            continue
        place = _find(now, new[start:end], places.get(start)) if start < end else _gap(places, start)
        if place is None or place + end - start > limit:
            return None
        now[place : place + end - start], limit = old[old_start:old_end], place
    return b"".join(now)


def _find(lines: list[bytes], wanted: list[bytes], expected: int | None) -> int | None:
    def is_at(place: int) -> bool:
        return lines[place] == wanted[0] and lines[place : place + len(wanted)] == wanted

    if expected is not None and expected < len(lines) and is_at(expected):
        return expected
    # Blank lines match in many ways, so the alignment may have gone astray.
    found = list(filter(is_at, range(len(lines))))
    return found[0] if len(found) == 1 else None


def _gap(places: dict[int, int], line: int) -> int | None:
    """Where the gap before `line` is now."""
    if line - 1 in places:
        return places[line - 1] + 1
    return places.get(line, None if line else 0)
