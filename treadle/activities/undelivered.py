"""Making work deliverable that the repository refused for the size of a file."""

from treadle.core.handoff_record import HandoffRecord
from treadle.git.copies.holdback.screen import too_large
from treadle.git.oversize import without_oversize
from treadle.git.store import Store
from treadle.protocol.drops import described
from treadle.protocol.events import ChangesDropped
from treadle.protocol.standing import FINISH, MOST_DROPPED
from treadle.protocol.state import RunState
from treadle.protocol.text import plain
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.handoffs import Handoffs
from treadle.storage.secrets import redact


async def within_the_size_limit(folder: RunFolder, state: RunState) -> RunState:
    """What is left is checked anew, and is not accepted until an agent has been told."""
    store, standing = Store(folder), state.standing
    if standing.head == standing.delivered:
        return state
    head, paths = await without_oversize(store, standing.head, standing.delivered)
    if not paths:
        return state
    await store.keep("head", head)
    reason, name = too_large(frozen_run(folder).prd), f"oversize-{standing.head[:12]}"
    why = {plain(redact(path)): reason for path in paths[:MOST_DROPPED]}
    emit(folder, name, dropped := ChangesDropped(iter=state.iteration, paths=tuple(why), why=why))
    handoffs = Handoffs(folder)
    last = handoffs.handoff(standing.handoff) or HandoffRecord(iteration=0)
    remark = f"These files were taken out of the earlier work: {described(dropped.drops)}."
    handoffs.write_handoff(name, last.but(remarks=(*last.remarks, remark)))
    standing = standing.but(head=head, handoff=name, measured=False, known_head="", accepted=False)
    return state.but(standing=standing.with_dropped(why).with_effort(FINISH, unheard=True, handoff=name))
