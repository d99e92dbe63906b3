"""Going on from what people have made of a run's branch."""

from datetime import UTC, datetime

from treadle.git.command import line
from treadle.git.remote import DeliveryFailed
from treadle.git.store import Merged, Store
from treadle.git.submodules import Submodules
from treadle.protocol.text import one_line
from treadle.storage.folder import branch_of


async def adopt(store: Store, head: str, delivered: str = "") -> str:
    """`head` with people's commits. Where they rewrote what was `delivered`, none of that comes back."""
    theirs = await store.fetch_branch()
    if theirs is None or theirs in (head, delivered):
        return head
    await Submodules(store).fetch(theirs, store.remote)
    if head == delivered or await store.contains(theirs, head):
        return theirs
    if delivered and not await store.contains(theirs, delivered):
        return await _replay(store, f"{delivered}..{head}", theirs)
    if await store.contains(head, theirs):
        return head
    if (await store.git("merge-base", head, theirs, check=False)).returncode:
        raise _cannot_adopt(store, "share no history with the run's")
    tree, branch = _clean(store, await store.merge(head, theirs)), branch_of(store.folder.run_id)
    message = f"Adopt the commits added to {branch}"
    return await store.write_commit(tree, [head, theirs], message, await time_of(store, theirs))


async def time_of(store: Store, commit: str) -> datetime:
    return datetime.fromtimestamp(int(line(await store.git("log", "-1", "--format=%ct", commit))), UTC)


async def _replay(store: Store, undelivered: str, onto: str) -> str:
    for commit in line(await store.git("rev-list", "--first-parent", "--reverse", undelivered)).split():
        tree = _clean(store, await store.merge_since(f"{commit}^", onto, commit))
        if tree != await store.tree_of(onto):
            message = line(await store.git("log", "-1", "--format=%B", commit))
            onto = await store.commit(tree, onto, message, await time_of(store, commit))
    return onto


def _clean(store: Store, merged: Merged) -> str:
    if merged.conflicts:
        raise _cannot_adopt(store, f"conflict with the run's in {one_line(', '.join(merged.conflicts))}")
    return merged.tree


def _cannot_adopt(store: Store, problem: str) -> DeliveryFailed:
    run_id, branch = store.folder.run_id, branch_of(store.folder.run_id)
    return DeliveryFailed(
        f"The commits on {branch} {problem}. Move them aside with `git branch -m {branch} NEW`, "
        f"then run `treadle resume {run_id}`."
    )
