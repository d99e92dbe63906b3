"""Takes an agent's changes to protected files back out of its work."""

import asyncio
from collections.abc import Collection, Iterator

from treadle.checks.protection.conflicts import conflicts_at
from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.edited_tests import refusals
from treadle.checks.protection.partial_files import restore_parts
from treadle.checks.protection.rules import HOOK_WORDS, Rules, adds_hook, leads_outside
from treadle.checks.protection.twins import twins_among
from treadle.git.command import records
from treadle.git.conversions import Conversions, is_attributes
from treadle.git.copies.cleanup import parents
from treadle.git.store import Store
from treadle.git.trees import EXECUTABLE, FILE, SYMLINK, Change, Entry
from treadle.protocol.drops import PROTECTED, Drop
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.pins import load_record

Replacement = Entry | bytes | None


class Protected(Value):
    tree: str
    drops: tuple[Drop, ...] = ()
    """The changes that were undone, wholly or in part."""

    @property
    def dropped(self) -> tuple[str, ...]:
        return tuple(drop.path for drop in self.drops)


async def protect(folder: RunFolder, start: str, tree: str, asked: Collection[str] = ()) -> Protected:
    """`tree`, with the changes to protected files since commit `start` undone.

    Additions to tests stay, and so do changes to the tests that were `asked` for.
    """
    store = Store(folder)
    changes = await store.changes(start, tree)
    if not changes:
        return Protected(tree=tree)
    rules = (await protection_of(folder)).rules
    pins = load_record(folder).pins
    suspects = await _mentioning_hooks(
        store, start, tree, [c.path for c in changes if rules.may_hold_hook(c.path)]
    )
    written = {path for path in pins if not (rules.releases(path) or rules.protects(path))}
    tests = written | {change.path for change in changes if rules.is_frozen_test(change.path)}
    why = await refusals(folder, [c for c in changes if c.path in tests], asked)
    edits: dict[str, Replacement] = {}
    conflicts = conflicts_at(folder, start)
    for change in changes:
        if change.path in conflicts and await _is_open(change, rules, store, tree):
            continue
        if change.path in tests:
            if change.path in why or (change.path in suspects and await _adds_hook(store, change)):
                edits[change.path] = change.old
        elif (allowed := await _allowed(change, rules, store, start, tree, suspects)) != change.new:
            edits[change.path] = allowed
        await asyncio.sleep(0)  # an agent can add a hundred thousand files
    if attributes := [change for change in changes if is_attributes(change.path)]:
        # Other line ends, or another encoding, would change a protected file in the copy that checks run in.
        altered = await Conversions(store).altered(start, tree)
        if any(rules.protects(path) or rules.parts_of(path) for path in altered if not rules.releases(path)):
            edits |= {change.path: change.old for change in attributes}
    for path, twin in (await _twins(store, rules, pins, start, changes)).items():
        if edits.get(path, b"") is not None:
            edits[path], why[path] = None, f"where case is ignored it is {one_line(twin)}, which is protected"
            # If it was a renaming, no part of the file is lost.
            edits |= {gone.path: gone.old for gone in changes if gone.path == twin and not gone.new}
    if not edits:
        return Protected(tree=tree)
    edits |= dict.fromkeys(_in_the_way({path for path, kept in edits.items() if kept is not None}, changes))
    return Protected(
        tree=await store.edit(tree, edits),
        drops=tuple(Drop(path=path, why=why.get(path, PROTECTED)) for path in sorted(edits)),
    )


async def _twins(
    store: Store, rules: Rules, pins: Collection[str], start: str, changes: list[Change]
) -> dict[str, str]:
    if not (new := [c.path for c in changes if not c.old and not rules.releases(c.path)]):
        return {}
    run = frozen_run(store.folder)
    written = {*pins, *(path for tests in run.loaded.preparation.tests.values() for path in tests.files)}

    def is_guarded(path: str) -> bool:
        return not rules.releases(path) and bool(
            path in written or rules.protects(path) or rules.parts_of(path)
        )

    known = [*await store.entries(start), *rules.files]
    ignores_case = run.origin.settings.ignore_case
    return await asyncio.to_thread(twins_among, new, known, is_guarded, ignores_case=ignores_case)


async def _is_open(conflict: Change, rules: Rules, store: Store, tree: str) -> bool:
    """A file with protected parts is held to them, once no marker keeps it from being read."""
    return not rules.parts_of(conflict.path) or b"<<<<<<< " in (await store.read(tree, conflict.path) or b"")


async def _mentioning_hooks(store: Store, start: str, tree: str, paths: list[str]) -> set[str]:
    """Those of `paths` that are worth reading: one git process, however many tests are new."""
    if not paths:
        return set()
    options = ("-r", "-z", "--name-only", "--no-renames", "--text", f"-G{HOOK_WORDS}")
    sources = ("--", "*.py", "*.go")
    found = await store.git("diff-tree", *options, start, tree, *sources, env={"GIT_LITERAL_PATHSPECS": "0"})
    return set(records(found)).intersection(paths)


async def _adds_hook(store: Store, change: Change) -> bool:
    return adds_hook(change.path, await store.content(change.old), await store.content(change.new))


async def _allowed(
    change: Change, rules: Rules, store: Store, start: str, tree: str, suspects: set[str]
) -> Replacement:
    """What may stand at the changed path."""
    path = change.path
    if rules.releases(path):
        return change.new
    if rules.protects(path):
        return change.old
    parts, may_hook = rules.parts_of(path), rules.may_hold_hook(path)
    if change.new and change.new.mode not in (FILE, EXECUTABLE):
        # A link would let another file, which nothing guards, speak for this one.
        target = await store.read(tree, path) if change.new.mode == SYMLINK else None
        escapes = target is not None and leads_outside(path, target.decode(errors="replace"))
        return change.old if parts or may_hook or escapes else change.new
    if not parts and not (path in suspects and change.new):
        return change.new

    old = await store.read(start, path) if change.old else None
    new = await store.read(tree, path) if change.new else None
    if may_hook:
        return change.old if adds_hook(path, old or b"", new or b"") else change.new
    restored = restore_parts(path, old, new, parts)
    return change.new if restored == new else change.old if restored == old else restored


def _in_the_way(restored: set[str], changes: list[Change]) -> Iterator[str]:
    """What took the place of a restored file's folder, and a folder that took the file's own."""
    folders = {folder for path in restored for folder in parents(path)}
    for change in changes:
        if change.new and (change.path in folders or not restored.isdisjoint(parents(change.path))):
            yield change.path
