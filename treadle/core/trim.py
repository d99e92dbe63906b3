"""Cuts a check's output down to what helps an agent: how it ended, then the failures."""

import re
from itertools import groupby

LIMIT = 4_000
_LINE_END = 120
_GAP_ROOM = 32
_FAILURE = re.compile(
    r"^(?:E  |> |_{3,} .* _{3,}$|Traceback|\s*(?:not ok|--- FAIL|[✖✗●]))"
    r"|\b(?:FAIL|FAILED|ERROR|panic|panicked|fatal)\b|(?:[Ee]rror|Exception)(?:\[\w+\]| TS\d+)?(?::|$)"
)
_SUCCESS = re.compile(r"\bPASSED\b|\.\.\. ok$|^\s*(?:ok |[✔✓]|--- PASS)")


def trim(output: str, limit: int = LIMIT) -> str:
    """At most `limit` characters, in their order, with each gap marked."""
    output = output.strip("\n")
    if len(output) <= limit:
        return output
    lines = [_cut(line) for line, _ in groupby(output.splitlines())]
    last = len(lines) - 1
    failures = [n for n, line in enumerate(lines) if _FAILURE.search(line) and not _SUCCESS.search(line)]
    around_failures = [near for n in failures for near in range(max(n - 1, 0), min(n + 3, last) + 1)]
    from_the_end = range(last, -1, -1)

    kept: set[int] = set()
    size = _GAP_ROOM
    for wanted, share in [
        (from_the_end[:1], 1),
        (from_the_end, 0.25),
        (around_failures, 0.9),
        (range(last)[:3], 1),
        (from_the_end, 1),
    ]:
        for n in wanted:
            if n not in kept:
                cost = len(lines[n]) + 1 + (0 if kept & {n - 1, n + 1} else _GAP_ROOM)
                if size + cost > limit * share:
                    break
                kept.add(n)
                size += cost

    shown: list[str] = []
    for is_kept, run in groupby(range(len(lines)), kept.__contains__):
        stretch = [lines[n] for n in run]
        shown += stretch if is_kept else [f"[… {len(stretch)} lines left out]"]
    return "\n".join(shown)


def _cut(line: str) -> str:
    return line if len(line) <= 3 * _LINE_END else f"{line[: 2 * _LINE_END]}…{line[-_LINE_END:]}"
