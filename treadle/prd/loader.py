"""Loading a PRD with all that it refers to, and packing it for a worker that cannot see its file."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from treadle.errors import TreadleError
from treadle.prd.added_tasks import task_from
from treadle.prd.contradictions import contradictions
from treadle.prd.criteria import resolved_criteria
from treadle.prd.front_matter import split_prd
from treadle.prd.nodes import Node, snake_case
from treadle.prd.problems import KeyPath, dotted, explain, validated
from treadle.prd.schema import Agent, Budget, LoadedPrd, Policy, Prd, Rung, Task
from treadle.prd.source import MIB, Mistake, beside, mistakes_in, read_source
from treadle.prd.task_files.formats import load_task_file
from treadle.prd.task_graph import linked, refuse_too_many, with_ids
from treadle.protocol.cap_changes import CapChanges

# Temporal refuses a payload of 2 MiB.
_LARGEST_PACKED = 1_500_000


def load_prd(path: Path | str) -> LoadedPrd:
    """Raises TreadleError, which names the file, the line and the key."""
    name, file = str(path), Path(path).resolve()
    with mistakes_in(name):
        if not file.exists():
            raise Mistake(None, "there is no such file. `treadle init` writes a starter PRD.")
        root, body = split_prd(read_source(file, MIB), bare_yaml=file.suffix.lower() in {".yaml", ".yml"})
        return prd_from(root, body, file, name)


def prd_from(root: Node, body: str, file: Path, name: str) -> LoadedPrd:
    """Raises a Mistake. `file` need not exist: it says where paths start."""
    task_file = _take_task_file(root, file.parent)
    refuse_too_many(len(root.list_under("tasks")), root.line_of("tasks"))
    prd = validated(Prd, root, name)
    if not prd.acceptance_criteria:
        line = root.line_of("acceptance_criteria")
        raise Mistake(line, "`acceptance_criteria` is empty. Give at least one command, such as `pytest -q`.")
    criteria = resolved_criteria(prd.acceptance_criteria, root, file.parent)
    warnings: tuple[str, ...] = ()
    tag = None
    if task_file:
        from_file = load_task_file(task_file, file.parent)
        tasks, warnings, tag = from_file.tasks, from_file.warnings, from_file.tag
    else:
        tasks = tasks_in_place(prd.tasks, root, file.parent)
    if prd.test_first and not (tasks or prd.plan):
        tasks = tuple(with_ids([task_from(prd.goal)]))
    prd = prd.but(acceptance_criteria=criteria, tasks=tasks)
    if isinstance(prd.attempts, tuple) and "agent" not in prd.model_fields_set:
        prd = prd.but(agent=prd.attempts[0])
    prd = prd.but(policy=_with_server_names(prd))
    for where, problem in contradictions(prd, agents_of(prd)):
        raise Mistake(root.line_of(*where), f"`{dotted(where)}`: {problem}")
    warnings += tuple(_surprises(prd))
    return LoadedPrd(
        prd=prd,
        body=body,
        path=str(file),
        task_file=str(task_file) if task_file else None,
        task_tag=tag,
        warnings=warnings,
        bounds_tries="parallel" in prd.model_fields_set,
    )


def with_caps(budget: Budget, **changes: str) -> Budget:
    """`budget` with some caps changed, each spelt in any way that a PRD allows."""
    try:
        return Budget.model_validate(budget.model_dump() | changes)
    except ValidationError as error:
        raise TreadleError("\n".join(explain(Budget, details) for details in error.errors())) from None


def _take_task_file(root: Node, folder: Path) -> Path | None:
    node = root.get("tasks")
    if node is None or not node.text:
        return None
    path = beside(folder, node.text, "file", key="tasks", line=node.line)
    node.value = None
    return path


def tasks_in_place(listed: Sequence[Task], root: Node, folder: Path) -> tuple[Task, ...]:
    nodes = [root.nearest(("tasks", index)) for index in range(len(listed))]
    tasks = [
        task.but(acceptance_criteria=resolved_criteria(task.acceptance_criteria, node, folder))
        for task, node in zip(with_ids(listed), nodes, strict=True)
    ]
    return linked(tasks, [node.line for node in nodes])


def _with_server_names(prd: Prd) -> Policy:
    """A server's name is a key, so it was respelt. A rule must match however it spells that name."""
    servers = {name for _, agent in agents_of(prd) for name in agent.mcp}

    def respelt(rule: str) -> str:
        match rule.split():
            case ["mcp", server, *rest] if snake_case(server) in servers:
                return " ".join(["mcp", snake_case(server), *rest])
        return rule

    rules = {
        action: tuple(map(respelt, getattr(prd.policy, action))) for action in ("allow", "confirm", "deny")
    }
    return prd.policy.but(**rules)


def _surprises(prd: Prd) -> Iterator[str]:
    if prd.parallel > 1 and not (prd.tasks or prd.plan or prd.most_tries > 1):
        yield "`parallel` has no effect without `tasks`."
    open_tasks = sum(not task.done for task in prd.tasks)
    to_test = sum(prd.test_first and not (task.done or task.acceptance_criteria) for task in prd.tasks)
    if open_tasks + to_test > prd.budget.max_iterations:
        each = "an iteration" + (", and another for its tests" if to_test else "")
        yield (
            f"{open_tasks:,} tasks are open and each takes {each}, but `budget.max_iterations` is "
            f"{prd.budget.max_iterations:,}: the run will halt before it is done."
        )


def agents_of(prd: Prd) -> Iterator[tuple[KeyPath, Agent]]:
    """Every agent that the PRD names, with where it does."""
    yield from _agents_of_tries((), prd)
    yield ("agent",), prd.agent
    for index, rung in enumerate(prd.escalation.agents):
        if rung.agent:
            yield ("escalation", "agents", index), rung.agent
        yield from _agents_of_tries(("escalation", "agents", index), rung)
    if prd.review and prd.review.agent:
        yield ("review", "agent"), prd.review.agent
    for index, task in enumerate(prd.tasks):
        if task.agent:
            yield ("tasks", index, "agent"), task.agent
        yield from _agents_of_tries(("tasks", index), task)


def _agents_of_tries(where: KeyPath, owner: Prd | Rung | Task) -> Iterator[tuple[KeyPath, Agent]]:
    if isinstance(owner.attempts, tuple):
        yield from (((*where, "attempts", index), agent) for index, agent in enumerate(owner.attempts))


def under_caps(loaded: LoadedPrd, caps: CapChanges) -> LoadedPrd:
    budget = with_caps(loaded.prd.budget, **caps.model_dump(exclude_none=True))
    return loaded.but(prd=loaded.prd.but(budget=budget))


def pack(loaded: LoadedPrd) -> str:
    packed = base64.b64encode(zlib.compress(loaded.model_dump_json().encode())).decode()
    if len(packed) > _LARGEST_PACKED:
        raise TreadleError(
            f"{loaded.path} and its tasks are too large to send to a worker. Use `treadle run`."
        )
    return packed


def unpack(packed: str) -> LoadedPrd:
    return LoadedPrd.model_validate_json(zlib.decompress(base64.b64decode(packed)))
