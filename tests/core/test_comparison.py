import random

import pytest

from tests.core.judging import attempt, baseline, found, prd_of
from tests.noise import AUTO, UNCOMPARED, compared, normal, skewed, with_outliers
from treadle.core import comparison, measure
from treadle.core.judge import judge
from treadle.core.statistics import interval, t_quantile

NOISY = {"run": "./time", "noise": "auto"}


@pytest.mark.parametrize(
    ("confidence", "freedom", "tabled"),
    [(0.95, 1, 12.706), (0.95, 2, 4.303), (0.99, 3, 5.841), (0.95, 5, 2.571), (0.99, 8, 3.355)],
)
def test_the_t_quantile_is_that_of_the_tables(confidence, freedom, tabled):
    assert t_quantile(confidence, freedom) == pytest.approx(tabled, abs=0.001)


def test_an_interval_holds_the_truth_as_often_as_it_says():
    dice = random.Random(1)
    found = [interval([skewed(dice) - skewed(dice) for _ in range(10)], 0.95) for _ in range(1_500)]
    assert 0.93 < sum(one.low < 0 < one.high for one in found) / len(found) < 0.975


@pytest.mark.parametrize(
    "condition",
    [
        {},
        {"noise": skewed},
        {"noise": with_outliers},
        {"drift": 0.3},
        {"edge": 1},
        {"level": 0},
        {"level": -50},
    ],
)
def test_no_ops_are_neither_better_nor_worse_and_three_deviations_are_either(condition):
    dice = random.Random(2)
    for gain, verdict in ((0, "same"), (3, "better"), (-3, "worse")):
        assert sum(compared(dice, gain, **condition).verdict == verdict for _ in range(100)) >= 94


def test_with_no_spread_the_least_change_counts():
    verdicts = [compared(None, gain, lambda _: 0, level=0.1).verdict for gain in (1e-9, 0, -1e-9)]
    assert verdicts == ["better", "same", "worse"]


def test_a_stated_noise_holds_for_a_change_that_is_certain():
    dice, progress = random.Random(3), AUTO.but(noise=0.1)
    within, beyond = (compared(dice, gain, normal, progress=progress) for gain in (8, 12))
    assert (within.verdict, beyond.verdict) == ("same", "better")
    assert within.in_words.startswith("no change beyond the noise")


@pytest.mark.parametrize(
    ("direction", "before", "after", "words"),
    [
        ("down", 10, 4, "60.0% better (95% interval 60.0% to 60.0%)"),
        ("up", 10, 40, "300.0% better (95% interval 300.0% to 300.0%)"),
        ("up", 10, 4, "60.0% worse (95% interval 60.0% to 60.0%)"),
        ("up", 1_000_000, 1_000_002, "0.00020% better (95% interval 0.00020% to 0.00020%)"),
        ("down", 0, -2, "2 better (95% interval 2 to 2)"),
        ("down", 3, 3, "no clear change (95% interval 0.0% better to 0.0% better)"),
    ],
)
def test_a_gain_is_a_percentage_only_above_zero(direction, before, after, words):
    pairs = [(before, after)] * comparison.PAIRS_FOR_THE_REPORT
    assert comparison.reported(AUTO.but(direction=direction), pairs, UNCOMPARED).in_words == words


def test_an_interval_around_zero_names_the_way_of_each_end():
    pairs = [(0, step) for step in (-1, 1) * 5]
    words = comparison.reported(AUTO, pairs, UNCOMPARED).in_words
    assert words == "no clear change (95% interval 1.484 worse to 1.484 better)"


def judged(prd, checked, gain, doing=None, start=None):
    standing = baseline(prd, start or found(number=100))
    assert measure.needs_comparing(prd, standing, checked)
    checked = measure.as_compared(checked, compared(random.Random(4), gain))
    return judge(prd, standing, doing or attempt(), checked)


@pytest.mark.parametrize("first", [50, 100, 200, None])
def test_the_first_number_has_no_say(first):
    prd = prd_of(progress=NOISY, drift={"patience": 1})
    same, better, worse, far = (judged(prd, found(number=first), gain) for gain in (0, 5, -5, -20))
    assert [one.result for one in (same, better, worse, far)] == ["no_progress", "progress", "worse", "worse"]
    assert [bool(one.standing.drift) for one in (same, better, worse, far)] == [False, False, False, True]
    assert same.standing.best_commit == "base" and "set no new best" in same.feedback[0]
    assert better.standing.best == pytest.approx(95, abs=1.5)


def test_revert_takes_back_what_has_neither_a_gain_nor_anything_else_to_show():
    prd, lucky = prd_of(progress=NOISY, on_regression="revert"), found(number=50)
    assert judged(prd, lucky, 0).result == "reverted"
    assert judged(prd, found(number=50, tests=2), 0, start=found(number=100, tests=1)).standing.head != "base"
    assert judged(prd, found(True, number=50), 0).closed
    with_tasks = prd_of(progress=NOISY, on_regression="revert", tasks=[{"id": "a", "title": "a"}])
    assert judged(with_tasks, lucky, 0, attempt(0)).result == "no_progress"
    stated = prd_of(progress=NOISY | {"noise": 0.03}, on_regression="revert")
    assert judged(stated, lucky, 0).result == "no_progress"


def test_a_target_that_was_met_by_luck_is_not_held_against_a_gain():
    prd = prd_of(progress=NOISY, acceptance_criteria=[{"name": "suite", "run": "test $(./time) -lt 99"}])
    assert judged(prd, found(number=99), 5, start=found(True, number=100)).result == "progress"


def test_no_samples_are_taken_where_they_could_change_nothing():
    def needs(noise, checked, start=None):
        prd = prd_of(progress=NOISY | {"noise": noise})
        standing = baseline(prd, start or found(number=100)).but(spread=comparison.spread_of([100] * 10))
        return measure.needs_comparing(prd, standing, checked)

    assert not needs(0, found(number=50))
    assert not needs(0.03, found(number=98)) and needs(0.03, found(number=96))
    assert not needs("auto", found(number=100)) and needs("auto", found(number=99))
    assert not needs("auto", found(number=50), start=found(True, number=100))
