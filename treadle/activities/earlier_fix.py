"""Whether a schedule's last fix, which nobody has merged yet, would still mend the base."""

from treadle.checks.runner import run_checks
from treadle.core import acceptance
from treadle.git.adoption import time_of
from treadle.git.store import Store
from treadle.git.submodules import Submodules
from treadle.protocol.state import RunState
from treadle.protocol.tasks import all_closed
from treadle.storage.folder import RunFolder, branch_of
from treadle.storage.frozen import frozen_run


async def still_mends(folder: RunFolder, state: RunState) -> bool:
    """The checks decide, on a merge that is thrown away: the base may have broken in another way since."""
    store, standing, base = Store(folder), state.standing, state.standing.head
    if not state.earlier_fix or standing.unplanned or not all_closed(standing.tasks):
        return False
    branch = f"refs/heads/{branch_of(state.earlier_fix)}"
    if (fix := (await store.remote.tips(branch)).get(branch)) is None:
        return False
    await store.remote.fetch(fix, stoppable=True)
    if (await store.git("merge-base", base, fix, check=False)).returncode:
        return False
    merged = await store.merge(base, fix)
    if merged.conflicts or merged.tree == await store.tree_of(base):
        return False
    commit = await store.commit(merged.tree, base, f"Try {state.earlier_fix}", await time_of(store, fix))
    await Submodules(store).fetch(commit, store.remote)
    checked = await run_checks(folder, commit, iteration=0, key=f"earlier-fix-{commit}")
    return acceptance.looks_done(acceptance.at_baseline(frozen_run(folder).prd, standing, checked))
