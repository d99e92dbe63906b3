"""What the JSON and YAML formats share: a list of records, whose keys vary a little from tool to tool."""

import json
import re
import shutil
from collections.abc import Sequence

from treadle.prd.nodes import Node
from treadle.prd.prose import not_a_command
from treadle.prd.schema import PRIORITY_WORDS, Task
from treadle.prd.source import Mistake
from treadle.prd.task_files.entry import DONE_WORDS, Edit, Entry, TaskFile, passed_over
from treadle.prd.task_graph import refuse_too_many

_ID = ("id", "task_id", "story_id", "feature_id")
_TITLE = ("title", "name", "task", "feature", "story", "summary", "description")
_DEPENDS = ("depends_on", "dependencies", "blocked_by", "depends", "deps")
_GROUP = ("group", "parallel_group", "category", "phase", "epic")
_SWITCHES = ("passes", "completed", "done", "passing", "passed", "complete", "implemented")
_STATES = ("status", "state")
_DROPPED = {"cancelled", "canceled", "deferred", "skipped", "wontfix", "wont-do"}
_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes", "1": "0", "0": "1"}
_STATE_AFTER = {"failing": "passing", "failed": "passed", "fail": "pass", "open": "closed"}
_STATE_BEFORE = {after: before for before, after in _STATE_AFTER.items()}
_NOT_NOTES = {*_ID, *_DEPENDS, *_SWITCHES, *_STATES, "priority", "parallel_group", "stage", "group"}


def read_records(records: Sequence[Node], text: str, *, about: Node, mark: str) -> TaskFile:
    """`mark` is the format's key for being done, which a tick adds to a record that has none."""
    refuse_too_many(len(records))
    dropped = [record for record in records if _word(record.get(*_STATES)) in _DROPPED]
    kept = [record for record in records if _word(record.get(*_STATES)) not in _DROPPED]
    gone = {_text(record, *_ID) for record in dropped}
    done_word = next((w for r in kept if (w := _word(r.get(*_STATES))) in DONE_WORDS), None)
    all_commands = all(_is_command(item) for record in kept for item in _items(record, "acceptance_criteria"))
    entries = []
    for record in kept:
        own = _own_keys(record, all_commands)
        task = _task(record, own, gone)
        flip = _flip(record, text, task.done, done_word) or _added_mark(record, text, mark)
        entries.append(Entry(task, record.line, flip, own if own.fields else None))
    warnings = passed_over([record.line for record in dropped], "marked as cancelled, deferred or skipped")
    return TaskFile(tuple(entries), _text(about, "description", "title", "name", "project"), warnings)


def _task(record: Node, own: Node, gone: set[str]) -> Task:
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
        done=_word(_marks(record)[0]) in DONE_WORDS | {"1"} if _marks(record) else False,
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


def _marks(record: Node) -> list[Node]:
    """The values that say whether it is done. The first decides."""
    switches = [node for key in _SWITCHES if (node := record.get(key)) and _word(node) in {*_OPPOSITES, ""}]
    marks = switches[:1] + [node for key in _STATES if (node := record.get(key))][:1]
    return [node for node in marks if not isinstance(node.value, list | dict)]


def _flip(record: Node, text: str, done: bool, done_word: str | None) -> tuple[Edit, ...]:
    if not (marks := _marks(record)):
        return ()
    node, word = marks[0], _word(marks[0])
    written = text[node.start : node.end]
    is_state = node is record.get(*_STATES) and word not in _OPPOSITES
    if not is_state:
        new = _OPPOSITES.get(word, "true")
    else:
        new = _STATE_BEFORE.get(word, "pending") if done else done_word or _STATE_AFTER.get(word, "done")
    if node.text and node.text in written:
        new = new.upper() if node.text.isupper() else new.capitalize() if node.text[0].isupper() else new
        return (Edit(node.start, node.end, written.replace(node.text, new)),)
    return (Edit(node.start, node.end, ("" if written else " ") + (json.dumps(new) if is_state else new)),)


def _added_mark(record: Node, text: str, mark: str) -> tuple[Edit, ...]:
    value = '"done"' if mark in _STATES else "true"
    if not record.fields:
        title = json.dumps(record.text, ensure_ascii=False)
        return (Edit(record.start, record.end, f'{{"title": {title}, "{mark}": {value}}}'),)
    # It goes before the second key, where there is one, so that no line that is there already changes.
    starts = [
        node.key.start for node in record.fields.values() if node.key and node.key.start >= record.start
    ]
    at = starts[:2][-1]
    line_start = max(text.rfind("\n", 0, at), 0)
    line_end = "\r\n" if text[line_start - 1 : line_start] == "\r" else "\n"
    if text[record.start] != "{":
        column = len(text[line_start:at].lstrip("\n"))
        return (Edit(at, at, f"{mark}: {value.strip(chr(34))}{line_end}{' ' * column}"),)
    before = text[max(line_start + 1, at - 200) : at]
    return (Edit(at, at, f'"{mark}": {value},' + (" " if before.strip() else line_end + before)),)


def _items(record: Node, *keys: str) -> list[Node]:
    return node.items if (node := record.get(*keys)) else []


def _text(record: Node, *keys: str) -> str:
    return next((node.text for key in keys if (node := record.get(key)) and node.text), "")


def _word(node: Node | None) -> str:
    return node.text.lower() if node else ""


def _integer(text: str) -> int | None:
    match = re.match(r"[pP]?(-?\d{1,9})\b", text)
    return int(match[1]) if match else None
