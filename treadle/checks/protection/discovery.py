"""Works out, once a run, what its PRD and its base commit put under protection."""

import asyncio
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from treadle.checks.protection import rules as defaults
from treadle.checks.protection.command_tree import CommandTree, Read, command_tree_of, reading_text
from treadle.checks.protection.partial_files import Key
from treadle.checks.protection.rules import (
    Rules,
    is_placeholder,
    is_test,
    is_test_module,
    leads_outside,
    tests_among,
)
from treadle.git.command import records
from treadle.git.copies.cleanup import ignore_pattern
from treadle.git.store import Store
from treadle.git.trees import SYMLINK
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import FrozenRun, frozen_run

_REMEMBERED_RUNS = 64
_PLUGIN_LIST = re.compile(r"^pytest_plugins\b[^=\n]*=\s*([\[(][^\])]*|.*)", re.MULTILINE)


@dataclass(frozen=True)
class Protection:
    rules: Rules
    commands_by_run: Mapping[str, CommandTree]
    """By the command of a criterion, or of `progress`."""
    released: tuple[str, ...]
    """The files of the base commit that the PRD releases."""
    with_xfail: frozenset[str] | None = None
    """Looked up when first needed, by `files_with_xfail`."""


_known: dict[Path, tuple[FrozenRun, Protection]] = {}


async def protection_of(folder: RunFolder) -> Protection:
    frozen = frozen_run(folder)
    if (known := _known.get(folder.path)) and known[0] is frozen:
        return known[1]
    store = Store(folder)
    modes = {path: entry.mode for path, entry in (await store.entries(frozen.base_commit)).items()}
    found = await discover(frozen, modes, lambda path: store.read(frozen.base_commit, path))
    if len(_known) >= _REMEMBERED_RUNS:
        del _known[next(iter(_known))]
    _known[folder.path] = frozen, found
    return found


async def files_with_xfail(folder: RunFolder, commit: str) -> frozenset[str]:
    """The base commit's Python files that mention an xfail, and the tests that have gained one since."""

    async def mentioning(tree: str) -> frozenset[str]:
        search = ("grep", "-lzE", "xfail|expectedFailure", tree, "--", "*.py")
        listed = await Store(folder).git(*search, env={"GIT_LITERAL_PATHSPECS": "0"}, check=False)
        return frozenset(record.partition(":")[2] for record in records(listed))

    frozen, found = frozen_run(folder), await protection_of(folder)
    if (at_base := found.with_xfail) is None:
        at_base = await mentioning(frozen.base_commit)
        if folder.path in _known:
            _known[folder.path] = frozen, replace(found, with_xfail=at_base)
    return at_base.union(filter(found.rules.is_frozen_test, await mentioning(commit)))


async def discover(
    run: FrozenRun, modes: Mapping[str, str], read: Callable[[str], Awaitable[bytes | None]]
) -> Protection:
    """`modes` has git's mode of each path in the base commit."""
    prd, criteria, read_text = run.prd, run.criteria, reading_text(read)
    commands = dict.fromkeys(criterion.run for criterion in criteria)
    follow = partial(command_tree_of, paths=modes, read=read_text, workdir=prd.workdir)
    commands_by_run = {command: await follow(command) for command in commands}
    if prd.progress:
        commands_by_run[prd.progress.run] = await follow(prd.progress.run, measures=True)

    tests = await asyncio.to_thread(tests_among, modes)
    judges = {path for commands in commands_by_run.values() for path in commands.judges}
    tests_written = any(written.commit for written in run.loaded.preparation.tests.values())
    has_tests = (
        tests_written
        or not all(map(is_placeholder, tests))
        or any(_runs_tests(r, modes) for r in commands_by_run.values())
    )
    has_holdout = any(criterion.holdout for criterion in criteria)
    steering = {path for path in judges if path.endswith("sh") or not is_test_module(path)}
    steering |= {
        path for own in (run.loaded.path, run.loaded.task_file) if own and (path := run.in_repo(own))
    }
    files = {*(tests if has_tests else ()), *judges, *steering}
    files |= await _link_targets(files, modes, read_text)
    if has_tests:
        steering |= {path for top in prd.workdirs for path in await _plugins(top, modes, read_text)}

    patterns = [*defaults.CI, *_in_each(prd.workdirs, defaults.SHADOWS)]
    patterns += [ignore_pattern(path) for c in criteria if c.holdout and (path := run.in_repo(c.holdout))]
    parts: dict[str, list[Key]] = {}
    for applies, more_patterns, more_parts in [
        (has_tests or has_holdout, defaults.START_UP, defaults.PLUGIN_PARTS),
        (has_tests, defaults.RUNNER_SETTINGS, defaults.RUNNER_PARTS),
    ]:
        if applies:
            patterns += _in_each(prd.workdirs, more_patterns)
            for name, keys in more_parts.items():
                parts.setdefault(name, []).extend(keys)
    for manifest, script in sorted(
        {script for commands in commands_by_run.values() for script in commands.scripts}
    ):
        parts.setdefault(f"/{manifest}", []).append(("scripts", script))

    test_folders = {posixpath.dirname(path) for path in tests if path.endswith(".py")} - {""}
    test_folders -= {posixpath.normpath(f"{top}/{name}") for top in prd.workdirs for name in (".", "src")}
    rules = Rules(
        own=prd.protected,
        files=frozenset(files | steering),
        tests=frozenset(tests & files - steering),
        patterns=patterns,
        parts=parts,
        has_tests=has_tests,
        modules=frozenset(_top_modules(prd.workdir, (path for path in modes if path not in tests))),
        import_roots=frozenset(f for f in test_folders if f"{f}/__init__.py" not in modes),
    )
    releasing = any(pattern.startswith("!") for pattern in prd.protected)
    released = await asyncio.to_thread(lambda: tuple(filter(rules.releases, modes))) if releasing else ()
    return Protection(rules, commands_by_run, released)


def _in_each(tops: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A pattern that is tied to the root holds as well in each folder that a command may take for it."""
    inner = [ignore_pattern(top) for top in tops if top != "."]
    return [*patterns, *(top + pattern for top in inner for pattern in patterns if pattern.startswith("/"))]


def _runs_tests(commands: CommandTree, modes: Mapping[str, str]) -> bool:
    """Of tests that no name gives away: files handed to pytest, and Rust's, which sit in the source."""

    def has_crate(folder: str) -> bool:
        return "Cargo.toml" in modes or f"{folder}/Cargo.toml" in modes

    handed = any(path.endswith(".py") and path in modes for path in commands.judges)
    return any(
        (call.program == "pytest" and handed)
        or (call.program == "cargo" and bool({"test", "nextest"} & {*call.words}) and has_crate(call.folder))
        for call in commands.calls
    )


async def _link_targets(files: Iterable[str], modes: Mapping[str, str], read: Read) -> set[str]:
    """What protected links lead to. A link among fixtures may lead to the work itself, so it is left out."""
    links = [
        p for p in files if modes.get(p) == SYMLINK and (is_test(posixpath.basename(p)) or not is_test(p))
    ]
    targets: set[str] = set()
    for link in links:  # which grows by links to links
        if not leads_outside(link, text := await read(link)):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(link), text))
            if modes.get(target) == SYMLINK and target not in links:
                links.append(target)
            targets |= {target} if target in modes else {p for p in modes if p.startswith(f"{target}/")}
    return targets


async def _plugins(top: str, modes: Mapping[str, str], read: Read) -> set[str]:
    """The repository's own modules that a top conftest.py loads into pytest."""

    def existing(*names: str) -> list[str]:
        return [path for name in names if (path := posixpath.normpath(f"{top}/{name}")) in modes]

    conftests = existing("conftest.py", "tests/conftest.py", "test/conftest.py")
    listed = " ".join([names for path in conftests for names in _PLUGIN_LIST.findall(await read(path))])
    modules = (name.replace(".", "/") for name in re.findall(r"""["']([\w.]+)["']""", listed))
    return {path for module in modules for path in existing(f"{module}.py", f"src/{module}.py")}


def _top_modules(workdir: str, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if module := re.fullmatch(r"(?:src/)?(\w+)(?:/__init__)?\.py", path.removeprefix(f"{workdir}/")):
            yield module[1]
