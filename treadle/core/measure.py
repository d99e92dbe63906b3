"""The measure: the `progress` number, or else the count of what passes."""

from collections.abc import Mapping
from enum import IntEnum

from treadle.core.results import CheckResult, CheckResults
from treadle.prd.schema import Prd
from treadle.protocol.gain import Comparison
from treadle.protocol.standing import CheckScore, Standing
from treadle.protocol.tasks import closed_count
from treadle.protocol.text import shorten

_LEAST_DRIFT_IN_COUNTS = 2
_EXCUSED_NAMED = 30


class Versus(IntEnum):
    """How the head compares with the best commit so far."""

    PAST_TOLERANCE = 0
    WORSE = 1
    SAME = 2
    BETTER = 3


def count_of(check: CheckResult) -> int:
    if check.count is not None:
        return check.count
    return check.tests.passed if check.tests else int(check.passed)


def scores(prd: Prd, checked: CheckResults) -> tuple[CheckScore, ...]:
    """The run's own checks. Where `setup` failed, none of them passes."""
    if checked.setup_failed:
        names = ["setup", *(criterion.name for criterion in prd.acceptance_criteria)]
        return tuple(CheckScore(name=name, passed=False) for name in names)
    own = [check for check in checked.checks if check.task_id is None]
    return tuple(
        CheckScore(name=c.name, passed=c.passed, count=count_of(c), skipped=c.tests.skipped if c.tests else 0)
        for c in own
    )


def measure_of(prd: Prd, checked: CheckResults, tasks: str) -> float | None:
    return checked.number if prd.progress else _count(scores(prd, checked), tasks)


def _count(checks: tuple[CheckScore, ...], tasks: str) -> int:
    return sum(score.count for score in checks) + closed_count(tasks)


def taken(prd: Prd, standing: Standing, checked: CheckResults) -> Standing:
    """The standing with the checked commit as its head."""
    number = measure_of(prd, checked, standing.tasks)
    if (compared := checked.compared) and compared.before is not None:
        standing = standing.but(best=compared.before)
    return standing.but(
        head=checked.commit,
        checks=scores(prd, checked),
        measure=number,
        compared=compared,
        excused=_excused(checked),
    )


def keeps_only_gains(prd: Prd) -> bool:
    return prd.on_regression == "revert" and prd.progress is not None and prd.progress.noise == "auto"


def needs_comparing(prd: Prd, standing: Standing, checked: CheckResults) -> bool:
    """Whether it takes fresh samples to say how the checked commit stands to the best."""
    progress, best, number = prd.progress, standing.best, checked.number
    if not (progress and progress.is_noisy) or best is None or checked.setup_failed:
        return False
    if _broken_since_the_best(prd, taken(prd, standing, checked)):
        return False
    if progress.noise != "auto":
        return number is not None and abs(number - best) > abs(best) * progress.noise
    # The machine may have slowed by just as much as the code has gained, so a like number proves nothing.
    return not (standing.spread and standing.spread.deviation == 0 and number == best)


def as_compared(checked: CheckResults, compared: Comparison) -> CheckResults:
    """The first number may have been luck, so it gives way."""
    number = checked.number if compared.problem and compared.verdict == "same" else compared.after
    return checked.but(number=number, number_problem=compared.problem, compared=compared)


def _excused(checked: CheckResults) -> tuple[str, ...]:
    tests = sorted({test for check in checked.checks if check.excused for test in check.failures})
    more = [f"and {len(tests) - _EXCUSED_NAMED} more"] if len(tests) > _EXCUSED_NAMED else []
    return (*tests[:_EXCUSED_NAMED], *more)


def recounted(prd: Prd, standing: Standing) -> Standing:
    """After the plan has changed."""
    return standing if prd.progress else standing.but(measure=_count(standing.checks, standing.tasks))


def is_fine_grained(prd: Prd, standing: Standing, checked: CheckResults) -> bool:
    """Whether the measure can show a step forward that does not yet make a check pass."""
    if prd.progress:
        return standing.best is not None
    return any(
        not check.passed and check.tests is not None and check.tests.passed + check.tests.failed > 0
        for check in checked.checks
    )


def broken(before: Mapping[str, CheckScore], now: tuple[CheckScore, ...]) -> tuple[CheckScore, ...]:
    """The earlier scores of the checks that passed and now fail, or that fail with fewer tests passing."""
    failing = [(before[score.name], score) for score in now if not score.passed and score.name in before]
    return tuple(old for old, new in failing if old.passed or new.count < old.count)


def versus_best(prd: Prd, standing: Standing) -> Versus:
    progress, best, measure = prd.progress, standing.best, standing.measure
    if progress and _broken_since_the_best(prd, standing):
        return Versus.PAST_TOLERANCE
    if best is None:
        return Versus.SAME if measure is None else Versus.BETTER
    if (compared := standing.compared) and compared.verdict != "worse":
        return Versus.BETTER if compared.verdict == "better" else Versus.SAME
    if measure is None:
        return Versus.PAST_TOLERANCE
    loss = measure - best if progress and progress.direction == "down" else best - measure
    if not compared:
        if abs(loss) <= abs(best) * (progress.noise if progress and progress.noise != "auto" else 0):
            return Versus.SAME
        if loss < 0:
            return Versus.BETTER
    drifted = loss > abs(best) * prd.drift.tolerance and (progress or loss >= _LEAST_DRIFT_IN_COUNTS)
    return Versus.PAST_TOLERANCE if drifted else Versus.WORSE


def as_best(standing: Standing) -> Standing:
    """Take the head as the best commit."""
    passed = tuple(score.name for score in standing.checks if score.passed)
    return standing.but(
        best=standing.measure, best_commit=standing.head, passed_at_best=passed, worse_streak=0, compared=None
    )


def why_worse(prd: Prd, standing: Standing) -> str:
    """For the agent, so it gives no counts: those could come from a holdout."""
    if names := _broken_since_the_best(prd, standing):
        return f"it broke {shorten(', '.join(names), 500)}"
    if prd.progress is None:
        return "fewer tests pass than at the best commit"
    if standing.measure is None or standing.best is None:
        return "the progress command gave no number"
    if standing.compared:
        return _as_sampled(standing.compared)
    return f"the measure is {shown(standing.measure)}, against {shown(standing.best)} at the best commit"


def why_no_gain(standing: Standing) -> str:
    if (compared := standing.compared) and compared.problem:
        return "it could not be compared with the best commit"
    return _as_sampled(compared) if compared and compared.pairs else "the measure is as at the best commit"


def _as_sampled(compared: Comparison) -> str:
    found = compared.in_words if compared.verdict == "same" else f"the measure {compared.in_words}"
    return f"{compared.pairs} fresh samples, in turns with the best commit's, find {found}"


def shown(number: float) -> str:
    """With enough digits to tell 1,200,001 rows from 1,200,002."""
    return f"{number:.12g}"


def _broken_since_the_best(prd: Prd, standing: Standing) -> list[str]:
    """A missed target may be bad luck, and the samples say whether the measure is worse."""
    targets = {one.name for one in prd.acceptance_criteria if prd.progress and prd.progress.is_target(one)}
    held_to = set(standing.passed_at_best) - targets
    return [one.name for one in standing.checks if not one.passed and one.name in held_to]
