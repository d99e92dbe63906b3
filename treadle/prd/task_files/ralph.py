"""Ralph's `prd.json`: `userStories`, each with `passes`."""

from treadle.prd.nodes import Node
from treadle.prd.task_files.entry import TaskFile
from treadle.prd.task_files.records import read_records


def read(root: Node, text: str) -> TaskFile | None:
    stories = root.list_under("user_stories", "stories")
    return read_records(stories, text, about=root, mark="passes") if stories else None
