"""Where a run keeps what it has seen of each check, and the names under which it keeps it."""

import hashlib
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from treadle.checks.census import Census
from treadle.checks.flakes import WHOLE, History
from treadle.prd.schema import Criterion, Progress
from treadle.protocol.events import Flake
from treadle.protocol.text import one_line
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

_TESTS_NAMED = 10


def fingerprint(command: Criterion | Progress) -> str:
    """Journal keys and file names hold it, so a key that the schema gains must stay out of it."""
    return hashlib.sha256(command.model_dump_json(exclude={"name", "repeat"}).encode()).hexdigest()[:16]


def history_file(folder: RunFolder, criterion: Criterion) -> Path:
    """A check that passes once its failures are excused has not been lucky."""
    prd = frozen_run(folder).prd
    excusing = "-excusing" if prd.allow_failing else ""
    if prd.may_fail:
        excusing += f"-{hashlib.sha256(repr(prd.may_fail).encode()).hexdigest()[:8]}"
    return folder.path / "histories" / f"{fingerprint(criterion)}{excusing}.json"


def census_file(folder: RunFolder, criterion: Criterion) -> Path:
    """Of the check on the base commit."""
    return folder.censuses / f"{fingerprint(criterion)}{edition_of(folder, criterion)}.json"


def edition_of(folder: RunFolder, criterion: Criterion) -> str:
    """An amendment freezes the holdouts anew, and may change their tests."""
    return f"-{folder.prd.stat().st_mtime_ns}" if criterion.holdout else ""


def history_of(folder: RunFolder, criterion: Criterion) -> History:
    return load(history_file(folder, criterion), History) or History()


def carry_over(folder: RunFolder, criteria: Iterable[Criterion], checked: str, commit: str) -> None:
    """What was seen on one commit now stands for another, which differs in nothing that a check reads."""
    for criterion in criteria:
        history = history_of(folder, criterion)
        visits = tuple(one.but(commit=commit) if one.commit == checked else one for one in history.visits)
        failure = history.last_failure
        if failure and failure.commit == checked:
            failure = failure.but(commit=commit)
        if history.visits:
            save(history_file(folder, criterion), history.but(visits=visits, last_failure=failure))


def flake_of(criterion: Criterion, history: History) -> Flake | None:
    """Fit for the agent: it names no test of a holdout."""
    if not history.flaky:
        return None
    tests = flaky_tests(criterion, history)
    return Flake(name=criterion.name, tests=tests[:_TESTS_NAMED], more=len(tests[_TESTS_NAMED:]))


def flaky_tests(criterion: Criterion, history: History) -> tuple[str, ...]:
    return () if criterion.holdout else tuple(one_line(test, 120) for test in sorted(history.flaky - {WHOLE}))


def flakes_among(folder: RunFolder, criteria: Iterable[Criterion]) -> tuple[Flake, ...]:
    """A command that several criteria share goes by the name of the first."""
    firsts: dict[str, Criterion] = {}
    for criterion in criteria:
        firsts.setdefault(fingerprint(criterion), criterion)
    return tuple(filter(None, (flake_of(one, history_of(folder, one)) for one in firsts.values())))


def excused_tests(folder: RunFolder, criterion: Criterion) -> frozenset[str]:
    """By `allow_failing` and `may_fail`. A check that the user gave to a task must pass whole."""
    loaded = frozen_run(folder).loaded
    own = loaded.prd.acceptance_criteria
    of_written = (
        task.acceptance_criteria for task in loaded.prd.tasks if task.id in loaded.preparation.tests
    )
    if criterion.run not in {one.run for one in chain(own, *of_written)}:
        return frozenset()
    censuses = (load(census_file(folder, one), Census) for one in own if loaded.prd.allow_failing)
    return frozenset(loaded.prd.may_fail).union(*(census.excusable for census in censuses if census))
