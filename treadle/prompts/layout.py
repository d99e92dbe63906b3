"""The Markdown that prompts are made of."""

import re
from collections.abc import Iterable

from treadle.core.handoff_record import indented


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip()}\n{fence}"


def section(body: str | None, title: str) -> str:
    return f"\n# {title}\n{body}\n" if body else ""


def bullets(items: Iterable[str]) -> str:
    return "\n".join(indented(f"- {item}") for item in items)
