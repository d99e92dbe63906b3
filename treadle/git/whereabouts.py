"""Where the work is that a run's branch does not show."""

from treadle.protocol.state import RunState
from treadle.protocol.status import Whereabouts
from treadle.storage.checkpoint import open_iterations
from treadle.storage.folder import RunFolder, ref_of

_MOST_REFS = 8


def whereabouts_of(folder: RunFolder, state: RunState) -> Whereabouts:
    """Names the refs of work that waits for its task. With nothing on the branch, it names every such ref."""
    files = [file for file in folder.store.glob(ref_of(folder.run_id, "*/*")) if file.is_file()]
    files.sort(key=lambda file: (len(file.name), file.name))
    refs = {
        file.read_text().strip(): str(file.relative_to(folder.store))
        for file in files
        if file.suffix != ".lock"
    }
    waiting = [effort.unmerged for effort in state.standing.efforts.values() if effort.unmerged]
    nothing_landed = state.standing.head == state.base_commit
    named = [refs.get(commit, commit) for commit in waiting] or ([*refs.values()] if nothing_landed else [])
    return Whereabouts(refs=tuple(named[-_MOST_REFS:]), uncommitted=bool(open_iterations(folder, state)))
