"""Drops from before `Standing.dropped`, which only the log has. They are those with no reason."""

from treadle.protocol.events import ChangesDropped, IterCompleted
from treadle.protocol.state import RunState
from treadle.storage.event_log import EventReader
from treadle.storage.folder import RunFolder


def with_earlier_drops(folder: RunFolder, state: RunState) -> RunState:
    drops = EventReader(folder).read(only="changes_dropped")
    last = {
        p: one.iter for one in drops if isinstance(one, ChangesDropped) and not one.why for p in one.paths
    }
    for done in EventReader(folder).read(only="iter_completed") if last else ():
        if isinstance(done, IterCompleted) and done.commit:
            delivered = {*done.recovered, *done.diff.paths}
            last = {path: n for path, n in last.items() if n >= done.iter or path not in delivered}
    return state.but(standing=state.standing.with_dropped(last))
