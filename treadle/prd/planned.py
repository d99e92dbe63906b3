"""A planner's tasks: made sound, and written to a file that a person can edit and hand back."""

from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from treadle.prd.front_matter import keys_in
from treadle.prd.loader import tasks_in_place
from treadle.prd.problems import validated
from treadle.prd.schema import Section, Task, Tasks
from treadle.prd.source import MIB, Mistake, mistakes_in, read_source
from treadle.prd.spellings import Texts
from treadle.prd.task_graph import linked, with_ids
from treadle.protocol.handoff import PlannedTask

MOST_PLANNED = 100
_HEADING = """\
# Edit, add or remove tasks here, then run `treadle resume {run_id}`.
# A task takes every key that it does in a PRD, such as `acceptance_criteria`.
"""


class _Plan(Section):
    tasks: Tasks = ()
    assumptions: Texts = ()


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else ">" if len(data) > 80 else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def sound_tasks(planned: Sequence[PlannedTask], taken: Collection[str]) -> tuple[Task, ...]:
    """Raises a Mistake, in words for the planner. `taken` are the ids of the run's other tasks."""
    if not planned:
        raise Mistake(None, 'the handoff has no "tasks".')
    if len(planned) > MOST_PLANNED:
        raise Mistake(None, f"there are {len(planned):,} tasks, and the limit is {MOST_PLANNED}.")
    if untitled := [n for n, task in enumerate(planned, 1) if not task.title]:
        raise Mistake(None, f"task number {untitled[0]} has no title.")
    tasks = with_ids([Task(**task.model_dump()) for task in planned])
    ids = [task.id for task in tasks]
    if twice := [name for name in ids if ids.count(name) > 1 or name in taken]:
        raise Mistake(None, f"the id {twice[0]!r} is used twice in the run. Give each task its own.")
    # The run's other tasks are closed, or could wait for these, so nothing here may wait for them.
    tasks = [task.but(depends_on=tuple(n for n in task.depends_on if n not in taken)) for task in tasks]
    return linked(tasks, [0] * len(tasks))


def plan_text(run_id: str, tasks: Sequence[Task], assumptions: Sequence[str]) -> str:
    records = [task.model_dump(mode="json", exclude_defaults=True) for task in tasks]
    plan = {"tasks": records} | ({"assumptions": list(assumptions)} if assumptions else {})
    text = yaml.dump(plan, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    return _HEADING.format(run_id=run_id) + text


def load_plan(path: Path) -> tuple[tuple[Task, ...], tuple[str, ...]]:
    """Its tasks and its assumptions."""
    with mistakes_in(str(path)):
        root = keys_in(read_source(path, 8 * MIB))
        plan = validated(_Plan, root, str(path))
        if not plan.tasks:
            raise Mistake(root.line_of("tasks"), "there are no `tasks`. Leave at least one.")
        return tasks_in_place(plan.tasks, root, path.parent), plan.assumptions
