"""The Markdown that prompts are made of."""

import re
from collections.abc import Sequence

from treadle.core import handoff_record as handoffs
from treadle.prd.schema import Criterion


def criteria_list(criteria: Sequence[Criterion]) -> str:
    def line(criterion: Criterion) -> str:
        often = f" (must pass {criterion.repeat} times in a row)" if criterion.repeat > 1 else ""
        if criterion.holdout:
            return f"- {criterion.name} (a hidden check: you learn only whether it passes){often}"
        named = "" if criterion.name == criterion.run else f"{criterion.name}: "
        return f"- {named}`{criterion.run}`{often}"

    return "\n".join(map(line, criteria))


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip()}\n{fence}"


def section(title: str, body: str) -> str:
    return f"# {title}\n{body}" if body else ""


def bullets(items: Sequence[str]) -> str:
    return "\n".join(handoffs.indented(f"- {item}") for item in items)


def join(parts: Sequence[str]) -> str:
    return "\n\n".join(part for part in parts if part)
