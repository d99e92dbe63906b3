"""What every reader gives."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from treadle.prd.nodes import Node
from treadle.prd.schema import Task

DONE_WORDS = frozenset(
    {"true", "yes", "done", "complete", "completed", "passes", "passed", "passing", "pass"}
    | {"closed", "finished", "implemented", "verified", "merged"}
)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Entry:
    task: Task
    line: int
    # The edits that mark an open task as done, or a done one as open.
    flip: tuple[Edit, ...]
    # The task's `acceptance_criteria` and `agent`, where the file gives them in treadle's own terms.
    own_keys: Node | None = None


@dataclass(frozen=True)
class TaskFile:
    entries: tuple[Entry, ...]
    # What the file says that it is about.
    subject: str = ""
    warnings: tuple[str, ...] = ()
    # The list that was asked for, where a file can hold several.
    tag: str | None = None

    @property
    def tasks(self) -> tuple[Task, ...]:
        return tuple(entry.task for entry in self.entries)

    def with_tasks(self, tasks: Iterable[Task]) -> "TaskFile":
        entries = (replace(entry, task=task) for entry, task in zip(self.entries, tasks, strict=True))
        return replace(self, entries=tuple(entries))


def passed_over(lines: list[int], why: str) -> tuple[str, ...]:
    if not lines:
        return ()
    shown = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    items, where = ("item", "line") if len(lines) == 1 else ("items", "lines")
    return (f"passed over {len(lines)} {items} {why} ({where} {shown}).",)
