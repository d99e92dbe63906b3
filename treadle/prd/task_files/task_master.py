"""Task Master's `tasks.json`: `tasks` with a `status`, at the top or under tags such as `master`."""

from dataclasses import replace
from pathlib import Path

from treadle.prd.json_nodes import parse_json
from treadle.prd.nodes import Node
from treadle.prd.schema import Task
from treadle.prd.source import MIB, Mistake, mistakes_in, read_source
from treadle.prd.task_files.entry import TaskFile
from treadle.prd.task_files.records import read_records


def current_tag(path: Path) -> str | None:
    """The one that `task-master use-tag` chose for the project that this file belongs to."""
    home = next((folder for folder in path.parents[:2] if folder.name == ".taskmaster"), None)
    home = home or next(filter(Path.is_dir, (folder / ".taskmaster" for folder in path.parents[:2])), None)
    if home is None or path.suffix.lower() != ".json":
        return None
    return _setting(home / "state.json", "current_tag") or _setting(
        home / "config.json", "global", "default_tag"
    )


def _setting(path: Path, *keys: str) -> str | None:
    if not path.is_file():
        return None
    with mistakes_in(str(path)):
        text = read_source(path, MIB)
        node: Node | None = parse_json(text if text.strip() else "{}")
    for key in keys:
        node = node and node.get(key)
    return (node.text or None) if node else None


def read(root: Node, text: str, current: str | None = None) -> TaskFile | None:
    named = {node.key.text if node.key else key: node for key, node in root.fields.items()}
    tags = {"": root} if root.list_under("tasks") else named
    lists = {tag: tasks for tag, node in tags.items() if (tasks := node.list_under("tasks"))}
    if lists and current in tags and current not in lists:
        raise Mistake(
            tags[current].line,
            f"Task Master's current tag, {current}, has no tasks. Choose another with `task-master use-tag`.",
        )
    tag = next((name for name in (current, "master", *lists) if name in lists), None)
    if tag is None or not (tag or any(task.get("status") for task in lists[tag])):
        return None
    file = read_records(lists[tag], text, about=tags[tag].get("metadata") or tags[tag], mark="status")
    ids = {task.id for task in file.tasks}
    if others := ", ".join(other for other in lists if other != tag):
        file = replace(file, warnings=(*file.warnings, f"read the tag {tag}, and passed over: {others}."))
    return file.with_tasks(_on_whole_tasks(task, ids) for task in file.tasks)


def _on_whole_tasks(task: Task, ids: set[str]) -> Task:
    """A dependency on the subtask `3.2` is one on the task `3`."""
    needs = []
    for name in task.depends_on:
        parent = name.partition(".")[0]
        if name in ids or parent not in ids:
            needs.append(name)
        elif parent != task.id:
            needs.append(parent)
    return task.but(depends_on=tuple(needs))
