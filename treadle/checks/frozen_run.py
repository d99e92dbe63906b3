"""The last condition of acceptance: the checks pass with the test files at their frozen versions.

A new test file has no frozen version, and stays, so that writing tests can be the goal. Where new files lean
on what was added to old ones, the checks may pass without either instead. An agent could have delivered both
of those trees without touching a frozen file, so an addition hides nothing.
"""

import asyncio
import hashlib
from collections.abc import Collection, Sequence
from functools import partial

from treadle.checks import flakes
from treadle.checks.census import Case, Census
from treadle.checks.copies import CheckCopy
from treadle.checks.criterion import CheckRun, result_of, run_criterion
from treadle.checks.histories import census_file, excused_tests, fingerprint, history_of
from treadle.checks.protection.baseline_tests import baselines, cases_in, written_in
from treadle.checks.protection.differences import Difference, differences
from treadle.checks.protection.rules import is_test_module
from treadle.core.results import CheckResult
from treadle.git.adoption import time_of
from treadle.git.copies.working_copy import WorkingCopy
from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.prd.schema import Criterion, Task
from treadle.protocol.events import Step
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.files import load
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import Journal
from treadle.storage.pins import load_record

_MOST_CASES = 200
# What fails here may be taken off the branch, so one failure is not enough.
_TRIES = 2


class Failure(Value):
    result: CheckResult
    cases: tuple[Case, ...] = ()
    """The first few tests that failed."""
    reported: bool = False

    @property
    def is_no_tests(self) -> bool:
        """It is not a test that fails: a coverage threshold, say."""
        return self.reported and not self.cases and not self.result.problem


class _Failures(Value):
    each: tuple[Failure, ...] = ()


class FrozenVerdict(Value):
    failing: tuple[CheckResult, ...] = ()
    hiding: dict[str, Entry | None] = {}
    """The files that are to blame for that, with their frozen versions."""


async def check_at_frozen_versions(
    folder: RunFolder, commit: str, *, iteration: int, tasks: Sequence[Task], recent: Collection[str] = ()
) -> tuple[FrozenVerdict, list[Difference]]:
    """With what a person must review. It goes on in the confirmation's copies, which are set up.

    Where no report says which file is to blame, it is those among `recent`.
    """
    if not (differing := await differences(folder, commit)):
        return FrozenVerdict(), []
    run = _Recheck(folder, commit, iteration, tasks)
    to_review = [one for one in differing if one.needs_review]
    put_back = [one for one in differing if not (one.needs_review and await run.holds_no_goal(one))]
    failures = await run.failures(put_back)
    # A check may need the added tests themselves. If the agent asked, a person can decide.
    needed = [one for one in put_back if one.requests and one.only_adds]
    if failures and needed and not any(failure.cases for failure in failures):
        rest = [one for one in put_back if one not in needed]
        if not await run.failures(rest):
            return FrozenVerdict(), list(dict.fromkeys([*to_review, *needed]))
    if not failures:
        return FrozenVerdict(), to_review
    hiding = [one for one in put_back if await run.owns_any(one, failures)]
    if not hiding and not all(failure.is_no_tests for failure in failures):
        hiding = [one for one in put_back if one.needs_review] or [o for o in put_back if o.path in recent]
    failing = tuple(failure.result for failure in failures)
    return FrozenVerdict(failing=failing, hiding={one.path: one.frozen for one in hiding}), []


class _Recheck:
    def __init__(self, folder: RunFolder, commit: str, iteration: int, tasks: Sequence[Task]) -> None:
        self._folder, self._commit, self._iteration = folder, commit, iteration
        self._store, self._frozen = Store(folder), frozen_run(folder)
        self._baselines = baselines(folder)
        self._criteria: dict[str, tuple[Criterion, str | None]] = {}
        for criterion, task_id in [
            *((criterion, None) for criterion in self._frozen.prd.acceptance_criteria),
            *((criterion, task.id) for task in tasks for criterion in task.acceptance_criteria),
        ]:
            self._criteria.setdefault(f"{criterion.run} {criterion.holdout}", (criterion, task_id))

    async def holds_no_goal(self, one: Difference) -> bool:
        """Then a person alone decides on the change, and it stays in place for the run."""
        if any(not request.by_agent for request in one.requests):
            return True
        # Written tests had passed by the time they reached the branch, so they are no longer the goal.
        written = self._frozen.loaded.preparation.tests
        if all(
            self._at_the_start(one).passed for one, task in self._criteria.values() if task not in written
        ):
            return True
        cases = cases_in(self._baselines, one.path, await self._store.content(one.frozen))
        return any(case.ran for case in cases) and not any(case.failed for case in cases)

    async def owns_any(self, one: Difference, failures: Sequence[Failure]) -> bool:
        holds = written_in({one.path: await self._store.content(one.frozen)})
        return any(holds(case) for failure in failures for case in failure.cases)

    async def failures(self, put_back: Sequence[Difference]) -> tuple[Failure, ...]:
        if not put_back:
            return ()
        tree = await self._store.edit(self._commit, {one.path: one.frozen for one in put_back})
        failures = await self._failures_on(tree, put_back)
        known = {case.family for census in self._baselines for case in census.cases if case.is_test}
        if not failures or any(f.is_no_tests or known & {c.family for c in f.cases} for f in failures):
            return failures
        pins, changes = (
            load_record(self._folder).pins,
            await self._store.changes(self._frozen.base_commit, tree),
        )
        new = [c.path for c in changes if not c.old and is_test_module(c.path) and c.path not in pins]
        if new and not await self._failures_on(await self._store.edit(tree, dict.fromkeys(new)), put_back):
            return ()
        return failures

    async def _failures_on(self, tree: str, put_back: Sequence[Difference]) -> tuple[Failure, ...]:
        changed = [one for one in put_back if one.needs_review]
        under = " ".join([*(fingerprint(c) for c, _ in self._criteria.values()), *(o.path for o in changed)])
        key = (
            f"frozen/{self._commit}/{tree}/{hashlib.sha256(under.encode(errors='replace')).hexdigest()[:12]}"
        )
        journal = Journal(self._folder.iteration(self._iteration))
        return (await journal.once(key, _Failures, partial(self._run_all, key, tree, changed))).each

    async def _run_all(self, key: str, tree: str, changed: Sequence[Difference]) -> _Failures:
        # Committed, since a check may ask git whether any file has changed.
        when = await time_of(self._store, self._commit)
        commit = await self._store.commit(tree, self._commit, "Put the frozen tests back", when)
        found: list[Failure] = []
        for holdouts in (False, True):
            criteria = [pair for pair in self._criteria.values() if bool(pair[0].holdout) == holdouts]
            is_flaky = any(history_of(self._folder, criterion).flaky for criterion, _ in criteria)
            failures: list[Failure] = []
            for again in range((flakes.FAILURES_WHEN_FLAKY if is_flaky else _TRIES) if criteria else 0):
                if not (failures := await self._run(f"{key}/{again}", commit, criteria, changed)):
                    break
            found += failures
        return _Failures(each=tuple(found))

    async def _run(
        self,
        key: str,
        commit: str,
        criteria: Sequence[tuple[Criterion, str | None]],
        changed: Sequence[Difference],
    ) -> list[Failure]:
        """All in one copy and in their order, since one may build what the next needs."""
        hidden = bool(criteria[0][0].holdout)
        copy = CheckCopy(self._folder, "confirm", holdout=hidden)
        if failed_setup := await self._lay_out(copy, commit):
            return [_failure(failed_setup, Census(), hidden=hidden)]
        failed: list[tuple[CheckRun, CheckResult]] = []
        for criterion, task_id in criteria:
            step = Step(
                iter=self._iteration, text=one_line(f"Checking with the frozen tests: {criterion.name}")
            )
            emit(self._folder, f"{self._iteration}/{key}/{fingerprint(criterion)}", step)
            check_run = await run_criterion(self._folder, copy.box, criterion)
            result = await result_of(self._folder, check_run, self._at_the_start(criterion), commit)
            failed += [] if result.passed else [(check_run, result.but(task_id=task_id))]
        return [
            _failure(result, check_run.census, hidden=hidden)
            for check_run, result in failed
            if not (changed and await self._is_expected(copy, check_run, criteria))
        ]

    async def _is_expected(
        self, copy: WorkingCopy, now: CheckRun, criteria: Sequence[tuple[Criterion, str | None]]
    ) -> bool:
        """With a change under review put back, old expectations fail. What failed at the start must not."""
        start = self._at_the_start(now.criterion)
        if start.passed is None and not await self._lay_out(copy, self._frozen.base_commit):
            for criterion, _ in criteria:
                check_run = await run_criterion(self._folder, copy.box, criterion)
                start = check_run.at_the_start
                if criterion == now.criterion:
                    break
        excused = excused_tests(self._folder, now.criterion)
        return bool(start.passed) or await asyncio.to_thread(_goal_is_met, start, now.census, excused)

    async def _lay_out(self, copy: WorkingCopy, commit: str) -> CheckResult | None:
        await copy.reset(commit)
        return await copy.set_up(self._iteration)

    def _at_the_start(self, criterion: Criterion) -> Census:
        return load(census_file(self._folder, criterion), Census) or Census()


def _goal_is_met(start: Census, now: Census, excused: frozenset[str]) -> bool:
    """With no report, only the names that a runner prints tell the goal from an outdated expectation."""
    if not start.reports:
        return bool(start.excusable and now.excusable) and now.excusable.isdisjoint(start.excusable - excused)
    goal = [case for case in start.cases if case.failed and case.id not in excused]
    passing = {case.id for case in now.cases if case.outcome == "passed"}
    unloaded = [case for case in goal if case.outcome == "unloaded"]
    in_unloaded = written_in({case.file or case.name: b"" for case in unloaded})
    return (
        bool(start.cases and now.cases)
        and all(case.id in passing for case in goal if case.outcome == "failed")
        and not any(case.failed and in_unloaded(case) for case in now.cases)
        and not (unloaded and any(case.outcome == "unloaded" for case in now.cases))
    )


def _failure(result: CheckResult, census: Census, *, hidden: bool) -> Failure:
    if hidden:
        return Failure(result=result.but(output="", problem="", holdout=True))
    cases = tuple(case for case in census.cases if case.failed)[:_MOST_CASES]
    return Failure(result=result, cases=cases, reported=bool(census.cases))
