"""The task plan: which tasks are ready, and which wait for one that is stuck."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from treadle.prd.schema import Prd, Task
from treadle.protocol.standing import FINISH, Effort, Standing
from treadle.protocol.tasks import TaskStatus, all_closed, is_closed, mark, status_of
from treadle.protocol.value import Value


class TaskLine(Value):
    id: str
    title: str
    status: TaskStatus


def task_at(prd: Prd, index: int) -> Task | None:
    return None if index < 0 else prd.tasks[index]


def closed_status(task: Task) -> TaskStatus:
    return "verified" if task.acceptance_criteria else "claimed"


def initial(tasks: Sequence[Task]) -> str:
    return "".join(closed_status(task)[0] if task.done else "o" for task in tasks)


def lines(tasks: Sequence[Task], statuses: str) -> list[TaskLine]:
    """A planner's tasks are in the PRD a moment before they are in the checkpoint."""
    return [
        TaskLine(id=task.id, title=task.title, status=status_of(statuses, n))
        for n, task in enumerate(tasks[: len(statuses)])
    ]


def ready(tasks: Sequence[Task], statuses: str, limit: int, begun: Container[int] = ()) -> tuple[int, ...]:
    """Open tasks that wait for nothing: those `begun` first, then by priority and the file's order."""
    if all_closed(statuses):
        return (FINISH,)
    unfinished = [index for index in range(len(tasks)) if not is_closed(statuses, index)]
    unfinished_ids = {tasks[index].id for index in unfinished}
    stage = min(tasks[index].stage for index in unfinished)
    free = [
        index
        for index in unfinished
        if statuses[index] == "o"
        and tasks[index].stage == stage
        and unfinished_ids.isdisjoint(tasks[index].depends_on)
    ]
    free.sort(key=lambda n: (n not in begun, tasks[n].priority is None, tasks[n].priority or 0))
    return tuple(free[:limit])


def set_aside(tasks: Sequence[Task], statuses: str, index: int) -> str:
    """Set a task aside, with every open task that waits for it."""
    dependants = defaultdict(list)
    for position, task in enumerate(tasks):
        for needed in task.depends_on:
            dependants[needed].append(position)
    pending = [index, *(n for n, task in enumerate(tasks) if task.stage > tasks[index].stage)]
    stuck: set[int] = set()
    while pending:
        position = pending.pop()
        if position not in stuck and statuses[position] == "o":
            stuck.add(position)
            pending += dependants[tasks[position].id]
    return mark(statuses, stuck, "set_aside")


def carry_over(old: Sequence[Task], statuses: str, new: Sequence[Task]) -> str:
    """The statuses for an amended task list: a closed task stays closed while its id and title stay."""
    closed = {(task.id, task.title) for index, task in enumerate(old) if is_closed(statuses, index)}
    return initial([t.but(done=True) if (t.id, t.title) in closed else t for t in new])


def moves(old: Sequence[Task], new: Sequence[Task]) -> dict[int, int]:
    """Where each task stands in an amended list, by its id."""
    places = {task.id: index for index, task in enumerate(new)}
    return {FINISH: FINISH} | {index: places[task.id] for index, task in enumerate(old) if task.id in places}


def reopen(prd: Prd, standing: Standing, tasks: Sequence[int]) -> Standing:
    """Closing a task counts as progress, so tasks that keep breaking each other are set aside in the end."""
    if not tasks:
        return standing
    if standing.reopenings < prd.stagnation.iterations:
        return standing.but(tasks=mark(standing.tasks, tasks, "open"), reopenings=standing.reopenings + 1)
    statuses = mark(standing.tasks, tasks, "open")
    for task in tasks:
        statuses = set_aside(prd.tasks, statuses, task)
    stalled = f"Later work has broken or undone closed tasks {standing.reopenings + 1} times."
    return standing.but(tasks=statuses, stalled=stalled)


def carry_efforts(old: Prd, efforts: Mapping[int, Effort], new: Prd) -> dict[int, Effort]:
    """A task keeps its work by its id. Under another title, that work no longer counts as finishing it."""
    places, carried = moves(old.tasks, new.tasks), {}
    for index in efforts.keys() & places.keys():
        effort, place = efforts[index], places[index]
        retitled = index != FINISH and old.tasks[index].title != new.tasks[place].title
        carried[place] = (
            effort.but(awaits_review=False, changed_files=False, draft=None, dispute="")
            if retitled
            else effort
        )
    return dict(sorted(carried.items()))


def ready_tasks(prd: Prd, standing: Standing) -> tuple[int, ...]:
    if standing.goal_first or standing.is_merging or standing.unplanned:
        return (FINISH,)
    # Twice the lanes, because as many as there are lanes may be in hand already.
    return ready(prd.tasks, standing.tasks, limit=2 * prd.parallel, begun=standing.efforts)
