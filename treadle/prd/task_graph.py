"""Giving tasks their ids, and making sure that they can be done in some order."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from treadle.prd.problems import nearest
from treadle.prd.schema import MAX_TASKS, Task
from treadle.prd.source import Mistake

_ID_LENGTH = 40


def refuse_too_many(count: int, line: int | None = None) -> None:
    if count > MAX_TASKS:
        raise Mistake(
            line, f"there are {count:,} tasks, and the limit is {MAX_TASKS:,}. Split them over runs."
        )


def with_ids(tasks: Sequence[Task]) -> list[Task]:
    """An id made from the title stays the same when other tasks are added, moved or ticked."""
    taken = {task.id for task in tasks}
    repeats: dict[str, int] = {}
    named = []
    for task in tasks:
        if not task.id:
            made = stem = id_from(task.title)
            while made in taken:
                repeats[stem] = repeats.get(stem, 1) + 1
                made = f"{stem}-{repeats[stem]}"
            taken.add(made)
            task = task.but(id=made)
        named.append(task)
    return named


def id_from(title: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", title.lower()) if not unicodedata.combining(c))
    words = "-".join(re.findall(r"[^\W_]+", letters))
    if words and words.isascii() and len(words) <= _ID_LENGTH:
        return words
    stem = "-".join(re.findall(r"[a-z0-9]+", words))[: _ID_LENGTH - 7].strip("-") or "task"
    return f"{stem}-{hashlib.sha256((words or title).encode(errors='replace')).hexdigest()[:6]}"


def linked(tasks: Sequence[Task], lines: Sequence[int]) -> tuple[Task, ...]:
    """The tasks with each dependency as an exact id. It may be written in another case, or as a title."""
    line_of: dict[str, int] = {}
    for task, line in zip(tasks, lines, strict=True):
        if task.id in line_of:
            raise Mistake(line, f"duplicate task id {task.id!r}: it is also on line {line_of[task.id]}.")
        if not task.id.isprintable():
            raise Mistake(line, f"the task id {task.id!r} must be printable text on one line.")
        line_of[task.id] = line
    id_of = {task.title.casefold(): task.id for task in tasks} | {
        task.id.casefold(): task.id for task in tasks
    }

    def resolved(task: Task, name: str) -> str:
        if found := name if name in line_of else id_of.get(name.casefold()):
            return found
        hint = f" Did you mean {near!r}?" if (near := nearest(name, line_of)) else ""
        raise Mistake(
            line_of[task.id], f"task {task.id!r} has an unknown id in `depends_on`: {name!r}.{hint}"
        )

    def names(task: Task) -> list[str]:
        known = [name for name in task.depends_on if name.casefold() in id_of]
        lists = [name for name in task.depends_on if name.casefold() not in id_of]
        return known + [part.strip() for name in lists for part in name.split(",") if part.strip()]

    result = tuple(
        task.but(depends_on=tuple(dict.fromkeys(resolved(task, n) for n in names(task)))) for task in tasks
    )
    _refuse_cycles(result, line_of)
    return result


def _refuse_cycles(tasks: Sequence[Task], line_of: dict[str, int]) -> None:
    try:
        TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = " -> ".join(cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]])
        raise Mistake(line_of[cycle[0]], f"`depends_on` makes a cycle: {shown}. Remove one link.") from None
    stage_of = {task.id: task.stage for task in tasks if not task.done}
    for task in tasks:
        for other in task.depends_on:
            if not task.done and stage_of.get(other, task.stage) > task.stage:
                raise Mistake(
                    line_of[task.id],
                    f"`depends_on` makes a cycle: {task.id!r} depends on {other!r}, "
                    "which waits for it because its stage is later.",
                )
