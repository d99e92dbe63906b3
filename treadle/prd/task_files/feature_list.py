"""`feature_list.json`: a bare list or `features`, each with `passes` or a `status`."""

from treadle.prd.nodes import Node
from treadle.prd.task_files.entry import TaskFile
from treadle.prd.task_files.records import read_records


def read(root: Node, text: str) -> TaskFile | None:
    features = (
        root if isinstance(root.value, list) else root.get("features", "feature_list", "items", "tests")
    )
    return features and read_records(features.items, text, about=root, mark="passes")
