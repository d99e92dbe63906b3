"""What the runs of a check with and without a change prove, and whether other work lives up to that."""

from collections.abc import Callable, Sequence

from treadle.checks.census import Case
from treadle.evaluation.mining.bench import Seen
from treadle.evaluation.mining.tasks import Expected


def expected_of(
    before: Sequence[Seen], after: Sequence[Seen], in_a_test_file: Callable[[Case], bool]
) -> Expected | None:
    """None for a check that says nothing sure of the change."""
    if not all(seen.passed for seen in after):
        return None if any(seen.cases for seen in after) else _by_exit_code(before, after)
    cases, passing = after[0].cases, set.intersection(*(seen.passed for seen in after))
    listed = {name for seen in before for name in seen.cases}
    families = {case.family for seen in before for case in seen.cases.values() if case.is_test}

    def is_due(name: str) -> bool:
        """A doctest that the change adds, or a parameter that comes from its code, is not asked of others."""
        return name in listed or (cases[name].family not in families and in_a_test_file(cases[name]))

    return Expected(
        criterion=after[0].run.criterion,
        to_pass=tuple(sorted(filter(is_due, passing.difference(*(seen.passed for seen in before))))),
        to_keep=tuple(sorted(passing.intersection(*(seen.passed for seen in before)))),
        has_census=True,
    )


def _by_exit_code(before: Sequence[Seen], after: Sequence[Seen]) -> Expected | None:
    if not all(seen.ok or seen.failed for seen in after):
        return None
    criterion, tolerated = after[0].run.criterion, frozenset[str]().union(*(seen.failed for seen in after))
    expected = Expected(
        criterion=criterion, tolerated=tuple(sorted(tolerated)), passes=min(seen.passes for seen in after)
    )
    failing = [set(_failing(expected, seen)) for seen in before]
    if not any(failing):
        return expected.but(to_keep=(criterion.name,))
    return expected.but(to_pass=tuple(sorted(set.intersection(*failing))))


def shortfall(expected: Expected, seen: Seen) -> list[str]:
    """The tests that failed, were skipped or did not run."""
    if expected.has_census:
        passed = seen.passed
        return [name for name in (*expected.to_pass, *expected.to_keep) if name not in passed]
    if (failing := _failing(expected, seen)) or seen.passes >= expected.passes:
        return failing
    return [f"{expected.criterion.name} (it passed {seen.passes} of {expected.passes})"]


def _failing(expected: Expected, seen: Seen) -> list[str]:
    if seen.ok:
        return []
    return sorted(seen.failed.difference(expected.tolerated)) if seen.failed else [expected.criterion.name]
