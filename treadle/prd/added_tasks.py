"""Tasks that join a run's plan while it goes on."""

from collections.abc import Sequence

from treadle.errors import TreadleError
from treadle.prd.schema import MAX_TASKS, LoadedPrd, Task
from treadle.prd.task_graph import with_ids
from treadle.protocol.text import one_line


def task_from(text: str) -> Task:
    """Its first line is the title."""
    text = text.strip()
    title = one_line(text.partition("\n")[0])
    return Task(id="", title=title, description="" if title == text else text)


def with_added(loaded: LoadedPrd, tasks: Sequence[Task]) -> LoadedPrd:
    """They come last, and those without an id get one."""
    known = loaded.prd.tasks
    if len(known) + len(tasks) > MAX_TASKS:
        raise TreadleError(f"A run takes {MAX_TASKS:,} tasks at most. Start a new one for the rest.")
    last_stage = max((task.stage for task in known), default=0)
    planned = with_ids([*known, *(task.but(stage=max(task.stage, last_stage)) for task in tasks)])
    added = (*loaded.added, *(task.id for task in planned[len(known) :]))
    return loaded.but(prd=loaded.prd.but(tasks=tuple(planned)), added=added)


def keeping_added(old: LoadedPrd, new: LoadedPrd) -> LoadedPrd:
    """`new` with the tasks that were added to `old`, but for those that it now lists itself."""
    ids, titles = {task.id for task in new.prd.tasks}, {task.title for task in new.prd.tasks}
    kept = [t for t in old.prd.tasks if t.id in old.added and t.id not in ids and t.title not in titles]
    ids |= {task.id for task in kept}
    return with_added(new, [t.but(depends_on=tuple(n for n in t.depends_on if n in ids)) for t in kept])
