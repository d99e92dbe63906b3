"""The door for steps that must not repeat.

Temporal runs an activity at least once. A step's result is written here before its activity returns, so a
second attempt finds the result and does nothing. Each iteration has a journal of its own.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args
from weakref import WeakValueDictionary

from pydantic import BaseModel

from treadle.errors import TreadleError
from treadle.protocol.keys import RoleName
from treadle.storage.fault_points import fault_point
from treadle.storage.files import append_line, has_shrunk, read_lines
from treadle.storage.folder import RunFolder

FORMAT = 1
M = TypeVar("M", bound=BaseModel)

_in_flight: WeakValueDictionary[tuple[Path, str], asyncio.Lock] = WeakValueDictionary()


class Journal:
    """Keys look like `kind/3/0`. Any number of objects may read one journal: each catches up on use."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._path = directory / "journal.jsonl"
        self._entries: dict[str, Any] = {}
        self._offset = 0

    def get(self, key: str, kind: type[M]) -> M | None:
        entry = self._catch_up().get(key)
        return None if entry is None else kind.model_validate(entry)

    def require(self, key: str, kind: type[M]) -> M:
        if (value := self.get(key, kind)) is None:
            raise TreadleError(f"The journal in {self.directory} is missing or was cut short.")
        return value

    def all(self, prefix: str, kind: type[M]) -> dict[str, M]:
        """The entries whose keys start with `prefix`, in the order first written."""
        return {k: kind.model_validate(v) for k, v in self._catch_up().items() if k.startswith(prefix)}

    def put(self, key: str, value: BaseModel) -> None:
        """Write through to the disk. A later value for a key replaces an earlier one."""
        entry = {"version": FORMAT, "key": key, "value": value.model_dump(mode="json")}
        append_line(self._path, json.dumps(entry, separators=(",", ":")))

    async def once(self, key: str, kind: type[M], effect: Callable[[], Awaitable[M]]) -> M:
        """The recorded result of `key`, or else that of running `effect` now."""
        # An attempt that Temporal gave up on may still be running here, so attempts take turns.
        async with _in_flight.setdefault((self._path, key), asyncio.Lock()):
            if (recorded := self.get(key, kind)) is not None:
                return recorded
            name = self._fault_name(key)
            fault_point(f"{name}:before")
            result = await effect()
            fault_point(f"{name}:done")
            self.put(key, result)
            fault_point(f"{name}:recorded")
            return result

    def _fault_name(self, key: str) -> str:
        """A reviewer's steps, and each kind of landing, are points of their own."""
        role = self.directory.name.lstrip("0123456789")
        return key.replace("/", "-") if key.startswith("landing/") else key.partition("/")[0] + role

    def _catch_up(self) -> dict[str, Any]:
        if has_shrunk(self._path, self._offset):
            self._entries, self._offset = {}, 0
        for line in read_lines(self._path, self._offset):
            entry = json.loads(line)
            if entry["version"] > FORMAT:
                raise TreadleError(f"{self._path} was written by a newer treadle. Upgrade this one.")
            self._entries[entry["key"]] = entry["value"]
            self._offset += len(line)
        return self._entries


def journal_of(folder: RunFolder, iteration: int, role: RoleName = "work", try_number: int = 1) -> Journal:
    """A turn's journal, kept in memory while it is in use so that no step reads it all again."""
    return journal_at(folder.iteration(iteration, role, try_number))


def journals_of(folder: RunFolder, iteration: int) -> list[Journal]:
    """Those of every role and try."""
    firsts = dict.fromkeys(folder.iteration(iteration, role) for role in get_args(RoleName))
    return [
        journal_at(path)
        for first in firsts
        for path in (first, *sorted(first.glob("*-try*"), key=_by_number))
    ]


def _by_number(path: Path) -> tuple[int, str]:
    return len(path.name), path.name


journal_at = lru_cache(maxsize=128)(Journal)
