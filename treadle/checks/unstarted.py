"""Tells a check that never came to judge anything from one that judged the work and failed it."""

import re

from treadle.core.results import CheckResult
from treadle.protocol.text import one_line

_CANNOT_RUN = (126, 127)
_SIGN = re.compile(
    r"command not found|: not found$|No module named '?(?:pytest|unittest|mypy|ruff)\b|can't open file"
    r"|(?:unknown|unrecognized|invalid|unexpected|bad) (?:cli )?(?:option|argument|flag|parameter)"
    r"|flag provided but not defined|no such (?:sub)?command|Missing script|Command \S+ not found"
    r"|No rule to make target|file or directory not found|syntax error near|where commands run, is gone",
    re.IGNORECASE,
)
# A runner that refuses its command line says so at once. In more output, the words are a test's own.
_LINES_OF_A_REFUSAL = 20


def why_unstarted(result: CheckResult) -> str:
    """The line that says so. Empty if it started, or may have."""
    tests = result.tests
    if result.passed or result.exit_code is None or (tests and tests.passed + tests.failed + tests.skipped):
        return ""
    lines = [line.strip() for line in result.output.splitlines() if line.strip()]
    sign = next(filter(_SIGN.search, lines), "")
    if result.exit_code in _CANNOT_RUN:
        return one_line(sign or "".join(lines[-1:]) or f"exit code {result.exit_code}")
    return one_line(sign) if len(lines) <= _LINES_OF_A_REFUSAL else ""
