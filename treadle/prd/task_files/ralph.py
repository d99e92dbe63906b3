"""Ralph's `prd.json`: `userStories`, each with `passes`."""

from treadle.prd.nodes import Node
from treadle.prd.task_files.entry import TaskFile
from treadle.prd.task_files.records import read_records


def read(root: Node, text: str) -> TaskFile | None:
    stories = root.get("user_stories", "stories")
    return stories and read_records(stories.items, text, about=root, mark="passes")
