"""What becomes of a commit: a task, or a reason why it is none."""

from enum import StrEnum

from treadle.prd.schema import Criterion
from treadle.protocol.value import Value


class Why(StrEnum):
    MERGE = "merge"
    ROOT = "root"
    REVERT = "revert"
    NO_TESTS = "no_tests"
    ONLY_TESTS = "only_tests"
    TOO_LARGE = "too_large"
    SAYS_TOO_LITTLE = "says_too_little"
    PRIVATE_NAMES = "private_names"
    SETUP_FAILS = "setup_fails"
    DOES_NOT_PASS = "does_not_pass"
    NEVER_FAILS = "never_fails"
    FLAKY = "flaky"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]


_SENTENCES = {
    Why.MERGE: "It is a merge.",
    Why.ROOT: "It has no parent: it is the first commit, or a shallow clone ends there.",
    Why.REVERT: "It is a revert, so the answer is in the history.",
    Why.NO_TESTS: "It adds or changes no test file.",
    Why.ONLY_TESTS: "It changes only tests.",
    Why.TOO_LARGE: "It is too large for one task.",
    Why.SAYS_TOO_LITTLE: "Its message does not say what to do.",
    Why.PRIVATE_NAMES: "Its tests use new private names, which no agent could guess.",
    Why.SETUP_FAILS: "`setup` fails on it.",
    Why.DOES_NOT_PASS: "Its tests do not pass with its change.",
    Why.NEVER_FAILS: "Its tests pass without its change.",
    Why.FLAKY: "Its tests are flaky.",
}


class Unused(Value):
    commit: str
    title: str
    why: Why
    detail: str = ""
    """One line, such as the error that `setup` printed."""


class Expected(Value):
    """What a right answer gets from one check, with the commit's tests in place."""

    criterion: Criterion
    to_pass: tuple[str, ...] = ()
    """These fail without the change. Where the check names no tests, its own name stands for them."""
    to_keep: tuple[str, ...] = ()
    """These pass with and without it."""
    has_census: bool = False
    tolerated: tuple[str, ...] = ()
    """With no census: the tests that fail with the change too, as their runner prints them."""
    passes: int = 0
    """With no census: how many passes the runner prints."""


class MinedTask(Value):
    commit: str
    parent: str
    title: str
    description: str
    """With the title, all that an agent is told."""
    test_files: tuple[str, ...] = ()
    """Those that the commit adds or changes, to show."""
    setup: str | None = None
    workdir: str = "."
    expected: tuple[Expected, ...] = ()
    criteria: tuple[Criterion, ...] = ()
    """The run's own checks: those that the real change can pass with the parent's tests, or released ones."""
    may_fail: tuple[str, ...] = ()
    """The parent's tests that are flaky, or that fail with the real change."""
    protected: tuple[str, ...] = ()
    """The user's patterns, then a release of each test file that the real change makes outdated."""

    @property
    def to_pass(self) -> tuple[str, ...]:
        return tuple(test for one in self.expected for test in one.to_pass)

    @property
    def to_keep(self) -> tuple[str, ...]:
        return tuple(test for one in self.expected for test in one.to_keep)


Mined = MinedTask | Unused
