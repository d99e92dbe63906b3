"""Proves a commit both ways: its tests fail on its parent and pass on it, every time."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress

from pathspec import GitIgnoreSpec

from treadle.checks.census import Case
from treadle.checks.protection.baseline_tests import written_in
from treadle.checks.protection.rules import is_test_module, tests_among
from treadle.errors import TreadleError
from treadle.evaluation.mining.bench import Bench, Seen, SetupFailed, gist_of, is_test_file
from treadle.evaluation.mining.expectations import expected_of
from treadle.evaluation.mining.tasks import Expected, MinedTask, Why
from treadle.git.copies.cleanup import ignore_pattern
from treadle.git.copies.working_copy import WorkingCopy
from treadle.prd.schema import Prd
from treadle.prd.settings import prd_for

# How often the tests run without the change. With it, they run once more.
_ROUNDS, _ROUNDS_IF_QUICK, _QUICK_SECONDS = 2, 4, 0.25
_WORTH_ASKING_SECONDS, _RUNS_IF_WORTH_ASKING = 5, 6
# Without the change a test may hang.
_SLOWER, _LEAST_SECONDS = 10, 60
_LARGEST_TEST_FILE = 1 << 20


class Unproved(Exception):
    def __init__(self, why: Why, detail: str = "") -> None:
        self.why, self.detail = why, detail


class _Unstarted(Unproved):
    """No test passed, which may be the fault of today's commands."""


async def prove(bench: Bench, task: MinedTask, settings: Prd) -> MinedTask:
    """`task` with what is expected of an answer. Raises `Unproved`."""
    proof = _Proof(bench, task, settings)
    try:
        return await proof.carry_out()
    except _Unstarted:
        if own := await proof.own_settings():
            with suppress(_Unstarted):
                return await _Proof(bench, task, own).carry_out()
        raise


class _Proof:
    def __init__(self, bench: Bench, task: MinedTask, settings: Prd) -> None:
        self._bench, self._store, self._settings = bench, bench.store, settings
        self._task = task.but(setup=settings.setup, workdir=settings.workdir)
        # Today's holdouts were written for today's code.
        self._criteria = tuple(one for one in settings.acceptance_criteria if not one.holdout)
        made_by = hashlib.sha256(repr((settings.setup, settings.workdir)).encode()).hexdigest()[:8]
        self._copy = WorkingCopy(bench.folder, f"proof-{made_by}", "check")

    async def carry_out(self) -> MinedTask:
        bench, task = self._bench, self._task
        await bench.take_up(task.but(protected=self._settings.protected), self._criteria)
        tree, red = (
            await self._store.tree_of(task.commit),
            await bench.with_tests_of(task.commit, task.parent),
        )
        if red == tree:
            raise Unproved(Why.ONLY_TESTS)
        with_it, without = await bench.commit(tree, task.parent), await bench.commit(red, task.parent)
        after = [await self._check(with_it)]
        seconds = sum(seen.run.finished.duration_s for seen in after[0])
        rounds = _ROUNDS_IF_QUICK if seconds < _QUICK_SECONDS else _ROUNDS

        async def unless_flaky(fault: Unproved) -> Unproved:
            """One failure does not tell bad luck from a fault. A slow suite is not worth the asking."""
            for _ in range(
                rounds if fault.why is Why.DOES_NOT_PASS and seconds < _WORTH_ASKING_SECONDS else 0
            ):
                pairs = zip(after[0], await self._check(with_it), strict=True)
                if any(new.ok > old.ok or new.passed > old.passed for old, new in pairs):
                    return Unproved(Why.FLAKY)
            return fault

        if not any(seen.ok or seen.passed or seen.passes for seen in after[0]):
            raise await unless_flaky(_Unstarted(Why.DOES_NOT_PASS, _complaint(after[0])))
        limit = max(_LEAST_SECONDS, _SLOWER * seconds)
        before: list[list[Seen]] = []
        in_a_test_file = await self._in_test_files()

        async def proved() -> tuple[Expected, ...]:
            sides = zip(zip(*before, strict=True), zip(*after, strict=True), strict=True)
            found = tuple(filter(None, (expected_of(*both, in_a_test_file) for both in sides)))
            if any(one.to_pass for one in found):
                return found
            raise Unproved(Why.FLAKY) if len(after) > 1 else await unless_flaky(self._why_not(after[0]))

        for _ in range(rounds):
            before.append(await self._check(without, limit))
            await proved()
            after.append(await self._check(with_it))
            expected = await proved()
        # A test that passes half the time gets through three runs once in eight, to fail right answers.
        while seconds < _WORTH_ASKING_SECONDS and len(after) < _RUNS_IF_WORTH_ASKING:
            after.append(await self._check(with_it))
            expected = await proved()
        outdated = await bench.commit(await bench.with_tests_of(task.parent, task.commit), task.parent)
        old_tests = await self._check(outdated, limit)
        return await self._with_checks(task.but(expected=expected), after, outdated, old_tests)

    async def own_settings(self) -> Prd | None:
        """The commands that the commit's own treadle.yaml has, or that `init` finds in it, if they differ."""
        await self._copy.reset(self._task.commit)
        here = self._copy.box.start if self._copy.box.start.is_dir() else self._copy.root
        try:
            found = (await asyncio.to_thread(prd_for, here, {"goal": self._task.title}, None, dict)).prd
        except TreadleError:
            return None
        own = self._settings.but(
            setup=found.setup, workdir=found.workdir, acceptance_criteria=found.acceptance_criteria
        )
        return own if own != self._settings else None

    async def _check(self, commit: str, limit: float | None = None) -> list[Seen]:
        criteria = [one.but(timeout=min(one.timeout, limit or one.timeout)) for one in self._criteria]
        try:
            return await self._bench.check(self._copy, commit, criteria)
        except SetupFailed as failure:
            raise _Unstarted(Why.SETUP_FAILS, str(failure)) from None

    async def _in_test_files(self) -> Callable[[Case], bool]:
        entries = await self._store.entries(self._task.commit)
        paths = tests_among(entries)
        # Only runners other than Python's leave a test to be found by its title.
        to_read = {entries[p].oid for p in paths if is_test_module(p) and not p.endswith(".py")}
        texts = {oid: text async for oid, text in self._store.blobs(to_read, _LARGEST_TEST_FILE)}
        return written_in({path: texts.get(entries[path].oid, b"") for path in paths})

    def _why_not(self, after: Sequence[Seen]) -> Unproved:
        """Old failures in files that the commit leaves alone are not its fault."""
        is_own = written_in(dict.fromkeys(self._task.test_files, b""))
        failing = [
            seen
            for seen in after
            if any(case.failed and is_own(case) for case in seen.cases.values())
            or not (seen.ok or seen.passed)
        ]
        return Unproved(Why.DOES_NOT_PASS, _complaint(failing)) if failing else Unproved(Why.NEVER_FAILS)

    async def _with_checks(
        self, task: MinedTask, after: Sequence[Sequence[Seen]], outdated: str, old_tests: Sequence[Seen]
    ) -> MinedTask:
        """The run's own checks, such that the real change would be accepted."""
        criteria, may_fail, is_outdated = [], set[str](), False
        # All that the commit changes of what judges it will be released, so an agent can do as it did.
        can_follow = all(is_test_file(c.path) for c in await self._store.changes(outdated, task.commit))
        for criterion, old, new in zip(self._criteria, old_tests, zip(*after, strict=True), strict=True):
            unsound = frozenset[str]().union(*(seen.failed for seen in new))
            has_names = old.failed and (not old.cases or any(case.is_test for case in old.cases.values()))
            if (old.ok or has_names) and all(seen.ok or seen.failed for seen in new):
                criteria.append(criterion)
                may_fail |= old.failed | await self._of_the_parent(unsound, old)
            elif can_follow and not old.cases and all(seen.ok for seen in new):
                criteria.append(criterion)
            is_outdated |= not old.ok and not (has_names and old.failed <= unsound)
        entries = await self._store.entries(task.parent)
        changes = await self._store.changes(task.parent, task.commit) if is_outdated else []
        released = [f"!{ignore_pattern(c.path)}" for c in changes if c.old and is_test_file(c.path)]
        # A pattern that matches nothing yet would tell of later files.
        own = [
            pattern
            for pattern in self._settings.protected
            if any(map(GitIgnoreSpec.from_lines([pattern.removeprefix("!")]).match_file, entries))
        ]
        return task.but(
            criteria=tuple(criteria),
            may_fail=tuple(sorted(may_fail)),
            protected=(*own, *(one.encode(errors="replace").decode() for one in released)),
        )

    async def _of_the_parent(self, tests: frozenset[str], old: Seen) -> set[str]:
        """The name of a test that the commit adds is none of the agent's business."""
        if old.cases:
            return {case.id for case in old.run.census.cases} & tests
        search = ("grep", "-qF", "-e")
        return {
            test
            for test in tests
            if not (await self._store.git(*search, test, self._task.parent, check=False)).returncode
        }


def _complaint(results: Sequence[Seen]) -> str:
    return next((gist_of(seen.run.finished.output) for seen in results if not seen.ok), "")
