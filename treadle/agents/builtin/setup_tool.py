"""`setup` on request: the one way for an agent with no network to get a dependency.

It is the PRD's own command, on the files that the checks would be set up from.
"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from treadle.agents.builtin.commands import OUTPUT_LIMIT, as_data
from treadle.agents.builtin.record import ToolResult
from treadle.agents.builtin.servers import end_servers
from treadle.agents.session import Session
from treadle.checks.protection.enforce import protect
from treadle.core.trim import trim
from treadle.storage.deep_folders import remove

_DONE = "Setup is done. The loop commits the lock files that it updated."


async def run_setup(session: Session) -> ToolResult:
    await end_servers([session.journal])
    tree = await session.copy.snapshot()
    async with session.copy.held.aside():
        return await _set_up_anew(session, tree)


async def _set_up_anew(session: Session, tree: str) -> ToolResult:
    copy, commit, started = session.copy, session.copy.commit, time.monotonic()
    allowed = (await protect(session.folder, commit, tree)).tree
    # In a new copy, so that nothing which the agent left on PATH or in its home runs with the network.
    with _set_aside(copy.box.scratch, session.journal.directory / "scratch"):
        await copy.remove()
        await copy.reset(commit, allowed)
        try:
            async with session.in_time():
                failed = await copy.set_up(session.assignment.iteration)
            text = (
                f"{as_data(trim(failed.output, OUTPUT_LIMIT))}\nSetup failed. {failed.problem}"
                if failed
                else _DONE
            )
        except TimeoutError:
            text = "Setup did not finish in the time that this iteration has left."
        await copy.restore(tree)
    return ToolResult(text=text.strip(), failed=text != _DONE, duration_s=time.monotonic() - started)


@contextlib.contextmanager
def _set_aside(scratch: Path, place: Path) -> Iterator[None]:
    """After a crash in between, the agent's scratch files are still at `place`."""
    if not place.exists():
        scratch.mkdir(mode=0o700, exist_ok=True)
        scratch.rename(place)
    try:
        yield
    finally:
        remove(scratch)
        scratch.parent.mkdir(parents=True, exist_ok=True)
        place.rename(scratch)
