"""Whole runs with a check whose luck is scripted."""

from pathlib import Path

import pytest

from tests.e2e.harness import count_reaches
from tests.e2e.scripted import prompt, results
from tests.luck import Luck


@pytest.fixture
def luck(tmp_path):
    return Luck(tmp_path / "luck")


def test_bad_luck_takes_back_no_good_work_and_everyone_is_told(treadle, luck):
    # The baseline, two iterations, a look back at the base, and the confirmation.
    luck.then("P" + "FFP" + "FP" + "PPP" + "PFPPP")
    suite = {"name": "suite", **luck.suite(one=count_reaches(1), two=count_reaches(2))}
    treadle.project(checks=[suite], sandbox=luck.sandbox, on_regression="revert")
    result = treadle("run", "prd.md", "--id", treadle.id)

    assert result.code == 0, result.out
    assert [event["progress_metric"] for event in treadle.events("iter_completed")] == [2, 3]
    assert luck.runs == 14
    assert "Flaky checks" not in prompt(treadle, 1) and "- 'suite' (test_luck)" in prompt(treadle, 2)
    assert result.out.count("is flaky") == 1 and "flaky    'suite' (test_luck)" in result.out
    page = Path(treadle("report", treadle.id).out.strip()).read_text()
    assert "test_luck" in page.partition('id="review-flaky"')[2].partition("</section>")[0]


def test_a_comment_does_not_mend_a_flake_and_a_real_mend_does(treadle, luck):
    luck.then("F" + "P" + "P" + "PPPF")
    result = treadle.project(checks=[luck.command], sandbox=luck.sandbox).run()
    assert result.halted("accepted", 0)["iter"] == 2
    confirmations = [check for check in result.of("acceptance_check") if check["phase"] == "confirm"]
    assert [(check["passed"], check["runs"]) for check in confirmations] == [(False, 4), (True, 20)]
    assert "that is what there is to mend" in prompt(treadle, 2)


def test_a_crash_among_the_reruns_repeats_none_and_is_no_drift(treadle, luck):
    luck.then("P" + "FFP")
    checks = [count_reaches(1), {"name": "luck", "run": luck.command}]
    progress = {"run": "wc -l < count.txt", "direction": "up"}
    treadle.project(checks=checks, sandbox=luck.sandbox, progress=progress, drift={"patience": 1})
    # The baseline journals two checks and a number, so the sixth entry is the first re-run.
    assert treadle.run(env={"TREADLE_FAULT": "check:recorded@6"}).code == -9
    assert luck.runs == 3
    result = treadle.resume()
    assert result.halted("accepted", 0)["flaky"] == [{"name": "luck", "tests": [], "more": 0}]
    assert (results(result), luck.runs) == (["progress"], 7)
