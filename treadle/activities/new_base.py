"""Moving a run on to a newer base: because people merged it in, or because `treadle ready` asks for it."""

import asyncio
from contextlib import suppress

from treadle.activities.memory import with_memory_merged
from treadle.activities.task_file import with_amended_tasks
from treadle.activities.undelivered import within_the_size_limit
from treadle.checks.protection.differences import freeze_what_people_changed
from treadle.errors import TreadleError
from treadle.git.adoption import adopt, time_of
from treadle.git.ready.base import base_within, has_landed, newest_base, onto_for
from treadle.git.ready.branch import adopt_from_ready
from treadle.git.store import Merged, Store
from treadle.git.submodules import Submodules
from treadle.prd.task_files.formats import tick
from treadle.protocol.events import Notice
from treadle.protocol.ready import Earlier, ReadyRequest, short_name
from treadle.protocol.standing import FINISH, Effort
from treadle.protocol.state import RunState
from treadle.protocol.tasks import is_closed
from treadle.protocol.text import counted, one_line
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

# They travel in the run's state.
_MOST_CONFLICTS = 200


async def catch_up(folder: RunFolder, state: RunState) -> tuple[RunState, str]:
    """The state with its base moved, and the head to go on from. It changes nothing outside the store."""
    store, pending, at_work = Store(folder), state.standing, bool(state.ledger.allowances)
    if pending.is_merging and at_work:
        return state, pending.head
    # A merge in conflict was never delivered, so it is made anew. If it comes out the same, its work is kept.
    state = _before_the_merge(state)
    state = state if at_work else await within_the_size_limit(folder, state)
    head = await adopt(store, state.standing.head, state.standing.delivered)
    if head != state.standing.head:
        await freeze_what_people_changed(folder, state.standing.head, head)
        text = f"Adopted the commits made on {state.branch}, and going on from {head[:8]}."
        emit(folder, f"adopted/{head}", Notice(level="info", text=text))
    head = await with_amended_tasks(folder, state, head)
    if head != state.standing.head:
        with suppress(TreadleError):
            _, newest = await newest_base(store, store.remote, state)
            state = state.but(base_commit=await base_within(store, head, newest, state))
    if state.ready.wanted and not at_work:
        state, head = await _merge_the_base(store, state, state.ready.wanted, head)
    if pending.is_merging and head == pending.head and pending.effort(FINISH).unmerged:
        state = state.but(standing=state.standing.but(efforts=pending.efforts))
    return state, head


def _before_the_merge(state: RunState) -> RunState:
    standing, earlier = state.standing, state.ready.earlier
    if not (standing.is_merging and earlier):
        return state
    standing = standing.without_efforts([FINISH]).but(head=standing.delivered, measured=False)
    return state.but(
        base_commit=earlier.base, standing=standing, ready=state.ready.but(shipped=earlier.shipped)
    )


async def _merge_the_base(
    store: Store, state: RunState, wanted: ReadyRequest, head: str
) -> tuple[RunState, str]:
    onto, newest = await newest_base(
        store, store.remote, state, onto_for(wanted, frozen_run(store.folder).origin)
    )
    await Submodules(store).fetch(newest, store.remote)
    fault_point("ready-base:fetched")
    before, (head, ready) = head, await adopt_from_ready(store, state, head, newest)
    await freeze_what_people_changed(store.folder, before, head)
    start = base = await base_within(store, head, newest, state)
    ready = ready.but(onto=onto, earlier=Earlier(base=base, shipped=ready.shipped))
    if ready.head != ready.shipped and await has_landed(store, ready, newest):
        # The base has that work under other commits, so only what came after it is still the run's.
        start = base if await store.contains(base, ready.commit) else ready.commit
        ready = ready.but(shipped=ready.head)
    if not await store.contains(newest, base):
        ready = ready.but(left=tuple(dict.fromkeys([*ready.left, base])))
    state, name = state.but(base_commit=newest, ready=ready), short_name(onto)
    if newest == base:
        return state, head

    merged = await _with_ticks_merged(store, state, await store.merge_since(start, head, newest), start, head)
    merged = await with_memory_merged(store, merged, start, head, newest)
    if len(merged.conflicts) > _MOST_CONFLICTS:
        raise TreadleError(
            f"{len(merged.conflicts):,} files conflict with {name}, too many for an agent. Merge it into "
            f"{state.branch} by hand, or name another base: `treadle ready {state.run_id} --onto REF`."
        )
    tree, when = await store.with_conflicts_as_in(newest, merged), await time_of(store, newest)
    commit = await store.write_commit(tree, [head, newest], f"Merge {name} into {state.branch}", when)
    await store.keep("head", commit)
    text = f"Merged {name} at {newest[:8]}."
    if merged.conflicts:
        marked = await store.commit(merged.tree, commit, f"The conflicts with {name}", when)
        await store.keep("conflict/base", marked)
        efforts = {**state.standing.efforts, FINISH: Effort(unmerged=marked, conflicts=merged.conflicts)}
        state = state.but(standing=state.standing.but(efforts=efforts, delivered=head))
        files = f"{counted(len(merged.conflicts), 'file')}: {one_line(', '.join(merged.conflicts), 300)}"
        text = f"The work conflicts with {name} at {newest[:8]}, in {files}. That goes to the agent."
    emit(store.folder, f"merged/{state.host.claim}/{commit}", Notice(level="info", text=text))
    fault_point("ready-base:merged")
    return state, commit


async def _with_ticks_merged(store: Store, state: RunState, merged: Merged, start: str, head: str) -> Merged:
    """Where the run did no more than tick its task file, the new base's is ticked in the same way."""
    frozen = frozen_run(store.folder)
    if (path := frozen.task_file) is None or path not in merged.conflicts:
        return merged
    done = {task.id: True for n, task in enumerate(frozen.prd.tasks) if is_closed(state.standing.tasks, n)}
    tag = frozen.loaded.task_tag
    old, ours, theirs = [await store.read(commit, path) for commit in (start, head, state.base_commit)]
    with suppress(TreadleError):
        if old and await asyncio.to_thread(tick, old, path, done, tag) == ours:
            ticked = theirs and await asyncio.to_thread(tick, theirs, path, done, tag)
            others = tuple(other for other in merged.conflicts if other != path)
            return Merged(tree=await store.edit(merged.tree, {path: ticked}), conflicts=others)
    return merged
