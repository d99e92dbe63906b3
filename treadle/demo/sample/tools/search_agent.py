"""A stand-in for an agent. It is no model, and it knows no answers.

Given a Python file, it tries every change of one token, runs the tests on each, and keeps the change
that mends the most tests while breaking none. One run is one iteration, so it mends one bug.
"""

import io
import json
import os
import sys
import tokenize
import types
from pathlib import Path

from run_tests import run_tests

LOOKALIKES = [
    ["+", "-", "*", "//", "%"],
    ["<", "<=", ">", ">=", "==", "!="],
    ["and", "or"],
    ["min", "max"],
    ["any", "all"],
    ["True", "False"],
]


def replacements(token):
    if token.isdigit():
        return [str(int(token) + 1), str(int(token) - 1)]
    return [other for group in LOOKALIKES if token in group for other in group if other != token]


def candidates(source):
    """Each text that differs from `source` in one token, with a description of the change."""
    lines = source.splitlines(keepends=True)
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        (row, start), (_, end) = token.start, token.end
        for new in replacements(token.string):
            line = lines[row - 1][:start] + new + lines[row - 1][end:]
            yield "".join([*lines[: row - 1], line, *lines[row:]]), f"{token.string} to {new} on line {row}"


def passing_tests(name, source):
    module = sys.modules[name] = types.ModuleType(name)
    try:
        exec(source, vars(module))
    except Exception:
        return set()
    return {test for test, failure in run_tests().items() if not failure}


def main(path):
    source = path.read_text()
    before = passing_tests(path.stem, source)
    tried = [(passing_tests(path.stem, text), text, change) for text, change in candidates(source)]
    better = [candidate for candidate in tried if candidate[0] > before]
    if better:
        _, text, change = max(better, key=lambda candidate: len(candidate[0]))
        path.write_text(text)
        status, summary = "continue", f"Changed {change} of {path}, the best of {len(tried)} edits"
    else:
        status, summary = "blocked", f"None of {len(tried)} one-token changes to {path} mends a test"
    handoff = {"status": status, "summary": f"{summary} (no model)."}
    Path(os.environ["TREADLE_HANDOFF_FILE"]).write_text(json.dumps(handoff))
    print(handoff["summary"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
