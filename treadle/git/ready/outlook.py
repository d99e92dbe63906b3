"""Whether a run's branch still merges. The repository is only read."""

import asyncio
from contextlib import suppress

from treadle.errors import TreadleError
from treadle.git.command import line
from treadle.git.ready.base import base_within, fetch_missing, has_landed, newest_base
from treadle.git.ready.branch import tip_of
from treadle.git.remote import Remote
from treadle.git.store import Store
from treadle.protocol.ready import ready_branch_of, short_name
from treadle.protocol.state import RunState
from treadle.protocol.status import Outlook
from treadle.storage.folder import RunFolder

_MOST_CONFLICTS = 20
_SECONDS_FOR_A_REMOTE = 10


async def outlook_if_known(folder: RunFolder, state: RunState) -> Outlook | None:
    """None where the repository cannot be read, or the run's base branch is not there."""
    with suppress(TreadleError, OSError):
        async with asyncio.timeout(None if Remote(state.repo).path else _SECONDS_FOR_A_REMOTE):
            return await outlook_of(folder, state)
    return None


async def outlook_of(folder: RunFolder, state: RunState) -> Outlook:
    """Of the ready branch while that holds all the work, and else of the run's own."""
    store, remote, ref = Store(folder), Remote(state.repo, folder), f"refs/heads/{state.branch}"
    onto, newest = await newest_base(store, remote, state)
    branch, tip = state.branch, (await remote.tips(ref)).get(ref) or state.standing.head
    await fetch_missing(store, remote, tip)
    is_merged = False
    if tip == state.standing.head == state.ready.head:
        of_ready = await tip_of(store, remote, state)
        is_merged = await has_landed(store, state.ready.but(commit=of_ready or state.ready.commit), newest)
        if of_ready or is_merged:
            branch, tip = ready_branch_of(state.branch), of_ready or state.ready.commit
    is_merged = is_merged or await store.contains(newest, tip)
    base = state.base_commit if is_merged else await base_within(store, tip, newest, state)
    diff = await store.diff_stat(base, tip)
    outlook = Outlook(
        branch=branch,
        onto=short_name(onto),
        state="merged",
        behind=int(line(await store.git("rev-list", "--count", f"{tip}..{newest}"))),
        files=diff.files,
        insertions=diff.insertions,
        deletions=diff.deletions,
    )
    if is_merged or not outlook.behind:
        return outlook if is_merged else outlook.but(state="fast_forward")
    merged = await store.merge(newest, tip)
    if merged.conflicts:
        return outlook.but(state="conflicts", conflicts=merged.conflicts[:_MOST_CONFLICTS])
    return outlook if merged.tree == await store.tree_of(newest) else outlook.but(state="clean")
