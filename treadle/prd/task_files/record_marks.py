"""How a JSON or YAML record says that it is done, and the edit that makes it say the opposite."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from treadle.prd.nodes import Node
from treadle.prd.task_files.entry import DONE_WORDS, Edit

_SWITCH_KEYS = ("passes", "completed", "done", "passing", "passed", "complete", "implemented")
_STATE_KEYS = ("status", "state")
MARK_KEYS = (*_SWITCH_KEYS, *_STATE_KEYS)

_DROPPED = {"cancelled", "canceled", "deferred", "skipped", "wontfix"}
_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes", "1": "0", "0": "1"}
_STATE_AFTER = {"failing": "passing", "failed": "passed", "fail": "pass", "open": "closed"}
_STATE_BEFORE = {after: before for before, after in _STATE_AFTER.items()}


def is_done(record: Node) -> bool:
    mark = _mark(record)
    # `completed` may hold the date.
    return mark is not None and (_word(mark) in DONE_WORDS or bool(re.match(r"1$|\d{4}-\d\d", mark.text)))


def is_dropped(record: Node) -> bool:
    return not is_done(record) and _word(record.get(*_STATE_KEYS)) in _DROPPED


def _mark(record: Node) -> Node | None:
    """A switch that is true or false decides; then a state; then a switch with any other value."""
    switches = [node for key in _SWITCH_KEYS if (node := record.get(key))]
    clear = [node for node in switches if node.text.lower() in _OPPOSITES]
    return next(filter(None, [*clear, record.get(*_STATE_KEYS), *switches]), None)


def _word(node: Node | None) -> str:
    """The first word, so that `✅ Done` and `done-uncommitted` are done and `not done` is not."""
    word = re.search(r"[^\W_]+", node.text) if node else None
    return word[0].lower() if word else ""


@dataclass(frozen=True)
class Marker:
    """Writes marks in the manner of one file."""

    text: str
    key: str
    done_state: str | None

    @classmethod
    def of(cls, records: Sequence[Node], text: str, usual_key: str) -> "Marker":
        key = next((mark.key.text for r in records if (mark := _mark(r)) and mark.key), usual_key)
        states = (_word(record.get(*_STATE_KEYS)) for record in records)
        return cls(text, key, next((state for state in states if state in DONE_WORDS), None))

    def flip(self, record: Node) -> Edit:
        node = _mark(record)
        if node is None or node.start < record.start:  # the latter is inherited through a YAML anchor
            return self._added(record)
        word, written = _word(node), self.text[node.start : node.end]
        is_state = node is record.get(*_STATE_KEYS) and node.text.lower() not in _OPPOSITES
        if not is_state:
            new = _OPPOSITES.get(node.text.lower(), "false" if is_done(record) else "true")
        elif is_done(record):
            new = _STATE_BEFORE.get(word, "pending")
        else:
            new = self.done_state or _STATE_AFTER.get(word, "done")
        if node.text and node.text in written:
            new = new.upper() if node.text.isupper() else new.capitalize() if node.text[0].isupper() else new
            return Edit(node.start, node.end, written.replace(node.text, new))
        return Edit(node.start, node.end, ("" if written else " ") + (json.dumps(new) if is_state else new))

    def _added(self, record: Node) -> Edit:
        done = not is_done(record)
        value: str | bool = done
        if self.key.lower() in _STATE_KEYS:
            value = (self.done_state or "done") if done else "pending"
        pair = json.dumps({self.key: value})[1:-1]
        starts = sorted(n.key.start for n in record.fields.values() if n.key and n.key.start >= record.start)
        if not starts:
            title = json.dumps(record.text, ensure_ascii=False)
            return Edit(record.start, record.end, f'{{"title": {title}, {pair}}}')
        # Before the second key, where there is one, it changes no line that is there already.
        at = starts[:2][-1]
        near = self.text[max(0, at - 200) : at]
        line_end = "\r\n" if near.rpartition("\n")[0].endswith("\r") else "\n"
        before = near.rpartition("\n")[2]
        if self.text[record.start] == "{":
            return Edit(at, at, f"{pair}," + (" " if before.strip() else line_end + before))
        return Edit(at, at, pair.replace('"', "") + line_end + " " * len(before))
