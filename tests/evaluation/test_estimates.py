"""The figures against values worked out by hand, and against simulated agents of known strength."""

import random
from statistics import fmean

import pytest

from treadle.evaluation.estimates import (
    Tally,
    chance_of_gap,
    chance_of_so_few,
    interval,
    pass_all,
    ratio_interval,
)

WON, LOST = Tally(1, 1), Tally(0, 1)


def play(chance, strengths, trials):
    return [Tally(sum(chance.random() < strength for _ in range(trials)), trials) for strength in strengths]


def test_the_interval_is_wilsons_and_more_trials_of_the_same_tasks_do_not_narrow_it():
    assert interval([WON] * 8 + [LOST] * 2) == (0.4902, 0.9433)
    assert interval([Tally(5, 5)] * 8 + [Tally(0, 5)] * 2) == (0.4902, 0.9433)
    assert (interval([LOST] * 10), interval([WON] * 10), interval([])) == ((0, 0.2775), (0.7225, 1), (0, 1))


def test_the_interval_holds_the_truth_where_trials_of_a_task_go_alike():
    chance = random.Random(1)
    spans = [interval(play(chance, [chance.betavariate(0.3, 0.2) for _ in range(15)], 4)) for _ in range(400)]

    assert fmean(low <= 0.6 <= high for low, high in spans) >= 0.95


def test_pass_k_is_unbiased():
    assert pass_all([Tally(2, 3), Tally(3, 3), Tally(1, 1)], 2) == pytest.approx((1 / 3 + 1) / 2)
    assert pass_all(play(random.Random(1), [0.5] * 5_000, 3), 3) == pytest.approx(0.125, abs=0.012)


def test_a_cost_has_no_upper_bound_where_nothing_at_all_might_have_been_solved():
    assert ratio_interval([(2.0, 1)] * 5) == (2, 2)
    assert ratio_interval([(1.0, 1), (1.0, 0), (1.0, 0)]) == (1, None)
    assert ratio_interval([(1.0, 1)]) == (None, None)


def test_a_gap_between_agents_counts_tasks_and_a_drop_on_the_same_tasks_counts_trials():
    assert chance_of_gap([(WON, LOST)] * 6 + [(WON, WON)] * 9) == 2 / 64
    assert chance_of_gap([(Tally(0, 9), Tally(9, 9))] * 3) == 2 / 8
    assert chance_of_gap([(WON, LOST), (LOST, WON)]) == chance_of_gap([]) == 1
    assert chance_of_so_few([(LOST, WON)] * 5 + [(WON, WON)]) == 1 / 32
    assert chance_of_so_few([(Tally(0, 3), Tally(3, 3))] * 2) == pytest.approx(1 / 400)
