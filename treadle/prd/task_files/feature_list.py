"""`feature_list.json`: a bare list or `features`, each with `passes` or a `status`."""

from treadle.prd.nodes import Node
from treadle.prd.task_files.entry import TaskFile
from treadle.prd.task_files.records import read_records


def read(root: Node, text: str) -> TaskFile | None:
    listed = root.list_under("features", "feature_list", "items", "tests")
    features = root.value if isinstance(root.value, list) else listed
    return read_records(features, text, about=root, mark="passes") if features else None
