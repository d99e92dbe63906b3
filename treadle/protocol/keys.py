"""What tells one turn from another: its iteration, its try at that, and its role."""

from typing import Literal

RoleName = Literal["plan", "test", "work", "review"]
"""Each has its row in `prompts/roles.py`."""


def role_suffix(role: RoleName) -> str:
    """Only a review is an iteration's second turn. Any other role opens its iteration."""
    return "-review" if role == "review" else ""


def try_suffix(try_number: int) -> str:
    return "" if try_number == 1 else f"-try{try_number}"
