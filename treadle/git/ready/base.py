"""The branch that a run's work is meant for, and how the run's head stands to it."""

from treadle.errors import TreadleError
from treadle.git.command import line
from treadle.git.commits import run_trailer
from treadle.git.origin import guess_branch
from treadle.git.remote import Remote
from treadle.git.store import Store, has_branches, resolve
from treadle.protocol.ready import ReadyBranch, ReadyRequest, short_name
from treadle.protocol.state import RunState
from treadle.storage.frozen import Origin, frozen_run

_MOST_LANDINGS = 20


async def newest_base(
    store: Store, remote: Remote, state: RunState, onto: str | None = None
) -> tuple[str, str]:
    """The ref, and its commit, which is fetched."""
    origin, other = frozen_run(store.folder).origin, f"`treadle ready {state.run_id} --onto REF`"
    if not (onto := onto or state.ready.onto or await guess_branch(origin)):
        raise TreadleError(f"The run does not know which branch its work is meant for. Name it: {other}.")
    tips = await remote.tips()
    if (commit := resolve(onto, tips)) is None:
        if origin.base is None and not has_branches(tips):
            return onto, state.base_commit
        raise TreadleError(f"The repository has no {short_name(onto)}. Name another branch: {other}.")
    await fetch_missing(store, remote, commit)
    return onto, commit


def onto_for(asked: ReadyRequest, origin: Origin) -> str | None:
    """`--onto` holds for one `ready`. None where the run did not record its base branch."""
    return asked.onto or (origin.branch if origin.local else origin.base or "HEAD")


async def fetch_missing(store: Store, remote: Remote, commit: str) -> None:
    # Reading its whole history shows whether an earlier fetch was cut short.
    if (
        await store.git("rev-list", "--quiet", "--objects", commit, "--not", "--all", check=False)
    ).returncode:
        await remote.fetch(commit)


async def base_within(store: Store, head: str, newest: str, state: RunState) -> str:
    """The run's base, or a later commit of its base branch where people have merged or rebased."""
    base, common = state.base_commit, line(await store.git("merge-base", head, newest, check=False))
    if not common or common == base:
        return base
    if not await store.contains(head, base):
        return common
    # The head descends from a base that it has left, but no longer has that one's changes.
    was_left = any([await store.contains(left, common) for left in state.ready.left])
    return common if not was_left and await store.contains(common, base) else base


async def has_landed(store: Store, ready: ReadyBranch, newest: str) -> bool:
    """Whether the ready branch was merged into `newest`, be it squashed or rebased."""
    if await store.contains(newest, ready.commit):
        return True
    if newest == ready.base or not await store.contains(ready.commit, ready.base):
        return False
    for commit in [newest, *await commits_of_the_run(store, f"{ready.base}..{newest}")]:
        merged = await store.merge_since(ready.base, commit, ready.commit)
        if not merged.conflicts and merged.tree == await store.tree_of(commit):
            return True
    return False


async def commits_of_the_run(store: Store, among: str) -> list[str]:
    """The latest few that carry its trailer."""
    options = (f"-{_MOST_LANDINGS}", "--fixed-strings", f"--grep={run_trailer(store.folder)}")
    return line(await store.git("rev-list", *options, among)).split()
