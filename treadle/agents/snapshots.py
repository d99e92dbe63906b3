"""The files as the journal last knew them, and mending a working copy that a crash has left otherwise.

Snapshots are written through to the disk, but a working copy is not: a power cut can empty a file in it.
"""

import asyncio
import contextlib
import os
import uuid
from collections.abc import AsyncIterator

from treadle.agents.session import Session
from treadle.git.command import GitFailed
from treadle.git.copies.files import CopyLost
from treadle.git.copies.working_copy import WorkingCopy
from treadle.protocol.events import Notice
from treadle.protocol.text import counted
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal
from treadle.storage.secrets import safe_line

_KEY = "first-snapshot"
_CUT_SHORT = "cut-short"
_LOADED = uuid.uuid4().hex


class Snapshot(Value):
    tree: str | None = None
    """None while an outside agent is at work."""
    process: str = ""
    """The one that took it. While that lives, the machine has not gone down."""
    final: bool = False


def keep_snapshot(journal: Journal, tree: str | None, *, final: bool = False) -> None:
    journal.put(_KEY, Snapshot(tree=tree, process=_this_process(), final=final))


def has_snapshot(journal: Journal) -> bool:
    return journal.get(_KEY, Snapshot) is not None


def last_snapshot(journal: Journal) -> str:
    """The result of each of the built-in agent's tool calls holds a tree too."""
    kept = [journal.require(_KEY, Snapshot), *journal.all("tool/", Snapshot).values()]
    return next(entry.tree for entry in reversed(kept) if entry.tree)


@contextlib.asynccontextmanager
async def changing_files(session: Session) -> AsyncIterator[None]:
    """Around an outside agent's work, of which only the end is known."""
    keep_snapshot(session.journal, None)
    yield
    # Raising here would run the agent again. Whoever collects the work meets the same fault.
    with contextlib.suppress(CopyLost, GitFailed):
        keep_snapshot(session.journal, await session.copy.snapshot(), final=True)


@contextlib.asynccontextmanager
async def keeping_if_cut_short(session: Session) -> AsyncIterator[None]:
    """Around a tool call. Should the turn end there, another process can trust what the call had written."""
    if _cut_short(session.journal):
        session.journal.put(_CUT_SHORT, Snapshot())
    try:
        yield
    except asyncio.CancelledError:
        with contextlib.suppress(CopyLost, GitFailed):
            session.journal.put(_CUT_SHORT, Snapshot(tree=await session.copy.snapshot()))
        raise


def _cut_short(journal: Journal) -> str | None:
    return (journal.get(_CUT_SHORT, Snapshot) or Snapshot()).tree


async def files_left(folder: RunFolder, journal: Journal, copy: WorkingCopy) -> str:
    """The agent's work, as a tree. Raises `CopyLost`."""
    if tree := _cut_short(journal):
        return tree
    await mend(folder, journal, copy)
    kept = journal.get(_KEY, Snapshot)
    return kept.tree if kept and kept.tree and kept.final else await copy.snapshot()


async def mend(folder: RunFolder, journal: Journal, copy: WorkingCopy) -> bool:
    """Once in each process that takes a turn over. True if the copy was made anew, and needs its setup."""
    kept = journal.get(_KEY, Snapshot)
    if kept is None or kept.tree is None or kept.process == _this_process():
        return False
    remade = False

    async def compare() -> Snapshot:
        nonlocal remade
        tree = last_snapshot(journal)
        try:
            if not (paths := await copy.differences(tree)):
                return Snapshot(tree=tree)
            found = f"{counted(len(paths), 'file')} had changed: {', '.join(paths[:10])}"
        except (CopyLost, GitFailed):
            found, remade = "it was missing or damaged", True
        text = f"After a restart, the working copy was put back to its last snapshot, since {found}."
        emit(folder, f"{journal.directory.name}/mended/{tree}", Notice(text=safe_line(text, 1_000)))
        await copy.restore(tree)
        return Snapshot(tree=tree)

    await journal.once(f"mended/{_this_process()}", Snapshot, compare)
    return remade


def _this_process() -> str:
    return f"{_LOADED}.{os.getpid()}"
