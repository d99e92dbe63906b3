"""What the JSON and YAML formats share: a list of records, whose keys vary a little from tool to tool."""

import re
import shutil
from collections.abc import Sequence

from treadle.prd.nodes import Node
from treadle.prd.prose import not_a_command
from treadle.prd.schema import PRIORITY_WORDS, Task
from treadle.prd.source import Mistake
from treadle.prd.task_files.entry import Entry, TaskFile, passed_over
from treadle.prd.task_files.record_marks import MARK_KEYS, Marker, is_done, is_dropped
from treadle.prd.task_graph import refuse_too_many

_ID = ("id", "task_id", "story_id", "feature_id")
_TITLE = ("title", "name", "task", "feature", "story", "summary", "description")
_DEPENDS = ("depends_on", "dependencies", "blocked_by", "depends", "deps")
_GROUP = ("group", "parallel_group", "category", "phase", "epic")
_NOT_NOTES = {*_ID, *_DEPENDS, *MARK_KEYS, "priority", "parallel_group", "stage", "group"}


def read_list(
    root: Node, text: str, *, keys: Sequence[str], mark: str, bare: bool = False
) -> TaskFile | None:
    """A format that is only a list under one of `keys` or, if it may be `bare`, the whole file."""
    records = root.value if bare and isinstance(root.value, list) else root.list_under(*keys)
    return read_records(records, text, about=root, mark=mark) if records else None


def read_records(records: Sequence[Node], text: str, *, about: Node, mark: str) -> TaskFile:
    """`mark` is the format's key for being done, which a tick adds to a record that has none."""
    refuse_too_many(len(records))
    dropped = [record for record in records if is_dropped(record)]
    kept = [record for record in records if not is_dropped(record)]
    gone = {_text(record, *_ID) for record in dropped}
    marker = Marker.of(kept, text, usual_key=mark)
    all_commands = all(_is_command(item) for record in kept for item in _items(record, "acceptance_criteria"))
    entries = []
    for record in kept:
        own = _own_keys(record, all_commands)
        task = _task(record, own, gone)
        entries.append(Entry(task, record.line, (marker.flip(record),), own if own.fields else None))
    warnings = passed_over([record.line for record in dropped], "marked as cancelled, deferred or skipped")
    return TaskFile(tuple(entries), _text(about, "description", "title", "name", "project"), warnings)


def _task(record: Node, own: Node, gone: set[str]) -> Task:
    if isinstance(record.value, list):
        raise Mistake(record.line, "a task must be a title or keys with values, and this is a list.")
    title_key = next((key for key in _TITLE if _text(record, key)), None)
    title = _text(record, title_key) if title_key else record.text or _text(record, *_ID)
    if not title:
        raise Mistake(record.line, "this task has no `title`, `name` or `description`.")
    if len(_text(record, *_ID)) > 100:
        raise Mistake(record.line, "this task's `id` is more than 100 characters long.")
    shown = _NOT_NOTES | (set() if "\n" in title else {title_key})
    notes = {
        key: node for key, node in record.fields.items() if key not in shown and own.get(key) is not node
    }
    needs = (item.text or _text(item, *_ID) for item in _items(record, *_DEPENDS))
    priority = _text(record, "priority").lower()
    return Task(
        id=_text(record, *_ID),
        title=title.partition("\n")[0],
        description="\n\n".join(filter(None, (_note(key, node) for key, node in notes.items()))),
        depends_on=tuple(name for name in needs if name and name not in gone),
        priority=PRIORITY_WORDS.get(priority, _integer(priority)),
        group=_text(record, *_GROUP) or None,
        stage=_integer(_text(record, "stage", "parallel_group")) or 0,
        done=is_done(record),
    )


def _own_keys(record: Node, all_commands: bool) -> Node:
    """Other tools' criteria are prose, and their `agent` is a role: those stay notes."""
    own: dict[str, Node] = {}
    if criteria := record.get("acceptance_criteria"):
        checks = [item for item in criteria.items if item.get("run")]
        if all_commands or checks:
            own["acceptance_criteria"] = criteria if all_commands else Node(checks, criteria.line, 0, 0)
    if (agent := record.get("agent")) and agent.get("kind", "command", "model"):
        own["agent"] = agent
    return Node(own, record.line, 0, 0)


def _is_command(criterion: Node) -> bool:
    if not criterion.text:
        return criterion.get("run") is not None
    program = criterion.text.split()[0]
    return not not_a_command(criterion.text) and (
        program.startswith(("./", "!")) or bool(shutil.which(program))
    )


def _note(key: str, node: Node) -> str:
    body = "\n".join(_outline(node))
    if key == "description" or not body:
        return body
    separator = " " if isinstance(node.value, str) and "\n" not in body else "\n"
    return f"{key.replace('_', ' ').capitalize()}:{separator}{body}"


def _outline(node: Node) -> list[str]:
    lines = []
    if isinstance(node.value, list):
        for first, *rest in filter(None, map(_outline, node.value)):
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
    for key, value in node.fields.items():
        if inner := _outline(value):
            one_line = len(inner) == 1 and value.text
            lines += [f"{key}: {inner[0]}"] if one_line else [f"{key}:", *(f"  {line}" for line in inner)]
    return lines or node.text.splitlines()


def _items(record: Node, *keys: str) -> list[Node]:
    return node.items if (node := record.get(*keys)) else []


def _text(record: Node, *keys: str) -> str:
    return next((node.text for key in keys if (node := record.get(key)) and node.text), "")


def _integer(text: str) -> int | None:
    match = re.match(r"[pP]?(-?\d{1,9})\b", text)
    return int(match[1]) if match else None
