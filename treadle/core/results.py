"""What the checks found on one commit."""

from treadle.core.value import Value


class TestCounts(Value):
    """From a JUnit report. A collection error is not a test."""

    __test__ = False

    passed: int = 0
    failed: int = 0
    skipped: int = 0


class CheckResult(Value):
    name: str
    passed: bool
    exit_code: int | None = None
    duration_s: float = 0
    output: str = ""
    """Trimmed, redacted and fit for the agent to read. Always empty for a holdout."""
    problem: str = ""
    """Why it failed, beyond its exit code: a timeout, the census, a sandbox hint. Fit for the agent too."""
    tests: TestCounts | None = None
    holdout: bool = False
    task_id: str | None = None


class Inspection(Value):
    commit: str
    checks: tuple[CheckResult, ...] = ()
    """Where `setup` failed, its result alone, named `setup`."""
    setup_failed: bool = False
    number: float | None = None
    """What the `progress` command gave."""
    number_problem: str = ""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


class DiffStat(Value):
    files: int = 0
    insertions: int = 0
    deletions: int = 0
    paths: tuple[str, ...] = ()
    """The first twenty."""
