"""Which try is best: by checks, then the measure, then the reviewer, then the smaller diff.

A score holds nothing of a holdout. Choosing by those would fit the work to them, a try at a time.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum

from treadle.prd.schema import Prd
from treadle.protocol.events import DiffStat, Review
from treadle.protocol.standing import CheckMark, Standing
from treadle.protocol.value import Value


class Flaw(StrEnum):
    """What keeps a try from winning on its small diff. The mildest comes first."""

    CONFLICTS = "it conflicts with the branch"
    CHANGES_TESTS = "it changes existing tests"
    ERRORED = "its agent failed"
    UNCHANGED = "it changed nothing"
    GAVE_UP = "its agent gave up"
    DROPPED = "it made changes that had to be dropped"


class Score(Value):
    try_number: int
    tree: str
    diff: DiffStat = DiffStat()
    flaw: Flaw | None = None
    commit: str = ""
    """The one that was checked. Empty where there was nothing to check."""
    checks: tuple[CheckMark, ...] = ()
    failing_tests: tuple[str, ...] = ()
    tests_passing: int = 0
    """While a check fails. Once none does, only the measure counts tests."""
    measure: float | None = None
    closes: bool = False
    review: Review | None = None


class Scores(Value):
    each: tuple[Score, ...]
    lower_is_better: bool = False
    noise: float = 0
    """Measures that differ by no more are alike."""
    may_review: bool = False


class Ranking(Value):
    best: int
    awaits_review: bool = False
    """`best` is so only if the reviewer approves it."""
    why_lost: dict[int, str] = {}


def rank(scores: Scores) -> Ranking:
    field, why_lost = list(scores.each), {}

    def keep(worth: Callable[[Score], float], why: str, slack: float = 0) -> None:
        least = max(map(worth, field)) - slack
        for one in [one for one in field if worth(one) < least]:
            why_lost[one.try_number] = ", and ".join(filter(None, [why, one.flaw]))
            field.remove(one)

    sign = -1 if scores.lower_is_better else 1
    keep(lambda one: bool(one.commit), "it left nothing to check")
    keep(lambda one: sum(check.passed for check in one.checks), "fewer checks pass")
    keep(lambda one: one.tests_passing, "fewer tests pass")
    keep(lambda one: one.measure is not None, "it gives no measure")
    keep(lambda one: sign * (one.measure or 0), "its measure is worse", scores.noise)
    keep(lambda one: -_gravity(one), "")
    keep(lambda one: one.closes, "it leaves its task open")

    field.sort(key=lambda one: (*_size(one), one.try_number))
    sent_back = {one.tree for one in field if one.review and one.review.verdict == "sent_back"}
    is_open = scores.may_review and field[0].closes and len({one.tree for one in field}) > 1
    keep(lambda one: one.tree not in sent_back, "the reviewer sent it back")
    best, *others = field
    for one in others:
        is_larger = _size(one) > _size(best)
        why_lost[one.try_number] = (
            "its diff is larger" if is_larger else f"it ties with try {best.try_number}"
        )
    # The smallest that the reviewer approves wins, so a larger one is paid for only after a refusal.
    return Ranking(best=best.try_number, awaits_review=is_open and not best.review, why_lost=why_lost)


def noise_of(prd: Prd, standing: Standing) -> float:
    level, noise = abs(standing.measure or 0), prd.progress.noise if prd.progress else 0
    if noise != "auto":
        return level * noise
    if (spread := standing.spread) is None:
        return 0
    # Code that has become ten times quicker varies far less than the baseline did.
    return spread.deviation * (level / abs(spread.centre) if level < abs(spread.centre) else 1)


def furthest(scores: Sequence[Score]) -> Ranking:
    """Of tries that a halt cut short, the one for the next iteration to go on from."""
    best = max(scores, key=lambda one: (bool(one.diff.files), -_gravity(one), one.closes, _size(one)))
    why = "the run halted before the tries were ranked"
    return Ranking(best=best.try_number, why_lost={one.try_number: why for one in scores if one is not best})


def _gravity(score: Score) -> int:
    return [None, *Flaw].index(score.flaw)


def _size(score: Score) -> tuple[int, int]:
    return score.diff.insertions + score.diff.deletions, score.diff.files
