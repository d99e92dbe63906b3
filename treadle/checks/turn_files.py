"""What is kept of one turn's files, given its role, its task's written tests and what it asks for."""

from collections.abc import Collection

from treadle.checks.protection.edited_tests import asked_earlier, more_than_additions, reasons_given
from treadle.checks.protection.enforce import Protected, protect
from treadle.checks.protection.rules import is_test
from treadle.checks.written_tests import added_by
from treadle.git.store import Store
from treadle.git.trees import Change
from treadle.prompts.roles import ROLES
from treadle.protocol.drops import Drop
from treadle.protocol.handoff import Handoff
from treadle.protocol.keys import RoleName
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

_NOT_A_TEST = "only test files are kept from a test writer"
_WRITTEN = (
    "it holds this task's tests, which are frozen; add yours to another file, list it in `test_changes` to "
    "change an older test there, or dispute a test that is wrong"
)


class TurnStart(Value):
    commit: str
    task_id: str | None = None
    role: RoleName = "work"


async def protect_turn(
    folder: RunFolder, start: TurnStart, tree: str, handoff: Handoff
) -> tuple[Protected, dict[str, str]]:
    """With the reason for each change to a test that the handoff asks for, and that stays."""
    store, writes_tests = Store(folder), ROLES[start.role].writes == "tests"
    reasons = {} if writes_tests else await reasons_given(folder, handoff, tree)
    asked = () if writes_tests else {*reasons, *asked_earlier(folder, start.task_id)}
    if writes_tests:
        refused = [change for change in await store.changes(start.commit, tree) if not is_test(change.path)]
    else:
        refused = await _touching_written_tests(store, start, tree, asked)
    confined = await store.edit(tree, {change.path: change.old for change in refused})
    kept = await protect(folder, start.commit, confined, asked)
    drops = (Drop(path=change.path, why=_NOT_A_TEST if writes_tests else _WRITTEN) for change in refused)
    # A test writer has no `test_changes` to be pointed to.
    others = (
        drop.but(why=drop.why.partition("; that needs")[0]) if writes_tests else drop for drop in kept.drops
    )
    kept = kept.but(drops=(*drops, *others))
    return kept, {path: why for path, why in reasons.items() if path not in kept.dropped}


async def _touching_written_tests(
    store: Store, start: TurnStart, tree: str, asked: Collection[str]
) -> list[Change]:
    """Their files take no additions, so the task's checks run on the frozen form, or one under review."""
    written = frozen_run(store.folder).loaded.preparation.tests.get(start.task_id or "")
    if not (written and written.pending):
        return []
    changes = [change for change in await store.changes(start.commit, tree) if change.path in written.files]
    added = await added_by(store, written.commit) if changes else {}
    refused = []
    for change in changes:
        before, now = await store.content(change.old), await store.content(change.new)
        is_intact = all(lines in now for lines in added[change.path] if lines in before)
        # A request that only adds would lapse, and so be reviewed by nobody.
        only_adds = not await more_than_additions(store, change.path, change.old, change.new)
        refused += [] if change.path in asked and is_intact and not only_adds else [change]
    return refused
