"""Summing runs up, and comparing them with a saved result."""

import random
from pathlib import Path
from statistics import fmean

import pytest

from tests.evaluation.made_up import commit, result_of, runs_of
from treadle.errors import TreadleError
from treadle.evaluation import phrases
from treadle.evaluation.regression import Saved


def regressions(before, now):
    saved = Saved(Path("saved.json"), runs_of({"a": before}), {"a": "a"})
    return [change.measure for change in saved.changes(runs_of({"a": now})) if change.regressed]


def test_counts_are_of_tasks_averaged_over_the_trials_that_every_agent_has_finished():
    one, other = result_of({"one": "++ +! -- ++", "other": "!! !! !? ?"}).agents

    assert (one.tasks, one.runs, one.solved, one.accepted_but_wrong) == (3, 5, 1.5, 0.5)
    assert (other.tasks, other.solved, other.accepted_but_wrong, other.cost_per_solved_usd) == (3, 0, 3, None)
    assert (one.cost_usd, one.cost_per_solved_usd, one.pass_k) == (8, 5 / 3, {1: 0.5, 2: 0.5})


def test_the_ranking_says_which_agents_cannot_be_told_apart():
    marks = {"wrong": "! " * 8, "idle": "- " * 8, "good": "+ " * 7 + "-", "best": "+ " * 8}
    result = result_of(marks)

    assert [agent.rank for agent in result.agents] == [4, 3, 2, 1]
    assert phrases.ranking(result) == [
        "These tasks cannot tell best from good.",
        "good solves more than idle.",
        "These tasks cannot tell idle from wrong.",
    ]


@pytest.mark.parametrize(
    ("before", "now", "regressed"),
    [
        ("+ + + + + +", "- + + + + +", []),
        ("+ + +", "+ + -", ["solved"]),
        ("+ + + + +", "+ + + + !", ["solved", "accepted_but_wrong"]),
        ("+ + ! - -", "+ + ! - -", []),
        ("+ - !", "! + -", []),
        ("- - -", "- - -", []),
        ("+ - - - - -", "- - - - - -", ["solved"]),
        ("+ " * 30, "- " * 4 + "+ " * 26, []),
        ("+ " * 30, "- " * 5 + "+ " * 25, ["solved"]),
        ("+", "? +", ["solved", "accepted_but_wrong"]),
        ("+ + + + + +", "- - - - - +", ["solved"]),
        ("- - - - - +", "! ! ! ! ! +", ["accepted_but_wrong"]),
        ("! ! ! ! ! !", "+ + + + + +", []),
        ("+ +", "! ! + + + +", ["solved", "accepted_but_wrong"]),
        ("+++ +++ +++", "--- +++ ++-", ["solved"]),
    ],
)
def test_a_regression_is_a_change_for_the_worse_on_the_tasks_in_common(before, now, regressed):
    assert regressions(before, now) == regressed


def test_the_way_on_does_not_repeat_fresh():
    result = result_of({"a": "?"}).but(fresh=True, detail="It has spent --max-cost-usd.")

    assert "same command without --fresh, and with a higher --max-cost-usd." in phrases.way_on(result)


def test_noise_seldom_trips_it_and_a_real_drop_mostly_does():
    chance = random.Random(1)

    def trips(loss):
        strengths = [chance.uniform(0.4, 1) for _ in range(20)]
        before, now = (
            " ".join("".join("+" if chance.random() < s - less else "!" for _ in range(3)) for s in strengths)
            for less in (0, loss)
        )
        return bool(regressions(before, now))

    assert fmean(trips(0) for _ in range(150)) <= 0.05
    assert fmean(trips(0.3) for _ in range(50)) >= 0.9


def test_nothing_in_common_is_an_error_and_too_little_a_warning(tmp_path):
    file = tmp_path / "saved.json"
    file.write_text(result_of({"a": "+ + +", "b": "+ + +"}).model_dump_json())
    saved = Saved.read(file, ["a", "c"])

    few, absent = saved.cautions(["a", "c"], {commit(0), commit(1)}, 1)
    assert "Use more tasks or --trials" in few and "does not have c" in absent
    with pytest.raises(TreadleError, match="none of these tasks for a"):
        list(saved.cautions(["a"], {commit(7)}, 1))
    with pytest.raises(TreadleError, match="none of these agents, but a, b"):
        Saved.read(file, ["c"])
    file.write_text("{}")
    with pytest.raises(TreadleError, match=r"saved\.json: this is not a result"):
        Saved.read(file, ["a"])
