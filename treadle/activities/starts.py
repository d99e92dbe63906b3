"""The files that a turn starts from."""

from treadle.activities.work import Start, awaiting_review
from treadle.checks.written_tests import clash, commit_with_tests, with_tests
from treadle.core.plan import task_at
from treadle.core.preparation import pending_tests, role_due
from treadle.git.store import Store
from treadle.prd.schema import LoadedPrd
from treadle.prompts.roles import ROLES
from treadle.protocol.keys import RoleName
from treadle.protocol.standing import Standing
from treadle.protocol.state import Iteration
from treadle.storage.folder import RunFolder


async def role_for(
    folder: RunFolder, loaded: LoadedPrd, standing: Standing, iteration: Iteration
) -> RoleName:
    written = pending_tests(loaded, task_at(loaded.prd, iteration.task))
    due = role_due(loaded, standing, iteration.task)
    return (
        "test" if due == "work" and written and await clash(Store(folder), written, iteration.base) else due
    )


async def start_of(
    folder: RunFolder, loaded: LoadedPrd, standing: Standing, iteration: Iteration, name: RoleName
) -> Start:
    store, role, effort = Store(folder), ROLES[name], standing.effort(iteration.task)
    task = task_at(loaded.prd, iteration.task)
    written = pending_tests(loaded, task)
    commit = awaiting_review(folder, iteration) if role.judges_the_work else iteration.base
    if written and role.writes == "all":
        commit = await commit_with_tests(store, written.commit, commit, iteration.started_at)
    start = Start(iteration=iteration, commit=commit, tree=await store.tree_of(commit), role=name)
    start = start.but(task_id=task.id, task_title=task.title) if task else start
    if role.writes == "tests" and (tests := effort.draft or (written and effort.dispute and written.commit)):
        return start.but(tree=await with_tests(store, tests, commit))
    if role.writes == "all" and (unmerged := effort.unmerged):
        # Only the work is taken over: it may lie on written tests that were revised or given up since.
        merged = await (
            store.merge(commit, unmerged)
            if standing.is_merging
            else store.merge_since(f"{unmerged}^", commit, unmerged)
        )
        return start.but(tree=merged.tree, conflicts=merged.conflicts or effort.conflicts)
    return start
