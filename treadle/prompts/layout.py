"""The Markdown that prompts are made of."""

import re
from collections.abc import Iterable

from treadle.core.handoff_record import indented
from treadle.protocol.text import one_line


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip()}\n{fence}"


def section(body: str | None, title: str) -> str:
    return f"\n# {title}\n{body}\n" if body else ""


def bullets(items: Iterable[str]) -> str:
    return "\n".join(indented(f"- {item}") for item in items)


def listed(names: Iterable[str], most: int = 20) -> str:
    """The first few, on one line."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(one_line, every[:most])) + more
