"""The files of a copy that its last snapshot held back."""

import asyncio
import contextlib
import stat
import tempfile
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from treadle.git.copies import cleanup
from treadle.git.submodules import StoredPath
from treadle.protocol.drops import Drop
from treadle.protocol.value import Value
from treadle.storage.deep_folders import remove
from treadle.storage.files import load, save


class _Held(Value):
    drops: tuple[Drop, ...] = ()
    paths: frozenset[StoredPath] = frozenset()


class HeldFiles:
    def __init__(self, record: Path, root: Path, shelves: Path) -> None:
        self._record, self._root, self._shelves = record, root, shelves

    @property
    def drops(self) -> tuple[Drop, ...]:
        return self._load().drops

    def note(self, drops: tuple[Drop, ...] = (), paths: Collection[str] = ()) -> None:
        if (held := _Held(drops=drops, paths=frozenset(paths))) != self._load():
            save(self._record, held)

    @contextlib.asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Around whatever lays a snapshot out in mid-turn. That would undo edits which the agent can mend."""
        if not (paths := [*self._load().paths]):
            yield
            return
        self._shelves.mkdir(exist_ok=True)
        shelf = Path(tempfile.mkdtemp(dir=self._shelves))
        await asyncio.to_thread(self._move_out, paths, shelf)
        try:
            yield
        finally:
            await asyncio.to_thread(self._move_back, paths, shelf)

    def _move_out(self, paths: list[str], shelf: Path) -> None:
        for number, path in enumerate(paths):
            with contextlib.suppress(OSError):
                if stat.S_ISREG(cleanup.mode_of(self._root, path)):
                    (self._root / path).rename(shelf / str(number))

    def _move_back(self, paths: list[str], shelf: Path) -> None:
        for file in list(shelf.iterdir()):
            path = paths[int(file.name)]
            # Whatever has taken the place of its folder stays, and no link is followed.
            with contextlib.suppress(OSError):
                for folder in reversed([*cleanup.parents(path)]):
                    if not cleanup.is_folder(self._root / folder):
                        (self._root / folder).mkdir()
                file.replace(self._root / path)
        remove(shelf)

    def _load(self) -> _Held:
        return load(self._record, _Held) or _Held()
