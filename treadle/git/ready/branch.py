"""Writing the ready branch. What people have committed to it is taken in, and never overwritten."""

from treadle.git.adoption import time_of
from treadle.git.commits import run_trailer
from treadle.git.ready.base import commits_of_the_run, fetch_missing
from treadle.git.ready.messages import Writer, log_of
from treadle.git.ready.pieces import pieces_of, with_trees
from treadle.git.ready.signing import Committer
from treadle.git.remote import DeliveryFailed, Remote
from treadle.git.store import Store
from treadle.git.submodules import Submodules
from treadle.protocol.events import Notice
from treadle.protocol.ready import ReadyBranch, ReadyRequest, ready_branch_of, short_name
from treadle.protocol.state import RunState
from treadle.protocol.text import one_line
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.journal import journal_of


async def adopt_from_ready(store: Store, state: RunState, head: str, newest: str) -> tuple[str, ReadyBranch]:
    """The head with what people changed on the ready branch since it was written."""
    ready, name, tip = state.ready, ready_branch_of(state.branch), await tip_of(store, store.remote, state)
    if tip is None:
        return head, ready.but(shared=False)
    is_merged = await store.contains(newest, tip)
    for written in _written_since(store, state):
        if written.commit == tip and not is_merged:
            return head, ready
        if tip != state.ready.commit and await store.contains(tip, written.commit):
            ready = ready.but(commit=written.commit, base=written.base, head=written.head)
    if tip == ready.commit or (
        is_merged and not await commits_of_the_run(store, f"{state.base_commit}..{tip}")
    ):
        return head, ready.but(shared=ready.shared and not is_merged)
    if not ready.commit:
        raise _in_the_way(state, f"The repository has a branch {name} that this run did not make")
    await Submodules(store).fetch(tip, store.remote)
    merged = await store.merge_since(ready.commit, head, tip)
    if merged.conflicts:
        paths = one_line(", ".join(merged.conflicts))
        raise _in_the_way(state, f"The commits made on {name} conflict with the run's later work in {paths}")
    message = f"Adopt the commits made on {name}"
    head = await store.write_commit(merged.tree, [head, tip], message, await time_of(store, tip))
    text = (
        f"{name} has commits that the run did not make. They stay as they are, and are checked with the rest."
    )
    emit(store.folder, f"adopted/{tip}", Notice(level="info", text=text))
    return head, ready.but(commit=tip, shared=not is_merged)


async def write_ready(store: Store, state: RunState, request: ReadyRequest) -> ReadyBranch:
    """Its tip has exactly the tree of the run's head."""
    commit, name = await _history(store, state, request), ready_branch_of(state.branch)
    assert await store.tree_of(commit) == await store.tree_of(state.standing.head)
    ready = state.ready.but(commit=commit, base=state.base_commit, head=state.standing.head)
    journal_of(store.folder, 0).put(f"ready-tip/{state.ready.commit}/{commit}", ready)
    await store.keep("ready", commit)
    if (tip := await tip_of(store, store.remote, state)) == commit:
        return ready
    ours = {state.ready.commit, *(written.commit for written in _written_since(store, state))}
    if tip and tip not in ours and not await store.contains(commit, tip):
        raise DeliveryFailed(
            f"{name} has changed meanwhile, and was left as it is. Run `treadle ready {state.run_id}` again."
        )
    ref = f"refs/heads/{name}"
    fault_point("ready-push:before")
    if refused := await store.remote.push({ref: commit}, expecting={ref: tip or ""}, negotiate=True):
        raise store.remote.refusal(name, refused)
    fault_point("ready-push:done")
    return ready


async def tip_of(store: Store, remote: Remote, state: RunState) -> str | None:
    ref = f"refs/heads/{ready_branch_of(state.branch)}"
    if tip := (await remote.tips(ref)).get(ref):
        await fetch_missing(store, remote, tip)
    return tip


async def _history(store: Store, state: RunState, request: ReadyRequest) -> str:
    ready, base, head = state.ready, state.base_commit, state.standing.head
    committer, onto = Committer(store, request), short_name(ready.onto)
    writer = Writer(store, await log_of(store, base), committer.user)
    known = [base, *ready.left, ready.shipped, *([ready.commit, ready.head] if ready.shared else [])]
    found = await pieces_of(store, head, known)
    commit = ready.commit if ready.shared else base
    if not await store.contains(commit, base):
        has_new_work = any(
            piece.task or not source.follows_a_merge for piece in found for source in piece.sources
        )
        tree = await store.tree_of(head)
        if has_new_work:
            tree = await store.with_conflicts_as_in(head, await store.merge(commit, base))
        message = f"Merge {onto} into {ready_branch_of(state.branch)}\n\n{run_trailer(store.folder)}"
        commit = await committer.commit(tree, [commit, base], message, state.host.since)
    pieces = await with_trees(store, found, commit, head)
    if request.squash and pieces:
        paths = [change.path for change in await store.changes(commit, head)]
        message, tree = writer.squashed(pieces, paths), pieces[-1].tree
        return await committer.commit(tree, [commit], message, state.host.since) if paths else commit
    for piece in pieces:
        message = writer.message(piece, [change.path for change in await store.changes(commit, piece.tree)])
        when = piece.sources[-1].when if piece.sources else state.host.since
        author = piece.original.author if piece.original else None
        commit = await committer.commit(piece.tree, [commit], message, when, author)
    held = {id(one) for piece in pieces for one in (piece, *piece.absorbed)}
    if gone := [writer.title_of(piece) for piece in found if piece.task and id(piece) not in held]:
        text = f"These tasks have no change left on top of {onto}: {one_line('; '.join(gone), 500)}"
        emit(store.folder, f"ready/{commit}/empty", Notice(text=text))
    return commit


def _written_since(store: Store, state: RunState) -> list[ReadyBranch]:
    """By a `ready` that was cut short after its push, so that the state does not know of them."""
    return [*journal_of(store.folder, 0).all(f"ready-tip/{state.ready.commit}/", ReadyBranch).values()]


def _in_the_way(state: RunState, problem: str) -> DeliveryFailed:
    name = ready_branch_of(state.branch)
    return DeliveryFailed(
        f"{problem}. Move it aside with `git branch -m {name} NEW`, then run `treadle ready {state.run_id}`."
    )
