"""The PRD for one sentence: the repository's `treadle.yaml`, filled up with what `init` would find."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from treadle.errors import TreadleError
from treadle.prd.front_matter import keys_in
from treadle.prd.loader import prd_from
from treadle.prd.nodes import Node
from treadle.prd.schema import Budget, LoadedPrd
from treadle.prd.source import MIB, Mistake, mistakes_in, read_source
from treadle.prd.starter.draft import WRITE_A_TEST_SCRIPT
from treadle.prd.starter.find import find_starter, purposes_in, root_of
from treadle.prd.task_files.formats import load_task_file

SETTINGS = "treadle.yaml"
COST_CAP_USD = 10
# A test writer's, a coder's, and one to spare.
_ITERATIONS_A_TASK = 3


def prd_for(
    here: Path,
    keys: dict[str, Any],
    task_file: Path | None,
    pick_agent: Callable[[], dict[str, str]],
    *,
    tree: Path | None = None,
) -> LoadedPrd:
    """`keys` outrank the file's, and hold the goal. `tree` is another checkout, to read in its place."""
    if (top := root_of(here.resolve())) is None:
        raise TreadleError(f"{here} is not in a git repository. Run `git init` there, and commit your files.")
    file = top / SETTINGS
    tasks = load_task_file(task_file, top).tasks if task_file else ()
    with mistakes_in(SETTINGS):
        root, body = settings_in((tree or top) / SETTINGS), ""
        defaults: dict[str, Any] = {"review": {"of": "claimed"}}
        defaults |= {} if root.get("agent") or root.list_under("attempts") else {"agent": pick_agent()}
        if not root.get("acceptance_criteria"):
            workdir = root.get("workdir")
            starter = find_starter((tree or top) / workdir.text if workdir else tree or here)
            defaults |= starter.prd_keys(purposes_in(tasks))
            body = WRITE_A_TEST_SCRIPT if starter.from_scratch else ""
        iterations = max(Budget().max_iterations, _ITERATIONS_A_TASK * sum(not task.done for task in tasks))
        defaults["budget"] = {"max_cost_usd": COST_CAP_USD, "max_iterations": iterations}
        given = Node.of(keys | ({"tasks": str(task_file)} if task_file else {}))
        root.value = Node.of(defaults).fields | root.fields | given.fields
        if (budget := root.fields["budget"]).fields or not budget.value:
            budget.value = Node.of(defaults["budget"]).fields | budget.fields
        return prd_from(root, body, file, SETTINGS)


def settings_in(file: Path) -> Node:
    text = read_source(file, MIB) if file.exists() else ""
    if all(line.strip() in ("", "---") or line.lstrip().startswith("#") for line in text.splitlines()):
        return Node.of({})
    root = keys_in(text)
    for key in ("goal", "tasks"):
        if key in root.fields:
            raise Mistake(root.line_of(key), f"`{key}` belongs to one run. Take it out, or use a PRD.")
    return root
