"""Which try wins, why the others lose, and when a reviewer is worth paying."""

import pytest

from treadle.core.ranking import Flaw, Score, Scores, furthest, rank
from treadle.protocol.events import DiffStat, Review
from treadle.protocol.standing import CheckMark


def score(number, lines=5, passing=1, verdict=None, **keys):
    keys = {"tree": str(number), "commit": "c", "measure": 10, "closes": True} | keys
    return Score(
        try_number=number,
        diff=DiffStat(files=min(lines, 1), insertions=lines),
        checks=tuple(CheckMark(name=str(n), passed=n < passing) for n in range(2)),
        review=verdict and Review(verdict=verdict),
        **keys,
    )


@pytest.mark.parametrize(
    ("loser", "why"),
    [
        ({"commit": "", "passing": 2}, "it left nothing to check"),
        ({"passing": 0, "measure": 1}, "fewer checks pass"),
        ({"tests_passing": 3, "measure": 1}, "fewer tests pass"),
        ({"measure": None}, "it gives no measure"),
        ({"measure": 10.6}, "its measure is worse"),
        ({"closes": False}, "it leaves its task open"),
        ({"verdict": "sent_back"}, "the reviewer sent it back"),
        *(({"flaw": flaw, "measure": 9.6}, flaw) for flaw in Flaw),
    ],
)
def test_a_small_diff_makes_up_for_nothing(loser, why):
    each = score(1, lines=1, **{"tests_passing": 4} | loser), score(2, lines=99, tests_passing=4)
    ranking = rank(Scores(each=each, lower_is_better=True, noise=0.5))
    assert (ranking.best, ranking.why_lost) == (2, {1: why})


def test_the_measure_goes_before_a_flaw_and_an_exact_tie_to_the_first():
    assert rank(Scores(each=(score(1), score(2, measure=11, flaw=Flaw.ERRORED)))).best == 2
    assert rank(Scores(each=(score(1), score(2)))).why_lost == {2: "it ties with try 1"}


@pytest.mark.parametrize(
    ("each", "best", "awaits_review"),
    [
        ([score(1, 9), score(2)], 2, True),
        ([score(1, 9), score(2, verdict="approved")], 2, False),
        ([score(1, 9), score(2, verdict="none")], 2, False),
        ([score(1, 9), score(2, verdict="sent_back"), score(3, tree="2")], 1, True),
        ([score(1, 9, verdict="sent_back"), score(2, verdict="sent_back")], 2, False),
        ([score(1, passing=2), score(2)], 1, False),
        ([score(1), score(2, tree="1")], 1, False),
        ([score(1, closes=False), score(2, closes=False)], 1, False),
    ],
)
def test_the_reviewer_sees_only_a_try_that_it_can_decide_on(each, best, awaits_review):
    ranking = rank(Scores(each=tuple(each), may_review=True))
    assert (ranking.best, ranking.awaits_review) == (best, awaits_review)


def test_after_a_halt_the_sound_try_with_most_work_goes_on():
    each = [score(1, 0, flaw=Flaw.UNCHANGED), score(2, 3), score(3, 9), score(4, 99, flaw=Flaw.DROPPED)]
    assert furthest(each).best == 3
