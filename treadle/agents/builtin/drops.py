"""Finding out after each tool call what would be dropped, while the model can still do something about it."""

from treadle.agents.session import Session, handoff_of
from treadle.checks.turn_files import TurnStart, protect_turn
from treadle.protocol.drops import Drop
from treadle.protocol.text import plain
from treadle.storage.secrets import redact

_MOST = 20


async def drops_in(session: Session, tree: str | None) -> tuple[Drop, ...]:
    start = session.journal.get("start", TurnStart)
    if not (start and tree and session.may_write):
        return ()
    kept, _ = await protect_turn(session.folder, start, tree, handoff_of(session.journal))
    drops = session.copy.held.drops + kept.drops
    return tuple(drop.but(path=plain(redact(drop.path))) for drop in drops[:_MOST])
