"""A change to an existing test, which only a person can accept, and their answer."""

from collections.abc import Sequence
from datetime import datetime

from treadle.protocol.text import one_line
from treadle.protocol.value import Value


class Answer(Value):
    change: str
    """The id of what was shown. So an answer never stands for another diff."""
    approved: bool
    actor: str
    time: datetime


class ChangedTest(Value):
    id: str
    path: str
    why: str
    task_ids: tuple[str | None, ...] = ()
    """None is the run's own goal."""
    diff: str = ""
    """From the frozen version. It is safe to show, and hides no character."""
    whole: bool = False
    mode: str = ""
    blob: str = ""
    """Empty where the file is deleted."""
    given_up: str = ""
    """A commit with the run's side of a conflict, where none of that was kept. The diff is from there."""
    answer: Answer | None = None

    @property
    def lines(self) -> list[str]:
        return self.diff.split("\n") if self.diff else []


def waiting(changes: Sequence[ChangedTest]) -> str:
    """The halt's detail."""
    paths = one_line(", ".join(change.path for change in changes), 300)
    return f"The checks pass, but only you can accept a change to an existing test: {paths}."
