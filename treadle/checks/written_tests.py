"""Tests that a test writer added: off the branch until they pass, and frozen like the base's from then on."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from difflib import SequenceMatcher

from treadle.checks.idle_tests import CODE, names_of_tests
from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.edited_tests import more_than_additions
from treadle.checks.protection.frozen_tests import frozen_versions
from treadle.checks.protection.rules import is_test, tests_among
from treadle.checks.transplant import transplant
from treadle.git.command import line
from treadle.git.store import Store
from treadle.git.trees import Change, Entry
from treadle.prd.schema import Task
from treadle.protocol.preparation import WrittenTests
from treadle.protocol.text import plain
from treadle.storage.frozen import frozen_run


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


async def clash(store: Store, written: WrittenTests, head: str) -> bool:
    """Whether another lane has since made a file, or a test, of the same name. Then they are written anew."""
    changes = await store.changes(f"{written.commit}^", written.commit)
    found = await store.entries_at(head, written.files)
    for change in (change for change in changes if found.get(change.path) not in (None, change.old)):
        then, now = [set(await _tests_in(store, one)) for one in (change.old, found[change.path])]
        if change.old is None or (now - then) & set(written.defines):
            return True
    return False


async def versions_to_freeze(store: Store, tests: str, head: str) -> dict[str, Entry | None]:
    """With what coders have only added, on which the tests may lean, but with no change under review."""
    changes = await store.changes(f"{tests}^", tests)
    paths, versions = [change.path for change in changes], {}
    frozen, found = await frozen_versions(store.folder, paths), await store.entries_at(head, paths)
    for change in changes:
        old, now = frozen[change.path], found.get(change.path)
        is_changed = old and await more_than_additions(store, change.path, old, now)
        versions[change.path] = await _carried(store, change, old if is_changed else now)
    return versions


async def without_the_coders_tests(store: Store, written: WrittenTests, start: str, tree: str) -> str:
    """A new test file could patch the code, or in Go define it. The written tests must pass without any."""
    rules, changes = (await protection_of(store.folder)).rules, await store.changes(start, tree)
    added = [
        one for one in changes if CODE.search(one.path) and is_test(one.path) and not rules.releases(one.path)
    ]
    tests = await asyncio.to_thread(tests_among, await store.entries(tree)) if added else set()
    return await store.edit(
        tree, {one.path: one.old for one in added if one.path in tests - set(written.files)}
    )


async def still_tested(store: Store, tasks: Sequence[Task], head: str) -> list[Task]:
    """Only under review can a written test be renamed or removed. Its task's check is then out of date."""
    written_for, kept = frozen_run(store.folder).loaded.preparation.tests, []
    for task in tasks:
        written = written_for.get(task.id) or WrittenTests(summary="")
        files = (await store.entries_at(head, written.files)).values()
        if set(written.defines) <= {name for entry in files for name in await _tests_in(store, entry)}:
            kept.append(task)
    return kept


async def _tests_in(store: Store, entry: Entry | None) -> list[str]:
    return names_of_tests(plain((await store.content(entry)).decode(errors="replace")))


async def added_by(store: Store, tests: str) -> dict[str, list[bytes]]:
    """By path, each stretch of lines that the commit inserts."""
    added = {}
    for change in await store.changes(f"{tests}^", tests):
        old, new = [(await store.content(one)).splitlines(keepends=True) for one in (change.old, change.new)]
        edits = SequenceMatcher(None, old, new).get_opcodes()
        added[change.path] = [
            b"".join(new[first:last]) for kind, _, _, first, last in edits if kind == "insert"
        ]
    return added


async def _carried(store: Store, change: Change, onto: Entry | None) -> Entry | None:
    if onto in (change.old, None) or change.new is None:
        return change.new
    old, new, other = [await store.content(entry) for entry in (change.old, change.new, onto)]
    if b"\0" in new:
        return change.new
    return change.new._replace(oid=await store.write_blob(transplant(old, new, other)))
