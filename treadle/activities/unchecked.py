"""Keeping work that no check will judge: a halt cut it short, or an amendment took its task away."""

from treadle.activities.next_handoff import leave_handoff, with_drops_listed
from treadle.activities.work import Landing, Work, as_begun, journal_for, role_of, unheard_drops
from treadle.checks.undone import undone_tasks
from treadle.core.closing import with_drops_to_tell
from treadle.core.measure import keeps_only_gains
from treadle.git.commits import commit_work
from treadle.git.store import Store
from treadle.prompts.roles import ROLES
from treadle.protocol.events import Notice
from treadle.protocol.standing import REMOVED
from treadle.protocol.state import Iteration, RunState
from treadle.storage.folder import RunFolder, ref_of
from treadle.storage.frozen import frozen_run

_CUT_SHORT = "The last iteration was cut short by a halt. Its files are kept, and may be unfinished."


async def land_unchecked(
    folder: RunFolder, state: RunState, iteration: Iteration, work: Work, conflicts: bool = False
) -> Landing:
    """One lane's work goes on the branch. With lanes or tries, it waits under a ref for the next turn."""
    standing, store, iteration = state.standing, Store(folder), as_begun(folder, iteration)
    commit = await commit_work(store, iteration, work.account, work.tree, iteration.base, unchecked=True)
    if iteration.task != REMOVED and (unheard := unheard_drops(folder, journal_for(folder, iteration), work)):
        standing = with_drops_to_tell(standing, iteration.task, unheard, held=True)
    if commit == iteration.base:
        if work.dropped or work.crashed:
            standing = await with_drops_listed(store, standing.head, standing, work)
            standing = leave_handoff(folder, standing, iteration, work, [], None)
        return Landing(commit=commit, standing=standing)
    aside = f"unchecked/{iteration.key}"
    if iteration.task == REMOVED or standing.accepted:
        await store.keep(aside, commit)
        text = f"An amendment left iteration {iteration.number} with no task. Its work is kept under "
        notice = Notice(text=f"{text}{ref_of(folder.run_id, aside)}.")
        return Landing(commit=commit, standing=standing, ref=aside, notices=(notice,))
    if ROLES[role_of(folder, iteration)].writes == "tests":
        await store.keep(aside, commit)
        return Landing(commit=commit, standing=standing.with_effort(iteration.task, draft=commit), ref=aside)
    effort, ref = standing.effort(iteration.task).but(changed_files=True, unmerged=None), None
    alone = state.parallel == iteration.tries == 1 and iteration.base == standing.head and not conflicts
    # Work that must show a gain needs an evaluation. So does work that undoes a closed task, to reopen it.
    if (
        alone
        and not keeps_only_gains(frozen_run(folder).prd)
        and not await undone_tasks(store, state, work.tree)
    ):
        standing = standing.but(head=commit, measured=False)
        effort = effort.but(commits=(*effort.commits, commit))
    else:
        effort, ref = effort.but(unmerged=commit), aside
    await store.keep(ref or "head", commit)
    standing = standing.but(efforts={**standing.efforts, iteration.task: effort})
    standing = await with_drops_listed(store, state.standing.head, standing, work)
    standing = leave_handoff(folder, standing, iteration, work, [_CUT_SHORT], None)
    return Landing(commit=commit, standing=standing, ref=ref)
