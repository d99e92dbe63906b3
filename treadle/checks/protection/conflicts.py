"""Files in conflict with a new base. The agent may resolve even a protected one, for review."""

from collections.abc import Collection

from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.frozen_tests import file_for_review
from treadle.checks.protection.rules import is_test
from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.pins import load_record

_WHY = "The agent resolved a conflict with the base branch in this file."


class _Conflicts(Value):
    commit: str
    paths: frozenset[str]


def open_conflicts(folder: RunFolder, commit: str, paths: Collection[str]) -> None:
    """For work that starts from `commit`, and no other."""
    save(folder.conflicts, _Conflicts(commit=commit, paths=frozenset(paths)))


def conflicts_at(folder: RunFolder, commit: str) -> frozenset[str]:
    found = load(folder.conflicts, _Conflicts)
    return found.paths if found and found.commit == commit else frozenset()


async def file_resolutions(folder: RunFolder, paths: Collection[str]) -> None:
    rules, pins = (await protection_of(folder)).rules, load_record(folder).pins
    for path in paths:
        if is_test(path) or rules.protects(path) or path in pins:
            file_for_review(folder, path, _WHY, None)
