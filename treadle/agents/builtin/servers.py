"""The servers that an agent keeps running between its calls.

From its first, all of a turn's commands run in one sandbox that stays. Only this process knows of that
sandbox, and only the journal knows of the servers: so after a crash they are seen to be gone.
"""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from treadle.agents.builtin.mcp.connections import disconnect
from treadle.agents.builtin.record import AnsweredStep
from treadle.agents.session import Session
from treadle.process.resident import Resident
from treadle.storage.journal import Journal

_residents: dict[Path, Resident] = {}


async def resident_of(session: Session) -> Resident | None:
    resident = _residents.get(session.journal.directory)
    # An amendment may have changed what commands can reach.
    if resident and not (resident.alive and resident.box == session.box and session.box.root.is_dir()):
        await end_servers([session.journal])
    return _residents.get(session.journal.directory)


def new_resident(session: Session) -> Resident:
    # The turn's end comes first. Waiting for an approval can put that off.
    seconds = session.seconds_left + session.prd.policy.confirm_timeout
    return _residents.setdefault(session.journal.directory, Resident(session.folder, session.box, seconds))


async def end_servers(journals: Iterable[Journal]) -> None:
    for journal in journals:
        await disconnect(journal)
        if resident := _residents.get(journal.directory):
            await resident.end()
            _residents.pop(journal.directory, None)


def servers_paused(session: Session) -> contextlib.AbstractAsyncContextManager[None]:
    resident = _residents.get(session.journal.directory)
    return resident.paused() if resident else contextlib.nullcontext()


async def newly_gone(session: Session, steps: Sequence[AnsweredStep]) -> tuple[str, ...]:
    """The sandboxes that held servers and have ended, of which the model has not yet heard."""
    resident = await resident_of(session)
    known = {"", resident and resident.id, *(gone for one in steps for gone in one.sent.gone)}
    return tuple({result.resident for one in steps for result in one.results} - known)
