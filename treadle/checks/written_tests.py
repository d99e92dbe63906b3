"""Tests that a test writer added: off the branch until they pass, and frozen like the base's from then on."""

from datetime import datetime
from difflib import SequenceMatcher

from treadle.checks.protection.edited_tests import content_of
from treadle.checks.protection.frozen_tests import frozen_versions
from treadle.checks.transplant import transplant
from treadle.git.command import line
from treadle.git.store import Store
from treadle.git.trees import Change, Entry


async def with_tests(store: Store, tests: str, onto: str) -> str:
    """The tree of `onto`, with what the commit `tests` adds to its parent."""
    changes = await store.changes(f"{tests}^", tests)
    found = await store.entries_at(onto, [change.path for change in changes])
    return await store.edit(onto, {c.path: await _carried(store, c, found.get(c.path)) for c in changes})


async def commit_with_tests(store: Store, tests: str, onto: str, when: datetime) -> str:
    """What the task's work starts from."""
    if line(await store.git("rev-parse", f"{tests}^")) == onto:
        return tests
    return await store.commit(await with_tests(store, tests, onto), onto, "Add this task's tests", when)


async def versions_to_freeze(store: Store, tests: str) -> dict[str, Entry | None]:
    """The frozen files with these tests, and so with nothing that a worker has added to them."""
    changes = await store.changes(f"{tests}^", tests)
    frozen = await frozen_versions(store.folder, [change.path for change in changes])
    return {change.path: await _carried(store, change, frozen[change.path]) for change in changes}


async def added_by(store: Store, tests: str) -> dict[str, list[bytes]]:
    """By path, each stretch of lines that the commit inserts."""
    added = {}
    for change in await store.changes(f"{tests}^", tests):
        old, new = [
            (await content_of(store, one)).splitlines(keepends=True) for one in (change.old, change.new)
        ]
        edits = SequenceMatcher(None, old, new).get_opcodes()
        added[change.path] = [
            b"".join(new[first:last]) for kind, _, _, first, last in edits if kind == "insert"
        ]
    return added


async def _carried(store: Store, change: Change, onto: Entry | None) -> Entry | None:
    if onto in (change.old, None) or change.new is None:
        return change.new
    old, new, other = [await content_of(store, entry) for entry in (change.old, change.new, onto)]
    if b"\0" in new:
        return change.new
    written = await store.git("hash-object", "-w", "--stdin", stdin=transplant(old, new, other))
    return change.new._replace(oid=line(written))
