"""ralphy's YAML or JSON: `tasks`, each with `completed` and perhaps a `parallel_group`."""

from treadle.prd.nodes import Node
from treadle.prd.task_files.entry import TaskFile
from treadle.prd.task_files.records import read_records


def read(root: Node, text: str) -> TaskFile | None:
    tasks = root.list_under("tasks")
    return read_records(tasks, text, about=root, mark="completed") if tasks else None
