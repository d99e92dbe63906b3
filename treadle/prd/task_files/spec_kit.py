"""spec-kit's `tasks.md`: a checklist of T001, T002, ... done in order, but for neighbours marked [P]."""

import re
from dataclasses import replace

from treadle.prd.task_files import checklist
from treadle.prd.task_files.entry import TaskFile

_ID = re.compile(r"T\d{3}")
_PARALLEL = re.compile(r"^((?:\[\w+\] *)*?)\[P\] *(?=\S)")


def read(text: str) -> TaskFile | None:
    if not _ID.search(text) or not re.search(r"\[P\]|^#+ .{0,10}Phase", text, re.MULTILINE):
        return None
    file = checklist.read(text)
    if not any(_ID.match(entry.task.id) for entry in file.entries):
        return None
    entries = []
    stage, open_group = 0, None
    stage_of: dict[str, int] = {}
    for entry in file.entries:
        task = entry.task
        title, parallel = _PARALLEL.subn(r"\1", task.title)
        group = (task.group or "") if parallel else None
        stage += group is None or group != open_group
        open_group = group
        stage_of[task.id] = stage
        entries.append(replace(entry, task=task.model_copy(update={"title": title, "stage": stage})))
    if any(stage_of.get(name, 0) > entry.task.stage for entry in entries for name in entry.task.depends_on):
        return replace(
            file, warnings=(*file.warnings, "a task depends on a later one, so order sets no stages.")
        )
    return replace(file, entries=tuple(entries))
