"""The one way to acceptance: a fresh copy, then the frozen tests, then a person if a test was changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from treadle.activities.memory import commit_memory
from treadle.checks.copies import CheckCopy
from treadle.checks.frozen_run import FrozenVerdict, check_at_frozen_versions
from treadle.checks.protection.differences import for_a_person
from treadle.checks.runner import run_checks
from treadle.checks.written_tests import still_tested
from treadle.core import acceptance
from treadle.core.results import CheckResults
from treadle.git.commits import commit_put_back
from treadle.git.store import Store
from treadle.prd.schema import Task
from treadle.protocol.events import ChangesDropped, Notice
from treadle.protocol.memory import MEMORY_FILE
from treadle.protocol.standing import Confirmed, Standing
from treadle.protocol.text import one_line
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

_FAILED = (
    "The checks passed, but then failed in a fresh copy of the commit with a fresh setup. Perhaps the work "
    "leans on a file that is ignored or was installed by hand, it broke an earlier task, or a check is flaky."
)
_FAILED_FROZEN = (
    "The checks passed, but then failed with the existing test files put back as they were, and they must "
    "pass that way too. Tests that failed at the start must pass unchanged. If a check needs tests that you "
    "added to an existing file, move them to a new file, or list that file in `test_changes`."
)
_HIDES = "the checks fail without that change, so it may hide a failure"


@dataclass(frozen=True)
class Confirmation:
    standing: Standing
    checked: CheckResults
    remarks: tuple[str, ...] = ()
    """For the next agent."""
    notice: Notice | None = None


async def confirm(
    folder: RunFolder,
    standing: Standing,
    *,
    iteration: int,
    key: str,
    when: datetime,
    since: str | None = None,
) -> Confirmation:
    """Of a standing that looks done. Test files that changed `since` a commit are the first suspects."""
    prd, head, store = frozen_run(folder).prd, standing.head, Store(folder)
    tasks = await still_tested(store, acceptance.verified_tasks(prd, standing), head)
    checked = await run_checks(folder, head, iteration=iteration, key=key, tasks=tasks, phase="confirm")
    if not checked.passed:
        notice = Notice(text=f"The final confirmation, in a fresh copy, failed: {_failing(checked)}")
        return Confirmation(acceptance.confirmed(prd, standing, checked), checked, (_FAILED,), notice)

    recent = {change.path for change in await store.changes(since or head, head)}
    verdict, to_review = await check_at_frozen_versions(
        folder, head, iteration=iteration, tasks=tasks, recent=recent
    )
    if verdict.failing:
        return await _refused(folder, standing, checked, verdict, iteration, when)
    # The next confirmation would start afresh anyway.
    for holdout in (False, True):
        await CheckCopy(folder, "confirm", holdout=holdout).remove()
    if to_review:
        standing = standing.but(confirmed=Confirmed(head=head, iteration=iteration, key=key))
        return Confirmation(
            acceptance.held_for_review(standing, await for_a_person(folder, head, to_review)), checked
        )
    return await _accepted(
        folder, acceptance.confirmed(prd, standing, checked), checked, tasks, iteration, when
    )


async def _accepted(
    folder: RunFolder,
    standing: Standing,
    checked: CheckResults,
    tasks: Sequence[Task],
    iteration: int,
    when: datetime,
) -> Confirmation:
    """Only now does the memory change. A linter may read that file too, so its commit is checked."""
    store = Store(folder)
    commit, text = await commit_memory(store, standing.head, standing.memory, when)
    standing = standing.but(memory=standing.memory.but(learnt=()))
    if commit != standing.head:
        again = await run_checks(folder, commit, iteration=iteration, key=commit, tasks=tasks)
        if again.passed:
            standing, checked = standing.but(head=commit), again
        else:
            text = f"{MEMORY_FILE} was left as it is, since these fail with its change: {_failing(again)}"
    return Confirmation(standing, checked, notice=Notice(level="info", text=text) if text else None)


async def _refused(
    folder: RunFolder,
    standing: Standing,
    checked: CheckResults,
    verdict: FrozenVerdict,
    iteration: int,
    when: datetime,
) -> Confirmation:
    prd, head = frozen_run(folder).prd, standing.head
    failing = {(check.name, check.task_id): check for check in verdict.failing}
    results = {(check.name, check.task_id): check for check in checked.checks} | failing
    checked = checked.but(checks=tuple(results.values()))
    notice = Notice(text=f"With the test files at their frozen versions, these fail: {_failing(checked)}")
    if not verdict.hiding:
        return Confirmation(acceptance.confirmed(prd, standing, checked), checked, (_FAILED_FROZEN,), notice)

    commit = await commit_put_back(Store(folder), head, verdict.hiding, _HIDES, when)
    paths = tuple(verdict.hiding)
    tasks = await still_tested(Store(folder), acceptance.verified_tasks(prd, standing), commit)
    event = ChangesDropped(
        iter=iteration, paths=paths[:200], why=dict.fromkeys(paths[:200], _HIDES), ref=head
    )
    emit(folder, f"put-back/{commit}", event)
    checked = await run_checks(folder, commit, iteration=iteration, key=commit, tasks=tasks)
    standing = acceptance.after_putting_back(prd, standing.with_dropped(paths), checked)
    told = f"These files were put back: {one_line(', '.join(paths), 1_000)}. Commit {head[:12]} has yours."
    return Confirmation(standing, checked, (_FAILED_FROZEN, told), notice)


def _failing(checked: CheckResults) -> str:
    return one_line(", ".join(check.name for check in checked.checks if not check.passed), 500)
