"""The door for events: stamped, redacted, written once, then passed to the listeners."""

import json
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from treadle.protocol.events import EVENT, Event, read_event
from treadle.storage.fault_points import fault_point
from treadle.storage.files import append_line, has_shrunk, read_lines
from treadle.storage.folder import RunFolder
from treadle.storage.secrets import redact

Listener = Callable[[RunFolder, Event], None]

# Only a step that was in flight at a crash can repeat, so only recent keys need remembering.
_REMEMBERED = 4_000

COPIED = '"key": "copied"'
"""Is in the line of each event that another host recorded."""

listeners: list[Listener] = []
"""Called on the worker's event loop with each new event. They must not block."""


def emit(folder: RunFolder, key: str, event: Event) -> None:
    """Record `event`, unless one with this `key` was recorded already."""
    if key in _keys_of(folder.events):
        return
    stamped = event.but(loop_id=folder.run_id, time=datetime.now(UTC))
    fields = _redacted(stamped.model_dump(mode="json")) | {"loop_id": folder.run_id}
    fault_point("event:before")
    append_line(folder.events, json.dumps({**fields, "key": key}), sync=event.event != "step")
    fault_point("event:recorded")
    for listener in listeners:
        try:
            listener(folder, EVENT.validate_python(fields))
        except Exception:
            logging.getLogger(__name__).exception("An event listener failed")


def copy_events(folder: RunFolder, events: Iterable[Event]) -> None:
    """Add what other hosts recorded. They have alerted and traced it already, so no listener hears of it."""
    known = {(event.time, event.event) for event in EventReader(folder).read()}
    for event in events:
        if (event.time, event.event) not in known:
            append_line(
                folder.events, json.dumps({**event.model_dump(mode="json"), "key": "copied"}), sync=False
            )


class EventReader:
    """Reads a run's events; each call goes on where the last one ended."""

    def __init__(self, folder: RunFolder, offset: int = 0) -> None:
        self._path = folder.events
        self.offset = offset

    def read(self, only: str = "", without: Iterable[str] = ()) -> Iterator[Event]:
        """Lines that lack the text `only`, or are of a kind in `without`, are not even parsed."""
        unwanted = tuple(f'{{"event": "{kind}"'.encode() for kind in without)
        for line in read_lines(self._path, self.offset):
            self.offset += len(line)
            if (
                only.encode() in line
                and not line.startswith(unwanted)
                and (event := read_event(json.loads(line)))
            ):
                yield event


class _RecentKeys:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._keys: deque[str] = deque(maxlen=_REMEMBERED)

    def __contains__(self, key: str) -> bool:
        if has_shrunk(self._path, self._offset):
            self._keys.clear()
            self._offset = 0
        for line in read_lines(self._path, self._offset):
            self._offset += len(line)
            self._keys.append(json.loads(line)["key"])
        return key in self._keys


_keys_of = lru_cache(maxsize=128)(_RecentKeys)


def _redacted(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    if isinstance(value, dict):
        return {name: _redacted(item) for name, item in value.items()}
    return value
