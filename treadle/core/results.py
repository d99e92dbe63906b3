"""What the checks found on one commit."""

from treadle.protocol.events import TestCounts
from treadle.protocol.gain import Comparison
from treadle.protocol.value import Value

MOST_FAILURES = 200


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
    runs: int = 1
    """How often its command ran to give this result."""
    count: int | None = None
    """What it adds to the measure, with the luck of flaky tests taken out."""
    failures: tuple[str, ...] = ()
    """The first `MOST_FAILURES` tests that failed."""
    excused: bool = False
    """It passed only because those failed at the baseline too."""


class CheckResults(Value):
    commit: str
    checks: tuple[CheckResult, ...] = ()
    """Where `setup` failed, its result alone, named `setup`."""
    setup_failed: bool = False
    number: float | None = None
    """What the `progress` command gave."""
    number_problem: str = ""
    compared: Comparison | None = None
    """With the best commit. Then `number` comes from those samples."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)
