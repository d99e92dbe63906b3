"""How the test files of a commit differ from their frozen versions, and which differences need a person."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from treadle.checks.census import Case, Census
from treadle.checks.protection.baseline_tests import is_rewritten, written_in
from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.edited_tests import more_than_additions
from treadle.checks.protection.frozen_tests import freeze_tests, frozen_versions, merged
from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.protocol.changed_tests import ChangedTest
from treadle.protocol.text import one_line, visible
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.pins import Request, load_record
from treadle.storage.secrets import redact

_MOST_AT_ONCE = 100
_DIFF_CHARACTERS = 60_000
_UNASKED = "The run's version, merged with other work, does more than add tests to this file."


class Difference(NamedTuple):
    path: str
    frozen: Entry | None
    now: Entry | None
    requests: tuple[Request, ...]
    only_adds: bool

    @property
    def needs_review(self) -> bool:
        """With no request too: a file may have been the run's own until the base took it in."""
        return not self.only_adds or any(not request.by_agent for request in self.requests)

    @property
    def given_up(self) -> str:
        """If the file is as frozen only because a conflict went the base's way: a commit with the run's."""
        return next((r.given_up for r in self.requests if r.given_up and self.frozen == self.now), "")


async def differences(folder: RunFolder, commit: str) -> list[Difference]:
    store, record, rules = Store(folder), load_record(folder), (await protection_of(folder)).rules
    changed = {change.path for change in await store.changes(frozen_run(folder).base_commit, commit)}
    candidates = {path for path in changed if rules.is_frozen_test(path)} | {*record.pins, *record.requests}
    paths = sorted(path for path in candidates if not rules.releases(path))
    frozen, now = await frozen_versions(folder, paths), await store.entries_at(commit, paths)
    found = []
    for path in paths:
        old, new = frozen[path], now.get(path)
        only_adds = not await more_than_additions(store, path, old, new)
        one = Difference(path, old, new, record.requests.get(path, ()), only_adds)
        found += [one] if old != new or one.given_up else []
    return found


async def for_a_person(folder: RunFolder, commit: str, each: Sequence[Difference]) -> list[ChangedTest]:
    """Any beyond the first hundred come up once these are answered."""
    store, each, room = Store(folder), each[:_MOST_AT_ONCE], _DIFF_CHARACTERS
    before = await store.edit(commit, {one.path: one.frozen for one in each})
    changes = []
    for position, one in enumerate(each):
        start, whys = one.given_up or before, [request.why for request in one.requests] or [_UNASKED]
        patch = (await store.git("diff-tree", "-r", "-p", start, commit, "--", one.path)).stdout
        share = room // (len(each) - position)
        diff = _readable(patch[: share * 8])
        room -= min(len(diff), share)
        bound_to = f"{commit} {one.path} {one.frozen} {one.now}".encode(errors="replace")
        changes.append(
            ChangedTest(
                id=hashlib.sha256(bound_to).hexdigest()[:12],
                path=one.path,
                why=one_line(redact(" ".join(dict.fromkeys(whys))), 1_000),
                task_ids=tuple(dict.fromkeys(request.task_id for request in one.requests)),
                diff=diff[:share],
                whole=len(diff) <= share and len(patch) <= share * 8,
                mode=one.now.mode if one.now else "",
                blob=one.now.oid if one.now else "",
                given_up=one.given_up,
            )
        )
    return changes


async def excused_from_the_census(
    folder: RunFolder, commit: str, baseline: Census, asked: Collection[str] = ()
) -> Callable[[Case], bool]:
    """A test that did not fail at the baseline may be renamed, skipped or removed, under review."""
    store, record = Store(folder), load_record(folder)
    paths = {*asked, *record.requests, *(path for path, pin in record.pins.items() if pin.approved)}
    at_base = await store.entries_at(frozen_run(folder).base_commit, paths)
    now, failed = await store.entries_at(commit, paths), {case.id for case in baseline.cases if case.failed}
    files = []
    for path, old in at_base.items():
        if await more_than_additions(store, path, old, now.get(path)):
            before, after = await store.content(old), await store.content(now.get(path))
            texts = before.decode(errors="replace"), after.decode(errors="replace")
            files.append((written_in({path: before}), *texts))
    return lambda case: (
        case.id not in failed and any(holds(case) and is_rewritten(case, *texts) for holds, *texts in files)
    )


async def freeze_what_people_changed(folder: RunFolder, before: str, after: str) -> None:
    """Their commits need no review. The agent's additions to the same file stay additions, where they can."""
    store, record, rules = Store(folder), load_record(folder), (await protection_of(folder)).rules
    changes = [
        change
        for change in await store.changes(before, after)
        if (rules.is_frozen_test(change.path) or change.path in record.pins)
    ]
    waiting = {one.path for one in await differences(folder, before) if one.needs_review} if changes else ()
    frozen, versions = await frozen_versions(folder, [change.path for change in changes]), {}
    for path, old, new in (change for change in changes if change.path not in waiting):
        theirs = frozen[path]
        alone = await merged(store, theirs.oid, old.oid, new) if theirs and old and new else None
        versions[path] = alone or new
    if versions:
        await freeze_tests(folder, versions, approved=True)


def _readable(patch: bytes) -> str:
    """Without git's header, unless that is all there is to say, as for a binary file."""
    rows = redact(patch.decode(errors="replace")).replace("\r\n", "\n").removesuffix("\n").split("\n")
    start = next((position for position, row in enumerate(rows) if row.startswith("@@")), 1)
    return "\n".join(row[:1] + visible(row[1:]) for row in rows[start:])
