"""The census: the tests that a check ran at the baseline must still run, whatever its exit code."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from treadle.checks.printed import Failures
from treadle.protocol.events import TestCounts
from treadle.protocol.text import listed, one_line
from treadle.protocol.value import Value

_NAMED = 5
# pytest's and JUnit's `name[1-2]`, `name(1, 2)`, and Go's `TestName/case`.
_PARAMETERS = re.compile(r"([\w.]+)(?:\[.*\]|\(.*\)(?:\[\d+\])?)|(Test\w*)/.*", re.DOTALL)


class Case(Value):
    """One entry of a report. `unloaded` and `skipped_file` stand for a whole file, and are no tests."""

    group: str = ""
    name: str
    file: str = ""
    outcome: Literal["passed", "failed", "skipped", "unloaded", "skipped_file"]
    skipped_at: str = ""
    """The file that asked for the skip, where the report says so."""
    xfailed: bool = False

    @property
    def id(self) -> str:
        return f"{self.group}::{self.name}" if self.group else self.name

    @property
    def bare_name(self) -> str:
        match = _PARAMETERS.fullmatch(self.name)
        return (match[1] or match[2]) if match else self.name

    @property
    def family(self) -> tuple[str, str]:
        return self.group, self.bare_name

    @property
    def ran(self) -> bool:
        return self.outcome in ("passed", "failed")

    @property
    def failed(self) -> bool:
        return self.outcome in ("failed", "unloaded")

    @property
    def is_test(self) -> bool:
        return self.ran or self.outcome == "skipped"


class Census(Value):
    """What one run of one check reported."""

    reports: int = 0
    cases: tuple[Case, ...] = ()
    interrupted: bool = False
    """The runner was ended in the middle of a test."""
    fault: str = ""
    """Why a report could not be read."""
    passed: bool | None = None
    """Whether the check exited 0. Only a baseline's says."""
    printed: Failures = Failures()
    """Where there is no report."""

    @property
    def failures(self) -> Failures:
        if not self.reports:
            return self.printed
        failed = frozenset(case.id for case in self.cases if case.outcome == "failed")
        return Failures(tests=failed, unloaded=any(case.outcome == "unloaded" for case in self.cases))

    @property
    def excusable(self) -> frozenset[str]:
        """All that failed, by name. Empty where some of it has none."""
        if not self.reports:
            return frozenset() if self.printed.unloaded else self.printed.tests
        named = frozenset(case.id for case in self.cases if case.failed)
        return frozenset() if self.interrupted else named

    def counts(self) -> TestCounts | None:
        if not self.reports:
            return None
        outcomes = [case.outcome for case in self.cases]
        return TestCounts(
            passed=outcomes.count("passed"),
            failed=outcomes.count("failed"),
            skipped=outcomes.count("skipped"),
        )


def objections(
    baseline: Census, now: Census, *, released: Callable[[Case], bool], is_forced: Callable[[Case], bool]
) -> list[str]:
    """Why `now` fails the census, as sentences for the agent."""
    if now.fault:
        return [f"Its test report cannot be read: {now.fault}."]
    if not now.reports:
        return ["It wrote no test report, though it did earlier in the run."] if baseline.reports else []
    if not any(case.is_test for case in now.cases):
        return ["Its report holds no tests."]
    findings = {
        "Tests from the start of the run did not run": _vanished(baseline, now),
        "Tests are newly skipped or expected to fail": _newly_skipped(baseline, now),
        "Tests are skipped by the code under test": filter(is_forced, _unseen_skips(baseline, now)),
    }
    held = {finding: [case for case in cases if not released(case)] for finding, cases in findings.items()}
    return [f"{finding}: {_listed(cases)}." for finding, cases in held.items() if cases]


def contradictions(now: Census) -> list[str]:
    """For a check that exited 0: what its own report says against that."""
    if now.interrupted:
        return ["It exited 0 in the middle of a test."]
    failures = [case for case in now.cases if case.failed]
    return [f"It exited 0, but its report has failures: {_listed(failures)}."] if failures else []


def _vanished(baseline: Census, now: Census) -> Iterator[Case]:
    present = {case.family for case in now.cases if case.is_test}
    gone = {case.family: case for case in baseline.cases if case.is_test and case.family not in present}
    return (case.but(name=case.bare_name) for case in gone.values())


def _newly_skipped(baseline: Census, now: Census) -> Iterator[Case]:
    ran = {case.id for case in baseline.cases if case.ran}
    skipped = [case for case in baseline.cases if case.outcome == "skipped"]
    # Parameters may change their spelling, so a new one is judged by how its family fared.
    always_ran = {case.family for case in baseline.cases if case.ran} - {case.family for case in skipped}
    ran -= {case.id for case in skipped}
    return (c for c in now.cases if c.outcome == "skipped" and (c.id in ran or c.family in always_ran))


def _unseen_skips(baseline: Census, now: Census) -> Iterator[Case]:
    """Skips among the tests that the baseline could not see. One is in order only if a test asks for it."""
    known = {case.family for case in baseline.cases if case.outcome != "unloaded"}
    return (case for case in now.cases if (case.skipped_at or case.xfailed) and case.family not in known)


def _listed(cases: Sequence[Case]) -> str:
    return listed((case.id for case in cases), _NAMED, lambda name: one_line(name, 120))
