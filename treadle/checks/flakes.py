"""Telling luck from work: when a check runs again, when it is flaky, and what it then counts for.

A trial is one run of a check's command. A visit is the trials that give one result, on one commit.
"""

import hashlib
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from treadle.checks.census import Census
from treadle.core.measure import count_of
from treadle.core.results import CheckResult
from treadle.protocol.text import counted
from treadle.protocol.value import Value

# A check that passes 70% of the time fails 4 trials running once in 120, 5 once in 400, 10 once in 170,000.
FAILURES_ON_AN_OLD_TREE = 4
FAILURES = 5
FAILURES_WHEN_FLAKY = 10
PASSES_WHEN_FLAKY = 3
# It passes 20 running once in 1,250, which holds up over the fifty tries that a run may get.
PASSES_TO_MEND = 20

WHOLE = ""
"""Stands among the ids of tests for a failure that is no test's."""

_VISITS_KEPT = 16


class Trial(CheckResult):
    failed: frozenset[str] = frozenset()
    """The ids of the tests that failed."""
    roster: str = ""
    """A digest of the ids of all that ran."""

    @classmethod
    def of(cls, result: CheckResult, census: Census) -> "Trial":
        ran = "\n".join(sorted(case.id for case in census.cases if case.ran))
        return cls(
            **dict(result),
            failed=frozenset(case.id for case in census.cases if case.outcome == "failed"),
            roster=ran and hashlib.sha256(ran.encode()).hexdigest()[:16],
        )

    @property
    def faults(self) -> frozenset[str]:
        return self.failed or frozenset(() if self.passed else [WHOLE])

    @property
    def weight(self) -> int:
        """As a failure. One that ran out of time is dear to repeat, so it counts twice."""
        return 2 if self.exit_code is None else 1


class Place(Value):
    commit: str
    subject: str
    """Its tree, with what else an amendment could change about the result."""


class Visit(Place):
    key: str
    phase: Literal["check", "confirm", "probe"]
    """A probe goes back to a commit on which the check failed."""
    trials: tuple[Trial, ...] = ()
    settled: bool = False
    never_counted: frozenset[str] = frozenset()
    """What failed at the first visit, and has passed since only as a known flake, if at all."""


class History(Value):
    """What a run has seen of one check."""

    visits: tuple[Visit, ...] = ()
    """The latest few."""
    outcomes: dict[str, str] = {}
    """By subject, a letter a trial: `p` or `f`, in capitals for a fresh copy."""
    last_failure: Place | None = None
    flaky: frozenset[str] = frozenset()
    told: bool = False

    def visit(self, key: str) -> Visit | None:
        return next((visit for visit in self.visits if visit.key == key), None)

    def before(self, key: str, lineage: Sequence[str]) -> Visit | None:
        """The visit to compare with: that of the nearest commit of `lineage`, or else the latest."""
        earlier = [v for v in reversed(self.visits) if v.settled and v.phase == "check" and v.key != key]
        distance = {commit: n for n, commit in enumerate(lineage)}
        return min(earlier, key=lambda visit: distance.get(visit.commit, len(lineage)), default=None)

    def passed_on(self, subject: str) -> bool:
        return "p" in self.outcomes.get(subject, "").lower()

    def failures_on(self, subject: str) -> int:
        return self.outcomes.get(subject, "").lower().count("f")

    def may_have_been_luck(self, subject: str) -> bool:
        return not self.passed_on(subject) and 0 < self.failures_on(subject) < FAILURES_ON_AN_OLD_TREE


class Demand(Value):
    """What a visit must show."""

    repeat: int = 1
    decisive: bool = False
    """A pass would accept the run, verify a task or find the run already passing."""
    mending: bool = False
    """The run began for no other reason than this check's bad luck."""

    @property
    def forgives(self) -> bool:
        return self.repeat == 1 and not self.mending

    def passes(self, history: History) -> int:
        if not (history.flaky and self.decisive):
            return self.repeat
        return max(self.repeat, PASSES_TO_MEND if self.mending else PASSES_WHEN_FLAKY)


def with_trial(history: History, visit: Visit, trial: Trial, demand: Demand) -> tuple[History, Visit]:
    trial = trial.but(output="", problem="", failures=())
    fresh = visit.phase == "confirm"
    letters = "p" if trial.passed else "f" * trial.weight
    outcomes = history.outcomes.get(visit.subject, "") + (letters.upper() if fresh else letters)

    def is_luck(failed_fresh: bool, passed_fresh: bool) -> bool:
        # To fail in a fresh copy alone, however often it is tried there, has a cause.
        return passed_fresh or not failed_fresh or demand.repeat > 1

    flaky = set(history.flaky)
    for other in (visit, *(v for v in history.visits if v.subject == visit.subject and v.key != visit.key)):
        for earlier in other.trials:
            if is_luck(other.phase == "confirm", fresh):
                flaky |= _cleared(earlier, by=trial)
            if is_luck(fresh, other.phase == "confirm"):
                flaky |= _cleared(trial, by=earlier)
    # The outcomes reach further back than the visits do.
    pairs = [(f, p) for f in "fF" for p in "pP" if f in outcomes and p in outcomes]
    if not flaky and any(is_luck(f.isupper(), p.isupper()) for f, p in pairs):
        flaky.add(WHOLE)

    visit = visit.but(trials=(*visit.trials, trial))
    history = history.but(outcomes={**history.outcomes, visit.subject: outcomes}, flaky=frozenset(flaky))
    if visit.phase == "check" and not trial.passed:
        history = history.but(last_failure=Place(commit=visit.commit, subject=visit.subject))
    return _with_visit(history, visit), visit


def runs_again(history: History, visit: Visit, before: Visit | None, demand: Demand) -> bool:
    trials = visit.trials
    if visit.phase == "probe":
        return history.may_have_been_luck(visit.subject)
    if not trials or 0 < _streak(trials) < demand.passes(history):
        return True
    if not demand.forgives:
        return False
    # It has passed here but not often enough, or no two of its failures are alike.
    unfinished = not _passes(history, visit, demand) and not _lasting(trials)
    worse = unfinished or _newly_fails(visit, before)
    failures = sum(trial.weight for trial in trials if trial.faults)
    if failures >= (FAILURES_WHEN_FLAKY if worse and history.flaky else FAILURES):
        return False
    return worse or bool(_lasting(trials) & history.flaky)


def settled(history: History, visit: Visit, before: Visit | None) -> tuple[History, Visit]:
    lasting = _lasting(visit.trials)
    never_counted = before.never_counted & (lasting | history.flaky) if before else lasting
    visit = visit.but(settled=True, never_counted=never_counted)
    history = _with_visit(history, visit)
    # The visit before stays, since this commit may be taken back.
    recent = {one.key for one in (*history.visits[-_VISITS_KEPT:], before or visit)}
    return history.but(visits=tuple(one for one in history.visits if one.key in recent)), visit


def result(history: History, visit: Visit, trials: Sequence[Trial], demand: Demand) -> CheckResult:
    """Of a settled visit. `trials` are its own, with their output."""
    passed = _passes(history, visit, demand)
    shown = _best([trial for trial in trials if trial.passed == passed])
    problem = shown.problem
    if not passed and (needed := demand.passes(history)) > 1 and not shown.holdout:
        problem = f"{problem} {_shortfall(trials, needed, demand)}".strip()
    return CheckResult(**dict(shown)).but(
        duration_s=sum(trial.duration_s for trial in trials),
        problem=problem,
        runs=len(trials),
        count=_count(history, visit, demand, passed=passed),
    )


def _with_visit(history: History, visit: Visit) -> History:
    return history.but(visits=(*(one for one in history.visits if one.key != visit.key), visit))


def _streak(trials: Sequence[Trial]) -> int:
    return sum(1 for _ in takewhile(lambda trial: trial.passed, reversed(trials)))


def _passes(history: History, visit: Visit, demand: Demand) -> bool:
    if demand.passes(history) == 1:
        return any(trial.passed for trial in visit.trials)
    return visit.trials[-1].passed


def _best(trials: Sequence[Trial]) -> Trial:
    return max(reversed(trials), key=lambda trial: (trial.passed, count_of(trial)))


def _cleared(trial: Trial, *, by: Trial) -> frozenset[str]:
    """The faults of one trial that another shows to pass. A test that it did not reach has not passed."""
    if not trial.failed:
        return trial.faults if by.passed or count_of(by) > count_of(trial) else frozenset()
    went_further = by.roster and count_of(by) + len(by.failed) > count_of(trial) + len(trial.failed)
    reached = by.roster == trial.roster or went_further or not by.faults
    return trial.failed - by.failed if reached else frozenset()


def _lasting(trials: Sequence[Trial]) -> frozenset[str]:
    """The faults that no trial cleared."""
    best = _best(trials)
    return best.faults.difference(*(_cleared(best, by=trial) for trial in trials))


def _passing(trials: Sequence[Trial]) -> int:
    """The tests that passed in any trial; without a report, 1 if the check did."""
    best = _best(trials)
    return count_of(best) + len(best.failed - _lasting(trials))


def _newly_fails(visit: Visit, before: Visit | None) -> bool:
    now, lasting = _best(visit.trials), _lasting(visit.trials)
    if visit.phase == "confirm" or before is None:
        return visit.phase == "confirm" and not now.passed
    then, known = _best(before.trials), _lasting(before.trials)
    gain = _passing(visit.trials) - _passing(before.trials)
    if not now.passed and (then.passed or gain < 0):
        return True
    # A runner that stops at its first failure meets a new one with every step forward.
    moved_on = gain > 0 and len(lasting) == len(known) == 1 and now.roster != then.roster
    return bool(lasting - known - {WHOLE}) and not moved_on


def _count(history: History, visit: Visit, demand: Demand, *, passed: bool) -> int:
    """What was counted before it was known to be flaky goes on counting, and what was not stays out."""
    lasting, has_report = _lasting(visit.trials), _best(visit.trials).tests is not None
    if demand.repeat > 1 and not has_report:
        return int(passed)
    lucky = {fault for fault in visit.never_counted - lasting if (fault != WHOLE) == has_report}
    # With `repeat` there is no second trial to clear a known flake.
    unlucky = (lasting & history.flaky) - visit.never_counted - {WHOLE} if demand.repeat > 1 else set()
    return max(_passing(visit.trials) - len(lucky) + len(unlucky), 0)


def _shortfall(trials: Sequence[Trial], needed: int, demand: Demand) -> str:
    passes = sum(trial.passed for trial in trials)
    fact = f"It passed {passes} of {counted(len(trials), 'run')}, and must pass {needed} in a row."
    if demand.mending:
        return f"{fact} It is flaky, and nothing else failed at the start, so that is what there is to mend."
    return fact
