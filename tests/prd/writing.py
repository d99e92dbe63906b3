"""Writing a PRD or a task file, and loading it."""

import textwrap

import pytest

from treadle.errors import TreadleError
from treadle.prd.loader import load_prd

BASE = "goal: Work.\nacceptance_criteria: pytest -q\n"


def load_text(folder, text):
    (folder / "prd.md").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_prd(folder / "prd.md")


def load(folder, keys, base=BASE):
    """`keys` start on line 4 of the file."""
    return load_text(folder, f"---\n{base}{textwrap.dedent(keys).strip()}\n---\n")


def load_tasks(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return load(folder, f"tasks: {name}")


def refusal(read, *args, **keywords):
    with pytest.raises(TreadleError) as caught:
        read(*args, **keywords)
    return str(caught.value)
