"""The branch's task file: it gets the ticks, and follows an amendment so that it still merges."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

from treadle.checks.protection.discovery import protection_of
from treadle.errors import TreadleError
from treadle.git.command import line
from treadle.git.remote import DeliveryFailed
from treadle.git.store import Store
from treadle.git.user_settings import ask
from treadle.prd.schema import LoadedPrd
from treadle.prd.task_files.formats import tick
from treadle.protocol.events import Notice
from treadle.protocol.state import RunState
from treadle.protocol.tasks import is_closed
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import FrozenRun, frozen_run


class _Amended(Value):
    edition: int
    text: str
    commit: str | None
    """The checkout's last commit to change the file."""
    time: datetime
    brought: dict[str, str] = {}
    """The head that it was brought to, and the head that came of that."""


async def note_amended_tasks(folder: RunFolder, new: LoadedPrd, edition: int) -> None:
    """While the old PRD is in force. A file whose tasks are the same leaves the branch's as it is."""
    run = frozen_run(folder)
    if not (new.task_file and (path := run.in_repo(new.task_file))) or _listed(run.loaded) == _listed(new):
        return
    try:
        text = (await asyncio.to_thread(Path(new.task_file).read_bytes)).decode()
    except (OSError, UnicodeDecodeError):
        return  # the PRD was read on another machine
    last = ("--literal-pathspecs", "rev-list", "-1", "HEAD", "--", path)
    commit = line(await ask(Path(run.origin.location), *last)) or None
    save(_record(folder), _Amended(edition=edition, text=text, commit=commit, time=datetime.now(UTC)))


async def with_amended_tasks(folder: RunFolder, state: RunState, head: str) -> str:
    """`head`, with the task file of the latest amendment. It is brought once: people may edit it later."""
    run, amended = frozen_run(folder), load(_record(folder), _Amended)
    if not (amended and run.task_file) or amended.edition != run.edition:
        return head
    if not amended.brought:
        amended = amended.but(
            brought={head: await _bring(Store(folder), state, head, amended, run.task_file)}
        )
        save(_record(folder), amended)
    return amended.brought.get(head, head)


async def with_ticks(folder: RunFolder, tree: str, statuses: str) -> str:
    run, store = frozen_run(folder), Store(folder)
    if not run.task_file or (content := await store.read(tree, run.task_file)) is None:
        return tree
    try:
        ticked = await _ticked(run, run.task_file, content, statuses)
    except TreadleError as error:
        # The run has its own frozen copy. The branch's may be older than that, or released and edited.
        text = f"The branch's task file was left unticked: {one_line(str(error), 500)}"
        emit(folder, "unticked", Notice(text=text))
        return tree
    return tree if ticked == content else await store.edit(tree, {run.task_file: ticked})


async def _ticked(run: FrozenRun, path: str, content: bytes, statuses: str) -> bytes:
    done = {task.id: is_closed(statuses, index) for index, task in enumerate(run.prd.tasks)}
    return await asyncio.to_thread(tick, content, path, done, run.loaded.task_tag)


async def changes_nothing(folder: RunFolder, tree: str) -> bool:
    """Whether it differs from the base in no more than the PRD and its task file."""
    run = frozen_run(folder)
    changed = {change.path for change in await Store(folder).changes(run.base_commit, tree)}
    return changed <= {run.task_file, run.in_repo(run.loaded.path)}


async def _bring(store: Store, state: RunState, head: str, amended: _Amended, path: str) -> str:
    run, parents, tree = frozen_run(store.folder), [head], await store.tree_of(head)
    if amended.commit and (merged := await _merged(store, head, amended.commit, path)):
        parents, tree = [head, amended.commit], merged
    # A file that git does not track would be in the way of the user's merge.
    if await store.read(tree, path) is None:
        return head
    try:
        ticked = await _ticked(run, path, amended.text.encode(), state.standing.tasks)
    except TreadleError:
        return head  # it was edited again, between the two readings
    tree = await store.edit(tree, {path: ticked})
    if parents == [head] and tree == await store.tree_of(head):
        return head
    commit = await store.write_commit(tree, parents, f"Update {path}", amended.time)
    await store.keep("head", commit)
    return commit


async def _merged(store: Store, head: str, theirs: str, path: str) -> str | None:
    """A tick beside a new line is a conflict to git, unless the commit that added the line is an ancestor.

    None where that commit brings too much with it: other conflicts, or changes to what judges it.
    """
    try:
        await store.remote.fetch(theirs)
    except DeliveryFailed:
        return None
    run = frozen_run(store.folder)
    if await store.contains(head, theirs) or not await store.contains(theirs, run.base_commit):
        return None
    merged, rules = await store.merge(head, theirs), (await protection_of(store.folder)).rules
    brought = {change.path for change in await store.changes(head, merged.tree)}
    others = brought - {path, run.in_repo(run.loaded.path)}
    if set(merged.conflicts) - {path} or any(rules.protects(one) or rules.parts_of(one) for one in others):
        return None
    return merged.tree


def _listed(loaded: LoadedPrd) -> list[tuple[str, str, str]]:
    return [(t.id, t.title, t.description) for t in loaded.prd.tasks if t.id not in loaded.added]


def _record(folder: RunFolder) -> Path:
    return folder.path / "task-file.json"
