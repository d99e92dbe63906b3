"""Keeps the working copy in step with the journal: it is rolled back after a crash, and remade if deleted.

The snapshot after one tool call is the snapshot before the next, so each call takes only one.
"""

from collections.abc import Awaitable, Callable

from treadle.agents.builtin.record import ToolResult
from treadle.agents.builtin.servers import end_servers, servers_paused
from treadle.agents.session import Session
from treadle.agents.snapshots import (
    Snapshot,
    has_snapshot,
    keep_snapshot,
    keeping_if_cut_short,
    last_snapshot,
    mend,
)
from treadle.git.copies.files import CopyLost
from treadle.storage.fault_points import fault_point

_LOST = "The working copy was deleted during this call. It is back as it was before the call."


async def ensure_copy(session: Session) -> None:
    """Have the files be those of the last snapshot, after a crash or if the working copy is gone."""
    journal = session.journal
    if not has_snapshot(journal):
        keep_snapshot(journal, await session.copy.snapshot())
    if await mend(session.folder, journal, session.copy):
        await session.copy.set_up(session.assignment.iteration)
    elif not session.copy.root.is_dir():
        await _restore(session, last_snapshot(journal), remake=True)


async def once_in_effect(session: Session, key: str, run: Callable[[], Awaitable[ToolResult]]) -> ToolResult:
    """Run a call that may change files. The caller journals the result, which holds the new snapshot."""
    await ensure_copy(session)
    before = last_snapshot(session.journal)
    if session.journal.get(f"before/{key}", Snapshot):
        await _restore(session, before)
    else:
        session.journal.put(f"before/{key}", Snapshot(tree=before))
    fault_point("tool:snapshot")
    async with keeping_if_cut_short(session):
        result = await run()
    fault_point("tool:ran")
    try:
        async with servers_paused(session):
            return result.but(tree=await session.copy.snapshot())
    except CopyLost:
        await _restore(session, before, remake=True)
        return result.but(text=f"{result.text}\n{_LOST}", failed=True, tree=before)


async def _restore(session: Session, tree: str, *, remake: bool = False) -> None:
    await end_servers([session.journal])
    await session.copy.restore(tree)
    fault_point("tool:restored")
    if remake:
        # If this fails, the agent meets the failure in its next command, and the checks report it.
        await session.copy.set_up(session.assignment.iteration)
