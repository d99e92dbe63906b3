"""Runs a commit's checks and takes its `progress` number, in copies the agent never sees."""

import asyncio
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from treadle.checks import flakes
from treadle.checks.census import Census
from treadle.checks.copies import CheckCopy, Kind, turn_to_check
from treadle.checks.criterion import CheckRun, result_of, run_criterion
from treadle.checks.flakes import Demand, History, Place, Trial, Visit
from treadle.checks.histories import (
    census_file,
    edition_of,
    fingerprint,
    flake_of,
    flaky_tests,
    history_file,
    history_of,
)
from treadle.checks.progress import Reading, read_progress
from treadle.core.results import MOST_FAILURES, CheckResult, CheckResults
from treadle.core.trim import trim
from treadle.git.store import Store
from treadle.prd.schema import Criterion, Progress, Task
from treadle.process.quiet import alone
from treadle.process.sandbox.box import Box
from treadle.protocol.events import AcceptanceCheck, Flake, Notice, Step
from treadle.protocol.text import one_line
from treadle.storage.event_log import emit
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import Journal

Phase = Literal["check", "confirm"]

_TEST_COMMAND = re.compile(r"(?:make|just|run) (?:test|check)")
_ANCESTORS = 50
_PASSES_OF_A_TARGET = 5
_FLAKY = (
    "The check {} is flaky: it both passed and failed on the same files. "
    f"To be accepted, the work must now pass it at least {flakes.PASSES_WHEN_FLAKY} times in a row."
)


@dataclass(frozen=True)
class Rehearsal:
    """Checks of a try that may lose. They leave out the holdouts, and stay out of the run's record.

    Their trials are journalled, so checking the same commit in earnest records them and repeats none.
    """

    try_number: int
    asked: tuple[str, ...] = ()
    """The test files that it asks to change."""


async def run_checks(
    folder: RunFolder,
    commit: str,
    *,
    iteration: int,
    key: str,
    tasks: Sequence[Task] = (),
    phase: Phase = "check",
    only_tasks: bool = False,
    rehearsal: Rehearsal | None = None,
) -> CheckResults:
    """Run the run's criteria and those of `tasks`. Called again with the same `key`, it repeats no check.

    With `only_tasks`, the run's are left out.
    """
    async with turn_to_check(folder):
        return await _Checker(folder, await _lineage(folder, commit), iteration, key, phase, rehearsal).check(
            tasks, only_tasks
        )


async def try_written(
    folder: RunFolder, commit: str, criterion: Criterion, iteration: int, turn: int
) -> tuple[CheckResult, CheckRun | None]:
    """One run of a check that is not the run's yet, on fresh files. None where `setup` failed."""
    async with turn_to_check(folder):
        key = f"proof-{fingerprint(criterion)}-{turn}"
        return await _Checker(folder, await _lineage(folder, commit), iteration, key, "check").try_out(
            criterion
        )


async def _lineage(folder: RunFolder, commit: str) -> dict[str, str]:
    """The commit and those before it, nearest first, each with its tree."""
    log = await Store(folder).git("log", "--first-parent", f"-{_ANCESTORS}", "--format=%H %T", commit, "--")
    names = log.stdout.decode().split()
    return dict(zip(names[::2], names[1::2], strict=True))


class _SetupFailed(Exception):
    def __init__(self, result: CheckResult) -> None:
        self.result = result


@dataclass(frozen=True)
class _Check:
    criterion: Criterion
    step: str
    """Its part of the journal's keys."""
    task_id: str | None
    after: tuple[Criterion, ...]
    """Those that run before it in its copy, and may build what it needs."""


def _checks_of(criteria: Sequence[Criterion], tasks: Sequence[Task]) -> Iterator[_Check]:
    def step_of(criterion: Criterion) -> str:
        return fingerprint(criterion) + (f"x{criterion.repeat}" if criterion.repeat > 1 else "")

    def beside(criterion: Criterion, earlier: Sequence[Criterion]) -> tuple[Criterion, ...]:
        return tuple(one for one in earlier if bool(one.holdout) == bool(criterion.holdout))

    own = [_Check(c, f"{n}-{step_of(c)}", None, beside(c, criteria[:n])) for n, c in enumerate(criteria)]
    yield from own
    # Hundreds of tasks may say "the tests pass". One run of that command answers for them all.
    shared = {step_of(check.criterion): check for check in own}
    for task in tasks:
        for n, criterion in enumerate(task.acceptance_criteria):
            after = beside(criterion, [*criteria, *task.acceptance_criteria[:n]])
            check = shared.get(step := step_of(criterion)) or next(
                (one for one in own if _answers_for(one.criterion, criterion)),
                _Check(criterion, step, None, after),
            )
            yield replace(check, criterion=check.criterion.but(name=criterion.name), task_id=task.id)


def _answers_for(criterion: Criterion, of_task: Criterion) -> bool:
    """A task that gives no more than the command means the run's check, with its report and time limit."""
    return of_task == Criterion(name=of_task.name, run=criterion.run) and not criterion.holdout


class _Checker:
    def __init__(
        self,
        folder: RunFolder,
        lineage: dict[str, str],
        iteration: int,
        key: str,
        phase: Phase,
        rehearsal: Rehearsal | None = None,
    ) -> None:
        self._folder = folder
        self._frozen = frozen_run(folder)
        self._lineage = lineage
        self._commit = next(iter(lineage))
        self._iteration = iteration
        self._phase = phase
        self._rehearsal = rehearsal
        self._key = f"check/{key}/{phase}/{self._commit}"
        self._journal = Journal(folder.iteration(iteration))
        self._boxes: dict[tuple[Kind, bool], Box] = {}
        self._probed: dict[tuple[Kind, bool], tuple[str, set[Criterion]]] = {}
        """For each copy that went back to an old commit: the commit, and what has run there."""
        self._results: list[CheckResult] = []

    async def check(self, tasks: Sequence[Task], only_tasks: bool) -> CheckResults:
        prd, reading = self._frozen.prd, Reading()
        checks = list(_checks_of(prd.acceptance_criteria, tasks))
        checks = [replace(check, after=()) for check in checks if check.task_id] if only_tasks else checks
        checks = [check for check in checks if not (self._rehearsal and check.criterion.holdout)]
        to_mend = await self._look_back(checks) if self._phase == "confirm" else []
        try:
            for check in checks:
                await self._check(check, mending=check in to_mend)
            if prd.progress and not only_tasks and self._phase == "check":
                key = f"{self._key}/progress-{fingerprint(prd.progress)}"
                reading = await self._journal.once(key, Reading, partial(self._measure, prd.progress))
        except _SetupFailed as failure:
            self._announce(failure.result, "setup")
            return CheckResults(commit=self._commit, checks=(failure.result,), setup_failed=True)
        return CheckResults(
            commit=self._commit,
            checks=tuple(self._results),
            number=reading.number,
            number_problem=reading.problem,
        )

    async def try_out(self, criterion: Criterion) -> tuple[CheckResult, CheckRun | None]:
        try:
            box = await self._box("check", self._commit)
        except _SetupFailed as failure:
            return failure.result, None
        self._say("proof", f"Proving that it fails: {criterion.name}")
        check_run = await run_criterion(self._folder, box, criterion)
        await asyncio.to_thread(save, self._red_census(criterion, self._commit), check_run.census)
        return await result_of(self._folder, check_run, Census(), self._commit), check_run

    def _red_census(self, criterion: Criterion, commit: str) -> Path:
        """A written check's baseline is the commit that added its tests."""
        return self._folder.censuses / f"{fingerprint(criterion)}-written-{commit}.json"

    async def _check(self, check: _Check, *, mending: bool) -> None:
        criterion, at_base = check.criterion, self._commit == self._frozen.base_commit
        decisive = self._phase == "confirm" or check.task_id is not None or at_base
        is_target = (progress := self._frozen.prd.progress) and progress.is_target(criterion)
        repeat = max(criterion.repeat, _PASSES_OF_A_TARGET if is_target else 1)
        demand = Demand(repeat=repeat, decisive=decisive, mending=mending)
        place = self._place(criterion, self._commit, self._lineage[self._commit])
        history, visit, trials = await self._visit(check, place, self._phase, demand)
        result = flakes.result(history, visit, trials, demand).but(name=criterion.name, task_id=check.task_id)
        step = f"{len(self._results)}/{check.step}"
        self._announce(result, step, flake_of(criterion, history), flaky_tests(criterion, history))
        self._results.append(result)

    async def _look_back(self, checks: Sequence[_Check]) -> list[_Check]:
        """Try what has turned green where it last failed. Returns the checks whose luck began the run."""
        for check in checks:
            history = history_of(self._folder, check.criterion)
            if history.last_failure and not history.flaky:
                await self._probe(check, history.last_failure)
        if self._frozen.prd.tasks:
            return []
        base = self._frozen.base_commit
        tree, unlucky = await Store(self._folder).tree_of(base), []
        for check in checks:
            history, start = (
                history_of(self._folder, check.criterion),
                self._place(check.criterion, base, tree),
            )
            if history.flaky and history.failures_on(start.subject):
                await self._probe(check, start)
                unlucky.append(check)
            if not history_of(self._folder, check.criterion).passed_on(start.subject):
                return []
        return unlucky

    async def _probe(self, check: _Check, place: Place) -> None:
        # An old commit that cannot be set up says nothing against this one.
        with suppress(_SetupFailed):
            if history_of(self._folder, check.criterion).may_have_been_luck(place.subject):
                if check.task_id is not None and check.after and await self._passes_alone(check.criterion):
                    # Or the suite would run once more for every task that took a second try.
                    check = replace(check, after=())
                await self._visit(check, place, "probe", Demand())

    async def _passes_alone(self, criterion: Criterion) -> bool:
        """On this commit, with nothing that an earlier check builds."""
        holdout = bool(criterion.holdout)
        self._boxes.pop(("check", holdout), None)
        self._probed.pop(("check", holdout), None)
        box = await self._box("check", self._commit, holdout=holdout)
        return (await run_criterion(self._folder, box, criterion)).finished.exit_code == 0

    async def _visit(
        self, check: _Check, place: Place, phase: Phase | Literal["probe"], demand: Demand
    ) -> tuple[History, Visit, list[Trial]]:
        """Run a check as often as it takes. The history learns of each trial before the next one starts."""
        step = f"{check.step}/probe/{place.commit}" if phase == "probe" else check.step
        key = f"{self._iteration}/{self._key}/{step}"
        history = kept = history_of(self._folder, check.criterion)
        visit = history.visit(key) or Visit(key=key, phase=phase, **dict(place))
        before = history.before(key, list(self._lineage))
        trials: list[Trial] = []
        while len(trials) < len(visit.trials) or flakes.runs_again(history, visit, before, demand):
            if history != kept:
                history = kept = await self._remember(check.criterion, history)
            name = f"{step}/again/{len(trials)}" if trials else step
            run = partial(self._run, check, visit, name, tuple(trials))
            trials.append(await self._journal.once(f"{self._key}/{name}", Trial, run))
            if len(trials) > len(visit.trials):
                history, visit = flakes.with_trial(history, visit, trials[-1], demand)
        history, visit = flakes.settled(history, visit, before)
        if history != kept:
            history = await self._remember(check.criterion, history)
        return history, visit, trials

    async def _remember(self, criterion: Criterion, history: History) -> History:
        if self._rehearsal:
            return history
        if not history.told and (flake := flake_of(criterion, history)):
            emit(self._folder, f"flaky/{fingerprint(criterion)}", Notice(text=_FLAKY.format(flake.label)))
            history = history.but(told=True)
        await asyncio.to_thread(save, history_file(self._folder, criterion), history)
        return history

    def _place(self, criterion: Criterion, commit: str, tree: str) -> Place:
        prd = self._frozen.prd
        setting = f"{tree} {prd.setup} {prd.sandbox.model_dump_json()} {edition_of(self._folder, criterion)}"
        return Place(commit=commit, subject=hashlib.sha256(setting.encode()).hexdigest()[:12])

    async def _run(self, check: _Check, visit: Visit, step: str, earlier: Sequence[Trial]) -> Trial:
        criterion = check.criterion
        box = await self._ready(check, visit, after_a_failure=bool(earlier and not earlier[-1].passed))
        doing = {"check": "Checking", "confirm": "Confirming", "probe": f"Looking back at {visit.commit[:8]}"}
        again = f", run {len(earlier) + 1}" if earlier else ""
        self._say(step, f"{doing[visit.phase]}{again}: {criterion.name}")
        check_run = await run_criterion(self._folder, box, criterion)
        if written := self._frozen.loaded.preparation.tests.get(check.task_id or ""):
            baseline = load(self._red_census(criterion, written.commit), Census) or Census()
        else:
            baseline = await self._baseline(check_run, visit.commit, of_task=check.task_id is not None)
        asked = self._rehearsal.asked if self._rehearsal else ()
        result = await result_of(self._folder, check_run, baseline, visit.commit, asked)
        if criterion.holdout:
            result = self._silenced(result, visit.commit)
        return await asyncio.to_thread(Trial.of, result, check_run.census)

    async def _ready(self, check: _Check, visit: Visit, *, after_a_failure: bool) -> Box:
        """The copy for a trial. What a failure left behind must not be what lets the next trial pass.

        Clearing it away costs a run of the checks before this one, which only acceptance is worth.
        """
        holdout = bool(check.criterion.holdout)
        kind: Phase = "confirm" if visit.phase == "confirm" else "check"
        name, due = (kind, holdout), []
        if visit.phase == "probe":
            if name not in self._probed or self._probed[name][0] != visit.commit:
                self._boxes.pop(name, None)
                self._probed[name] = (visit.commit, set())
            ran = self._probed[name][1]
            due = [criterion for criterion in check.after if criterion not in ran]
            ran.update([*due, check.criterion])
        box = await self._box(kind, visit.commit, holdout=holdout)
        if after_a_failure and (kind == "confirm" or not check.after):
            copy = CheckCopy(self._folder, kind, holdout=holdout)
            await copy.reset(visit.commit)
            self._raise_if(await copy.set_up(self._iteration), visit.commit, holdout=holdout)
            due = list(check.after)
        for criterion in due:
            await run_criterion(self._folder, box, criterion)
        return box

    async def _measure(self, progress: Progress) -> Reading:
        box = await self._box("check", self._commit)
        self._say("progress", "Measuring progress")
        async with alone(self._folder) if progress.is_noisy else nullcontext():
            return await read_progress(self._folder, box, progress)

    async def _baseline(self, check_run: CheckRun, commit: str, *, of_task: bool) -> Census:
        """The criterion's census on the base commit, taken late if it was not checked there."""
        criterion, base = check_run.criterion, self._frozen.base_commit
        path = census_file(self._folder, criterion)
        if path.exists():
            census = await asyncio.to_thread(load, path, Census) or Census()
            if (
                check_run.census.reports
                and not census.reports
                and (check_run.commands.runs_pytest or criterion.junit)
            ):
                # The baseline never came to its tests. From now on a report is due all the same.
                await asyncio.to_thread(save, path, Census(reports=1))
            return census
        if commit == base:
            census = check_run.at_the_start
            self._warn_of_gaps(check_run)
        else:
            # A second run is worth its time only if it could fail a check that would pass.
            runs_tests = check_run.commands.runs_pytest or _TEST_COMMAND.search(criterion.run)
            counts_tests = check_run.census.reports or criterion.junit or runs_tests
            excuses = self._frozen.prd.allow_failing or self._frozen.prd.may_fail
            may_pass = check_run.finished.exit_code == 0 or (excuses and not of_task)
            if not may_pass or (of_task and not counts_tests):
                return Census()
            try:
                box = await self._box("baseline", base, holdout=bool(criterion.holdout))
            except _SetupFailed:
                return Census()
            self._say(f"baseline/{path.stem}", f"Counting the tests at the start: {criterion.name}")
            census = (await run_criterion(self._folder, box, criterion)).at_the_start
        await asyncio.to_thread(save, path, census)
        return census

    def _warn_of_gaps(self, baseline: CheckRun) -> None:
        criterion, gaps = baseline.criterion, {}
        if criterion.junit and not baseline.census.reports:
            gaps["census"] = f"wrote no {criterion.junit}, so it has no census"
        elif baseline.commands.runs_pytest and not baseline.census.reports:
            gaps["census"] = (
                "got no report from pytest at the start, so a test that vanishes will not be missed. "
                "If a step before pytest fails, give pytest a criterion of its own"
            )
        inside = criterion.holdout and self._frozen.in_repo(criterion.holdout)
        if inside and (baseline.box.root / inside).exists():
            gaps["holdout"] = (
                f"hides nothing: {inside} is committed, so the agent can read it. Move it outside"
            )
        for kind, gap in gaps.items():
            emit(
                self._folder, f"{kind}/{criterion.name}", Notice(text=f"The check {criterion.name!r} {gap}.")
            )

    async def _box(self, kind: Kind, commit: str, *, holdout: bool = False) -> Box:
        """A copy at `commit`, set up."""
        if (kind, holdout) not in self._boxes:
            copy, occupant = CheckCopy(self._folder, kind, holdout=holdout), f"{self._iteration}/{self._key}"
            # After a crash between two checks, the second may need what the first one built.
            if not (self._results and copy.occupant == occupant):
                failed = await copy.prepare(commit, self._iteration, anew=kind == "confirm")
                self._raise_if(failed, commit, holdout=holdout)
                copy.occupy(occupant)
            if kind == "confirm" and not holdout:
                await copy.warn_of_stale_locks()
            self._boxes[kind, holdout] = copy.box
        return self._boxes[kind, holdout]

    def _raise_if(self, failed_setup: CheckResult | None, commit: str, *, holdout: bool) -> None:
        if failed_setup:
            failed = failed_setup.but(output=trim(failed_setup.output))
            raise _SetupFailed(self._silenced(failed, commit) if holdout else failed)

    def _silenced(self, result: CheckResult, commit: str) -> CheckResult:
        """What ran beside a holdout goes to a file for the user, and nowhere else."""
        self._journal.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._folder.holdouts_log(self._iteration).open("a", encoding="utf-8") as log:
            log.write(f"# {result.name} ({self._phase}, {commit})\n{result.output}\n{result.problem}\n")
        return result.model_copy(update={"output": "", "problem": "", "holdout": True})

    def _say(self, step: str, text: str) -> None:
        key = f"{self._iteration}/{self._key}/{step}/step"
        try_number = self._rehearsal.try_number if self._rehearsal else None
        emit(self._folder, key, Step(iter=self._iteration, try_number=try_number, text=one_line(text)))

    def _announce(
        self, result: CheckResult, step: str, flake: Flake | None = None, flaky: Sequence[str] = ()
    ) -> None:
        if self._rehearsal:
            return
        facts = result.model_dump(exclude={"output"} if result.passed else None)
        facts |= {"flaky": flake, "flaky_tests": flaky[:MOST_FAILURES]}
        event = AcceptanceCheck(iter=self._iteration, phase=self._phase, commit=self._commit, **facts)
        emit(self._folder, f"{self._iteration}/{self._key}/{step}", event)
