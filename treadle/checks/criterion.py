"""Runs one criterion in a working copy, and decides whether it passed."""

import asyncio
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from treadle.checks.census import Case, Census, contradictions, objections
from treadle.checks.histories import excused_tests
from treadle.checks.lacking import with_hint
from treadle.checks.printed import failures_in
from treadle.checks.protection.baseline_tests import written_in
from treadle.checks.protection.command_tree import CommandTree
from treadle.checks.protection.differences import excused_from_the_census
from treadle.checks.protection.discovery import files_with_xfail, protection_of
from treadle.checks.protection.rules import Rules, is_test
from treadle.checks.reports import Reports, certain_reports, without_announcement
from treadle.checks.shell.parser import commands_in
from treadle.core.results import MOST_FAILURES, CheckResult
from treadle.core.trim import trim
from treadle.git.store import Store
from treadle.prd.schema import Criterion
from treadle.process.sandbox.box import Box
from treadle.process.spawn import Command, Finished, shell, spawn
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run, holdout_copy
from treadle.storage.secrets import redact, safe_line
from treadle.storage.slow_commands import note_duration

_OUTPUT_LIMIT = 200_000
_OTHER_RUNNER = re.compile(
    r"(?:vitest|jest|mocha|playwright|gotestsum|rspec|phpunit)\b|\S+ (?:--|next)?test\b"
)
_TEST_MODULE = re.compile(r"(?:.*/)?(?:test_[^/]*|[^/]*_test)\.py")


@dataclass(frozen=True)
class CheckRun:
    """One run of a criterion, not judged yet."""

    criterion: Criterion
    box: Box
    finished: Finished
    census: Census
    commands: CommandTree

    @property
    def at_the_start(self) -> Census:
        """Of a run on the base commit."""
        return self.census.but(passed=self.finished.exit_code == 0)


async def run_criterion(folder: RunFolder, box: Box, criterion: Criterion) -> CheckRun:
    commands = (await protection_of(folder)).commands_by_run.get(criterion.run, CommandTree())
    env = {}
    if criterion.holdout:
        holdout = holdout_copy(folder, criterion)
        box, env = replace(box, read=(*box.read, holdout)), {"TREADLE_HOLDOUT": str(holdout)}
    with Reports(box, criterion, commands) as reports:
        command = Command(shell(criterion.run), criterion.timeout, b"", env | reports.env, _OUTPUT_LIMIT)
        finished = await spawn(folder, box, command)
    note_duration(folder, finished.duration_s)
    census = await reports.census()
    if finished.exit_code and not census.reports:
        census = census.but(printed=failures_in(finished.output))
    return CheckRun(criterion, box, finished, census, commands)


async def result_of(
    folder: RunFolder, check_run: CheckRun, baseline: Census, commit: str, asked: Collection[str] = ()
) -> CheckResult:
    """`asked` are test files with a request for review that is not filed yet."""
    criterion, finished = check_run.criterion, check_run.finished
    if finished.exit_code is None:
        problems = [f"It ran out of its {criterion.timeout:g} s (the criterion's `timeout`)."]
    else:
        forced = await _forced_skips(folder, check_run, commit)
        problems = await asyncio.to_thread(_objections, check_run, baseline, lambda _: False, forced)
        if problems and not criterion.holdout:
            is_released = await _released(folder, baseline, commit, asked)
            problems = await asyncio.to_thread(_objections, check_run, baseline, is_released, forced)
    failed = check_run.census.excusable
    is_excused = bool(finished.exit_code and failed and not problems) and failed <= await asyncio.to_thread(
        excused_tests, folder, criterion
    )
    result = CheckResult(
        name=criterion.name,
        passed=is_excused or (finished.exit_code == 0 and not problems),
        excused=is_excused,
        failures=tuple(safe_line(test) for test in sorted(failed)[:MOST_FAILURES] if not criterion.holdout),
        exit_code=finished.exit_code,
        duration_s=finished.duration_s,
        tests=check_run.census.counts(),
        output=trim(without_announcement(finished.output)),
        problem=redact(" ".join([*problems, finished.hint]).strip()),
    )
    words = [criterion.run, *(word for call in check_run.commands.calls for word in call.words)]
    # What a holdout lacks would tell of its text.
    return result if criterion.holdout else await with_hint(folder, result, words, check_run.box.root)


def _objections(
    check_run: CheckRun, baseline: Census, released: Callable[[Case], bool], forced: Callable[[Case], bool]
) -> list[str]:
    census = check_run.census
    found = objections(baseline, census, released=released, is_forced=forced)
    if check_run.finished.exit_code != 0:
        return found
    if not _expects_failures(check_run):
        found += contradictions(census)
    if not found and census.reports < certain_reports(check_run.commands):
        found.append("pytest ended before it wrote its report.")
    return found


def _expects_failures(check_run: CheckRun) -> bool:
    """`pytest || true` and `! pytest` do. In a script, only the runner's own line counts, not `rm x || :`."""
    return any(call.handled for call in commands_in(check_run.criterion.run)) or any(
        call.program == "pytest" or (check_run.criterion.junit and _OTHER_RUNNER.match(" ".join(call.words)))
        for call in check_run.commands.tolerated
    )


async def _forced_skips(folder: RunFolder, check_run: CheckRun, commit: str) -> Callable[[Case], bool]:
    asks = any(case.xfailed for case in check_run.census.cases)
    with_xfail = await files_with_xfail(folder, commit) if asks else frozenset()
    return partial(_is_forced, check_run.box, (await protection_of(folder)).rules, with_xfail)


async def _released(
    folder: RunFolder, baseline: Census, commit: str, asked: Collection[str]
) -> Callable[[Case], bool]:
    """Tells whether a case belongs to a file that the PRD releases, or to a change under review."""
    store, base = Store(folder), frozen_run(folder).base_commit
    by_title = any(not case.file for case in baseline.cases)
    texts = {
        path: (await store.read(base, path) or b"") if by_title and not path.endswith(".py") else b""
        for path in (await protection_of(folder)).released
    }
    in_released, excused = written_in(texts), await excused_from_the_census(folder, commit, baseline, asked)
    return lambda case: in_released(case) or excused(case)


def _is_forced(box: Box, rules: Rules, with_xfail: frozenset[str], case: Case) -> bool:
    """Judges a skip or xfail that the baseline never reached, by who can have asked for it."""
    root = box.root
    own = _protected_files(root, box.workdir, rules, case)
    if case.xfailed:
        # The report does not say who asked. Any file but another test's might lend this one a marker.
        return bool(own) and not any(path in own or not _TEST_MODULE.fullmatch(path) for path in with_xfail)
    asker = box.own(case.skipped_at).removeprefix(f"{root}/")
    if not asker or asker.endswith(case.file) or asker.startswith(("/", ".")):
        return False
    if asker.endswith("conftest.py"):
        return False
    return not is_test(asker) or (bool(own) and os.path.lexists(root / asker) and not rules.protects(asker))


def _protected_files(root: Path, workdir: str, rules: Rules, case: Case) -> list[str]:
    """A report's paths start at its runner's folder, which may lie below the repository's root."""
    for path in (os.path.normpath(f"{workdir}/{case.file}"), case.file):
        if path in rules.files:
            return [path]
        # Path.exists raises for a name that is too long, and a report may hold any name.
        if os.path.lexists(root / path):
            return []
    return [path for path in rules.files if path.endswith(f"/{case.file}")]
