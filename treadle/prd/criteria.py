"""The rules for a list of criteria, the run's or a task's."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from treadle.prd.nodes import Node
from treadle.prd.prose import not_a_command
from treadle.prd.schema import Criterion
from treadle.prd.source import Mistake, beside
from treadle.protocol.text import shorten

_NAME_LENGTH = 80
# Their names are part of the run's state, which must stay small.
_MAX_CRITERIA = 200
_EXAMPLES = {
    "SQL": """run: test "$(psql "$DATABASE_URL" -tAc 'SELECT count(*) FROM old_rows')" = 0""",
    "prose": "run: pytest -q",
}


def resolved_criteria(criteria: Sequence[Criterion], owner: Node, folder: Path) -> tuple[Criterion, ...]:
    """Each with a name of its own and an absolute holdout. `owner` holds the key `acceptance_criteria`."""
    if len(criteria) > _MAX_CRITERIA:
        line = owner.line_of("acceptance_criteria")
        raise Mistake(line, f"`acceptance_criteria` is too long: the limit is {_MAX_CRITERIA:,}.")
    given = {criterion.name for criterion in criteria}
    repeats: dict[str, int] = {}
    resolved: dict[str, Criterion] = {}
    for index, criterion in enumerate(criteria):
        node = owner.nearest(("acceptance_criteria", index))
        if isinstance(node.value, str):
            _refuse_prose(node)
        name = " ".join(criterion.name.split())
        if name in resolved:
            raise Mistake(node.line, f"`acceptance_criteria`: duplicate name {name!r}. Give each its own.")
        if not name:
            name = stem = name_from(criterion.run)
            while name in resolved or name in given:
                repeats[stem] = repeats.get(stem, 1) + 1
                name = f"{stem} ({repeats[stem]})"
        report = PurePosixPath(criterion.junit or "")
        if report.is_absolute() or ".." in report.parts:
            raise Mistake(
                node.line_of("junit"),
                "`junit` must be a path inside the repository, from its root or `workdir`.",
            )
        holdout = criterion.holdout and str(
            beside(folder, criterion.holdout, "folder", key="holdout", line=node.line_of("holdout"))
        )
        resolved[name] = criterion.but(name=name, holdout=holdout)
    return tuple(resolved.values())


def name_from(command: str) -> str:
    return shorten(" ".join(command.split()), _NAME_LENGTH)


def _refuse_prose(node: Node) -> None:
    if kind := not_a_command(node.text):
        raise Mistake(
            node.line,
            f"`acceptance_criteria`: {name_from(node.text)!r} looks like {kind}, not a shell command. "
            "A criterion is a command that exits 0 when it is met. Write one, under `run:`, "
            f"which is taken as it stands:\n\n  - name: what it shows\n    {_EXAMPLES[kind]}",
        )
