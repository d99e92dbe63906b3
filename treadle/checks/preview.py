"""What `treadle check` says about protection and the census, before there is a run."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from treadle.checks.protection.discovery import Protection, discover, protection_of
from treadle.checks.protection.rules import Rules
from treadle.checks.reports import report_files
from treadle.checks.shell.parser import commands_in
from treadle.errors import TreadleError
from treadle.git.copies.ignored_files import files_to_copy
from treadle.git.store import Store
from treadle.git.trees import entries_in
from treadle.prd.schema import LoadedPrd, Prd
from treadle.process.supervise import run_own
from treadle.protocol.text import listed, one_line
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import FrozenRun, Origin, frozen_run

_NAMED = 5
_STOPS_EARLY = re.compile(r"-[qvsl]*x[qvsl]*|--exitfirst|--maxfail(?:=[1-9]\d*)?|--sw|--stepwise")
_INSTALL = r"(?:uv )?pip[\d.]* install(?: \S+)*? (?<!-e )(?<!--editable )\./?(?:\[\S*\])?(?: .*)?"
_NODE_BUILD = r"(?:(?:npm|yarn|pnpm|bun)(?: run)? build\S*|tsc(?!.*--noEmit))(?: .*)?"
# What builds in `setup`, and what in a criterion builds again.
_BUILDS = {
    _INSTALL: _INSTALL,
    r"uv sync.* --no-editable.*|python setup\.py (?:install|build).*": r"uv sync.*|python setup\.py.*",
    _NODE_BUILD: _NODE_BUILD,
    r"g?make(?: -\S+| \d+| all| build)*|cmake --build.*": r"g?make.*|cmake --build.*",
    r"cargo (?:build|install.* --path).*": r"cargo (?:build|install|run|test|nextest|bench).*",
    r"go (?:build|install \.).*": r"go (?:build|install|run|test).*",
}


class Preview(Value):
    protected: tuple[str, ...] = ()
    """A line each: a file, a folder with its count, a part of a file, a rule for new files, a release."""
    warnings: tuple[str, ...] = ()
    without_census: tuple[str, ...] = ()
    """The names of the criteria that are not seen to give a test report."""


async def describe(loaded: LoadedPrd, origin: Origin) -> Preview:
    if origin.local:
        return await _describe(loaded, origin, Path(origin.location), origin.base)
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch))
        return await _describe(loaded, origin, folder.store, await Store(folder).create(origin))


async def start_warnings(folder: RunFolder) -> list[str]:
    """The warnings of `describe` that a real run repeats: of checks that may not judge the work."""
    run = frozen_run(folder)
    found = await protection_of(folder)
    if not any(commands.others for commands in found.commands_by_run.values()):
        return list(_stale_builds(run, found))
    modes = {path: entry.mode for path, entry in (await Store(folder).entries(run.base_commit)).items()}
    return [*_unprotected(run, found, modes), *_stale_builds(run, found)]


def require_workdir(prd: Prd, committed: Iterable[str]) -> None:
    if prd.workdir != "." and not any(path.startswith(f"{prd.workdir}/") for path in committed):
        raise TreadleError(
            f"`workdir`: no file is committed in {prd.workdir}. Give the folder from the repository's root, "
            "and commit something in it."
        )


async def _describe(loaded: LoadedPrd, origin: Origin, repository: Path, commit: str | None) -> Preview:
    async def read(path: str) -> bytes:
        return (await run_own(["git", "-C", repository, "cat-file", "blob", f"{commit}:{path}"])).stdout

    entries = entries_in(await run_own(["git", "-C", repository, "ls-tree", "-rz", commit])) if commit else {}
    modes = {path: entry.mode for path, entry in entries.items()}
    run = FrozenRun(loaded=loaded, origin=origin, base_commit=commit or "")
    found = await discover(run, modes, read)

    uncounted = {
        criterion.name: found.commands_by_run[criterion.run]
        for criterion in run.criteria
        if not report_files(criterion, found.commands_by_run[criterion.run], run.prd.workdir)
        and not found.commands_by_run[criterion.run].runs_pytest
    }
    try:
        require_workdir(loaded.prd, modes)
        await files_to_copy(loaded.prd, origin)
    except TreadleError as refusal:
        return Preview(warnings=(f"A run would be refused. {refusal}",))
    warnings = [*_unprotected(run, found, modes), *_exposed_holdouts(run, modes)]
    warnings += [*_stale_builds(run, found), *_early_stops(run, found)]
    if uncounted:
        names = listed((one_line(name, 60) for name in uncounted), _NAMED, repr)
        warnings.append(
            f"No census for {names}: just the exit code counts. "
            "Where one runs tests, have it write a JUnit report and name that file under `junit:`."
        )
    protected = [*_existing(found.rules, modes), *_rules(found.rules, modes)]
    return Preview(protected=tuple(protected), warnings=tuple(warnings), without_census=tuple(uncounted))


def _existing(rules: Rules, modes: Mapping[str, str]) -> Iterator[str]:
    by_folder = defaultdict(list)
    for path in filter(rules.protects, modes):
        by_folder[path.partition("/")[0] if "/" in path else ""].append(path)
    for folder, paths in sorted(by_folder.items()):
        yield from paths if len(paths) <= _NAMED or not folder else [f"{len(paths)} files in {folder}/"]


def _rules(rules: Rules, modes: Mapping[str, str]) -> Iterator[str]:
    yield from (f"{path}, in part: {part}" for path in modes if (part := rules.protected_part(path)))
    yield "new CI configuration, and new files that would run in place of a test runner"
    if rules.has_tests:
        yield "new files that steer a test runner: conftest.py, pytest.ini, sitecustomize.py and the like"
        yield "but a test file takes new tests, and a test that passes may change if you approve"
    for pattern in rules.own:
        yield f"released: {pattern[1:]}" if pattern.startswith("!") else f"whatever matches {pattern}"


def _unprotected(run: FrozenRun, found: Protection, modes: Mapping[str, str]) -> Iterator[str]:
    names = {criterion.run: criterion.name for criterion in reversed(run.criteria)}
    run_by = {
        path: names.get(command, "progress")
        for command, commands in found.commands_by_run.items()
        for path in sorted(commands.others)
        if not found.rules.protects(path) and not found.rules.releases(path)
    }
    for path, name in list(run_by.items())[:_NAMED]:
        state = (
            "which nothing protects" if path in modes else "which is not committed, so nothing protects it"
        )
        remedy = "add it to `protected`" if path in modes else "commit it"
        yield f"The check {one_line(name, 60)!r} runs {path}, {state}. If it judges the work, {remedy}."
    if rest := list(run_by)[_NAMED:]:
        yield f"Checks run more files that nothing protects: {listed(rest, _NAMED, repr)}."


def _stale_builds(run: FrozenRun, found: Protection) -> Iterator[str]:
    """Builds in `setup` that no criterion repeats. It does not run for each commit."""
    checked = [call.line for commands in found.commands_by_run.values() for call in commands.calls]
    for line in (call.line for call in commands_in(run.prd.setup or "")):
        for build, again in _BUILDS.items():
            if re.fullmatch(build, line) and not any(re.fullmatch(again, one) for one in checked):
                editable = ", or install with `-e`" if build == _INSTALL else ""
                yield (
                    f"`setup` runs {one_line(line, 60)!r}, but not again when the source changes, so a check "
                    f"that uses the result would judge old code. Move the build into the criterion{editable}."
                )


def _early_stops(run: FrozenRun, found: Protection) -> Iterator[str]:
    names = {
        one_line(criterion.name, 60): None
        for criterion in run.criteria
        for call in found.commands_by_run[criterion.run].calls
        if call.program == "pytest" and any(map(_STOPS_EARLY.fullmatch, call.words))
    }
    if names:
        yield (
            f"In {listed(names, _NAMED, repr)}, pytest stops at a failure, so the tests after it stay "
            "out of the census and could vanish unnoticed. Leave out `-x`, `--maxfail` and `--stepwise`."
        )


def _exposed_holdouts(run: FrozenRun, modes: Mapping[str, str]) -> Iterator[str]:
    for holdout in dict.fromkeys(criterion.holdout for criterion in run.criteria):
        if not holdout or not (inside := run.in_repo(holdout)):
            continue
        committed = inside == "." or any(path.startswith(f"{inside}/") for path in modes)
        danger = (
            "is committed, so the agent can read it" if committed else "is one commit from the agent's eyes"
        )
        yield f"The holdout {inside} lies inside the repository and {danger}. Move it to a folder outside."
