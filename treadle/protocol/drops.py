"""Changes that an agent made and that do not reach the branch."""

from collections.abc import Sequence

from treadle.protocol.text import one_line
from treadle.protocol.value import Value

PROTECTED = "it is protected"


class Drop(Value):
    path: str
    why: str = PROTECTED
    """A clause in lower case with no full stop, fit for the agent, a person and a commit message."""


def described(drops: Sequence[Drop], most: int = 20) -> str:
    """On one line, with each reason said once."""
    paths: dict[str, list[str]] = {}
    for drop in drops[:most]:
        paths.setdefault(drop.why, []).append(one_line(drop.path))
    groups = [f"{', '.join(group)} ({one_line(why, 400)})" for why, group in paths.items()]
    return "; ".join(groups + ([f"and {len(drops) - most:,} more"] if len(drops) > most else []))
