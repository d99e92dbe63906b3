"""What a new base puts up for review: conflicts in protected files, and changes to files it protects."""

from collections.abc import Collection

from treadle.checks.protection.discovery import discover, protection_of
from treadle.checks.protection.frozen_tests import file_for_review
from treadle.checks.protection.rules import is_test
from treadle.git.store import Store
from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.pins import load_record

_WHY = "The agent resolved a conflict with the base branch in this file."
_GIVEN_UP = f"{_WHY} It kept only the base's side, so the diff is from the run's version."
_NOW_PROTECTED = "The run changed this file before the new base put it under protection."


class _Conflicts(Value):
    commit: str
    paths: frozenset[str]


def open_conflicts(folder: RunFolder, commit: str, paths: Collection[str]) -> None:
    """For work that starts from `commit`, and no other."""
    save(folder.conflicts, _Conflicts(commit=commit, paths=frozenset(paths)))


def conflicts_at(folder: RunFolder, commit: str) -> frozenset[str]:
    found = load(folder.conflicts, _Conflicts)
    return found.paths if found and found.commit == commit else frozenset()


async def file_resolutions(
    folder: RunFolder, paths: Collection[str], given_up: Collection[str], before: str
) -> None:
    """Those that are `given_up` keep nothing of what the run's head had `before` the merge."""
    rules, pins = (await protection_of(folder)).rules, load_record(folder).pins
    for path in paths:
        if is_test(path) or rules.protects(path) or path in pins:
            why, ours = (_GIVEN_UP, before) if path in given_up else (_WHY, "")
            file_for_review(folder, path, why, None, given_up=ours)


async def file_newly_protected(folder: RunFolder, old_base: str, head: str) -> None:
    """Once the base has moved. Its tests are not filed, since they take additions."""
    store, frozen, rules = Store(folder), frozen_run(folder), (await protection_of(folder)).rules
    changed = (change.path for change in await store.changes(frozen.base_commit, head))
    if not (paths := [path for path in changed if rules.protects(path) and not rules.is_frozen_test(path)]):
        return
    modes = {path: entry.mode for path, entry in (await store.entries(old_base)).items()}
    then = await discover(frozen.but(base_commit=old_base), modes, lambda path: store.read(old_base, path))
    for path in paths:
        if not then.rules.protects(path):
            file_for_review(folder, path, _NOW_PROTECTED, None)
