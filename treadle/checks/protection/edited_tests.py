"""What an agent may do to a frozen test file: add to it freely, and change it by asking."""

import asyncio
import posixpath
from collections.abc import Collection, Sequence

from treadle.checks.protection.additions.languages import DATA, beyond_additions, may_take_additions
from treadle.checks.protection.baseline_tests import baselines, cases_in, goal_touched, printed_failures
from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.frozen_tests import frozen_versions
from treadle.git.store import Store
from treadle.git.trees import EXECUTABLE, FILE, Change, Entry
from treadle.protocol.handoff import Handoff
from treadle.protocol.text import one_line
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.pins import load_record

_REMEMBERED = 4_000
# The built-in agent's files are judged after each of its steps.
_judged: dict[tuple[str, Entry, Entry], str] = {}


async def refusals(folder: RunFolder, changes: Sequence[Change], asked: Collection[str]) -> dict[str, str]:
    """By path, why each of these changes to frozen tests may not stay."""
    store, found = Store(folder), {}
    frozen = await frozen_versions(folder, [change.path for change in changes])
    for path, old, new in changes:
        fault = await more_than_additions(store, path, frozen[path], new)
        if not fault or (old != frozen[path] and not await more_than_additions(store, path, old, new)):
            continue
        if new and new.mode not in (FILE, EXECUTABLE):
            found[path] = fault
        elif goal := await _goal_in(store, path, frozen[path], new):
            found[path] = f"`{one_line(goal, 80)}` failed at the start, so it is the goal and stays as it is"
        elif path not in asked:
            found[path] = f"{fault}; that needs an entry in the handoff's `test_changes`"
    return found


async def more_than_additions(store: Store, path: str, old: Entry | None, new: Entry | None) -> str:
    """What `new` does other than add tests, as a clause. Empty if nothing."""
    if old == new:
        return ""
    if not (old and new):
        return "it deletes a test file" if old else "it brings back a test file that was removed"
    if not {old.mode, new.mode} <= {FILE, EXECUTABLE}:
        return "it is a link, or is replaced by one"
    if not may_take_additions(path):
        return DATA
    if (fault := _judged.get((path, old, new))) is None:
        before, after = await store.content(old), await store.content(new)
        fault = await asyncio.to_thread(beyond_additions, path, before, after)
        if len(_judged) >= _REMEMBERED:
            _judged.clear()
        _judged[path, old, new] = fault
    return fault


async def reasons_given(folder: RunFolder, handoff: Handoff, tree: str) -> dict[str, str]:
    """By the changed test file that each is for. An agent may name a test, a folder, or a longer path."""
    if not handoff.test_changes:
        return {}
    rules, base = (await protection_of(folder)).rules, frozen_run(folder).base_commit
    changed = (change.path for change in await Store(folder).changes(base, tree))
    paths = sorted({*filter(rules.is_frozen_test, changed), *load_record(folder).pins})
    reasons: dict[str, list[str]] = {}
    for ask in (ask for ask in handoff.test_changes if ask.why.strip()):
        given = posixpath.normpath(ask.path.partition("::")[0].strip())
        near = [p for p in paths if f"/{given}/" in f"/{p}/" or given.endswith(f"/{p}")]
        for path in [given] if given in paths else near:
            reasons.setdefault(path, []).append(ask.why)
    return {path: one_line(" ".join(dict.fromkeys(whys)), 1_000) for path, whys in reasons.items()}


def asked_earlier(folder: RunFolder, task_id: str | None) -> set[str]:
    """A task's request holds for its later iterations. One that treadle filed holds for any task."""
    requests = load_record(folder).requests.items()
    return {path for path, each in requests if any(r.task_id == task_id or not r.by_agent for r in each)}


async def _goal_in(store: Store, path: str, frozen: Entry | None, new: Entry | None) -> str | None:
    if not may_take_additions(path):
        return None
    before = await store.content(frozen)
    old, now = before.decode(errors="replace"), (await store.content(new)).decode(errors="replace")

    def search() -> str | None:
        censuses = baselines(store.folder)
        return goal_touched([*cases_in(censuses, path, before), *printed_failures(censuses)], old, now)

    return await asyncio.to_thread(search)
