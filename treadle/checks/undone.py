"""Finds the closed tasks whose work a later iteration took out again, as `git reset` or `git revert` does."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from treadle.git.command import records
from treadle.git.commits import TASK_TRAILER, trailer_for
from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.protocol.state import RunState
from treadle.protocol.tasks import closed_count, is_closed
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run


class _History:
    """What each task did to each file. It is read from the branch, so any host can make it again."""

    def __init__(self, base: str) -> None:
        self.head = base
        self._position = 0
        self._left_at: dict[str, dict[str, int]] = defaultdict(dict)
        """By path, then content: when the file first ceased to have it. No file is an empty content."""
        self._spans: dict[str, dict[str, tuple[int, str, str]]] = defaultdict(dict)
        """By task, then path: when the task first changed it, from what, and what it last made of it."""

    async def catch_up(self, store: Store, head: str) -> None:
        options = ("--first-parent", "--reverse", "--raw", "-z", "--no-renames", "--no-abbrev")
        heading = f"--format=task %(trailers:key={TASK_TRAILER},valueonly,separator=%x20)"
        fields, task = iter(records(await store.git("log", *options, heading, f"{self.head}..{head}"))), ""
        for field in fields:
            if field.startswith("task "):
                task, self._position = field.removeprefix("task "), self._position + 1
                continue
            old, new = (oid if int(oid, 16) else "" for oid in field.split()[2:4])
            path = next(fields)
            self._left_at[path].setdefault(old, self._position)
            self._spans[task][path] = (*self._spans[task].get(path, (self._position, old))[:2], new)
        self.head = head

    def files_of(self, task: str) -> Iterator[str]:
        return (path for path, (_, old, new) in self._spans.get(task, {}).items() if old != new)

    def is_old(self, path: str, entry: Entry | None, task: str | None = None) -> bool:
        """Whether the file had this content before `task` changed it, or else at any time."""
        left_at = self._left_at.get(path, {}).get(entry.oid if entry else "")
        return left_at is not None and (task is None or left_at <= self._spans[task][path][0])


@lru_cache(maxsize=128)
def _history_of(folder: RunFolder, base: str, _claim: str) -> _History:
    """Between two claims, people may have rewritten the branch."""
    return _History(base)


async def undone_tasks(store: Store, state: RunState, tree: str) -> tuple[int, ...]:
    """Those with every file as it was before them, once `tree` follows the head."""
    frozen, standing = frozen_run(store.folder), state.standing
    if not closed_count(standing.tasks) or not (changes := await store.changes(standing.head, tree)):
        return ()
    history = _history_of(store.folder, state.base_commit, state.host.claim)
    await history.catch_up(store, standing.head)
    if not (
        put_back := {change.path: change.new for change in changes if history.is_old(change.path, change.new)}
    ):
        return ()
    undone = []
    for index, task in enumerate(map(trailer_for, frozen.prd.tasks)):
        files = set(history.files_of(task)) - {frozen.task_file}
        if is_closed(standing.tasks, index) and any(
            history.is_old(p, put_back[p], task) for p in files & put_back.keys()
        ):
            now = await store.entries_at(tree, files)
            undone += [index] if all(history.is_old(path, now.get(path), task) for path in files) else []
    return tuple(undone)
