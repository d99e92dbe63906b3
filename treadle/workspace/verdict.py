"""Runs one criterion in a working copy, and decides whether it passed."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from treadle.core.census import Case, Census, contradictions, objections
from treadle.core.results import CheckResult
from treadle.core.trim import trim
from treadle.prd.schema import Criterion
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run, holdout_copy
from treadle.workspace.reach import Reach
from treadle.workspace.reports import Reports, certain_reports, without_announcement
from treadle.workspace.sandbox.box import Box
from treadle.workspace.secrets import redact
from treadle.workspace.spawn import Command, Finished, shell, spawn
from treadle.workspace.store import Store
from treadle.workspace.survey import files_with_xfail, survey_of
from treadle.workspace.unseen import is_forced

_OUTPUT_LIMIT = 200_000
_COPY_ROOT = re.compile(r"^/.*/copies/[^/]+/repo/")
# `pytest || true` and `! pytest` say that failing tests are not what the check is about.
_EXPECTS_FAILURES = re.compile(r"\|\|(?!\s*(?:exit(?!\s+0)|false|[{(]))|(?:^|[\s;(])(?:!|if|set \+[eo])\s")
_OTHER_RUNNER = re.compile(
    r"(?:vitest|jest|mocha|playwright|gotestsum|rspec|phpunit)\b|\S+ (?:--|next)?test\b"
)


@dataclass(frozen=True)
class Trial:
    """One run of a criterion, not judged yet."""

    criterion: Criterion
    root: Path
    finished: Finished
    census: Census
    reach: Reach


async def try_criterion(folder: RunFolder, box: Box, criterion: Criterion) -> Trial:
    reach = (await survey_of(folder)).reaches.get(criterion.run, Reach())
    env = {}
    if criterion.holdout:
        holdout = holdout_copy(folder, criterion)
        box, env = replace(box, read=(*box.read, holdout)), {"TREADLE_HOLDOUT": str(holdout)}
    with Reports(box, criterion, reach) as reports:
        command = Command(shell(criterion.run), criterion.timeout, b"", env | reports.env, _OUTPUT_LIMIT)
        finished = await spawn(folder, box, command)
    return Trial(criterion, box.root, finished, await reports.census(), reach)


async def judge(folder: RunFolder, trial: Trial, baseline: Census) -> CheckResult:
    criterion, finished = trial.criterion, trial.finished
    if finished.exit_code is None:
        problems = [f"It ran out of its {criterion.timeout:g} s (the criterion's `timeout`)."]
    else:
        forced = await _forced_skips(folder, trial)
        problems = await asyncio.to_thread(_objections, trial, baseline, lambda _: False, forced)
        if problems and not criterion.holdout and (released := (await survey_of(folder)).released):
            is_released = await _belongs_to(released, folder, baseline)
            problems = await asyncio.to_thread(_objections, trial, baseline, is_released, forced)
    return CheckResult(
        name=criterion.name,
        passed=finished.exit_code == 0 and not problems,
        exit_code=finished.exit_code,
        duration_s=finished.duration_s,
        tests=trial.census.counts(),
        output=trim(without_announcement(finished.output)),
        problem=redact(" ".join([*problems, finished.hint]).strip()),
    )


def _objections(
    trial: Trial, baseline: Census, released: Callable[[Case], bool], forced: Callable[[Case], bool]
) -> list[str]:
    census = trial.census
    found = objections(baseline, census, released=released, is_forced=forced)
    if trial.finished.exit_code != 0:
        return found
    if not _expects_failures(trial):
        found += contradictions(census)
    if not found and census.reports < certain_reports(trial.reach):
        found.append("pytest ended before it wrote its report.")
    return found


def _expects_failures(trial: Trial) -> bool:
    """In a script, only the runner's own line counts: `rm -f out || true` excuses no test."""
    return bool(_EXPECTS_FAILURES.search(trial.criterion.run)) or any(
        call.program == "pytest" or (trial.criterion.junit and _OTHER_RUNNER.match(" ".join(call.words)))
        for call in trial.reach.tolerated
    )


async def _forced_skips(folder: RunFolder, trial: Trial) -> Callable[[Case], bool]:
    asks = any(case.xfailed for case in trial.census.cases)
    with_xfail = await files_with_xfail(folder) if asks else frozenset()
    return partial(is_forced, trial.root, (await survey_of(folder)).rules, with_xfail)


async def _belongs_to(released: Sequence[str], folder: RunFolder, baseline: Census) -> Callable[[Case], bool]:
    """Tells whether a case belongs to one of these files of the base commit."""
    files = {end for path in released for end in _endings(path)}
    modules = {end.removesuffix(".py").replace("/", ".") for end in files if end.endswith(".py")}
    texts: list[bytes] = []
    if any(not case.file for case in baseline.cases):
        store, base = Store(folder), frozen_run(folder).base_commit
        texts = [await store.read(base, path) or b"" for path in released if not path.endswith(".py")]

    def is_released(case: Case) -> bool:
        owners = {case.group.rsplit(".", classes)[0] for classes in range(3)}
        if not files.isdisjoint((_COPY_ROOT.sub("", case.file), case.group)) or not modules.isdisjoint(
            owners
        ):
            return True
        # Most other runners name no file. There, a test is where its title is written.
        title = re.split(" > |::", case.bare_name)[-1]
        name = re.escape(title)
        written = re.compile(rf"""['"`]{name}['"`]|\b{name}\s*\(""".encode())
        return not case.file and any(map(written.search, texts))

    return is_released


def _endings(path: str) -> list[str]:
    """A report's paths start at its runner's folder, which may lie below the repository's root."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
