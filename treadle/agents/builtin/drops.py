"""Finding out after each tool call what would be dropped, while the model can still do something about it."""

from treadle.agents.session import Session, handoff_of
from treadle.checks.protection.edited_tests import asked_earlier, reasons_given
from treadle.checks.protection.enforce import protect
from treadle.protocol.drops import Drop
from treadle.protocol.text import plain
from treadle.protocol.value import Value
from treadle.storage.secrets import redact

_MOST = 20


class _Start(Value):
    commit: str
    task_id: str | None = None


async def drops_in(session: Session, tree: str | None) -> tuple[Drop, ...]:
    start = session.journal.get("start", _Start)
    if not (start and tree):
        return ()
    reasons = await reasons_given(session.folder, handoff_of(session.journal), tree)
    asked = {*reasons, *asked_earlier(session.folder, start.task_id)}
    drops = session.copy.held.drops + (await protect(session.folder, start.commit, tree, asked)).drops
    return tuple(drop.but(path=plain(redact(drop.path))) for drop in drops[:_MOST])
