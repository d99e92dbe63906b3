"""A noisy measure, in whole runs."""

import random

import pytest

from tests.e2e.scripted import cases, gated, in_turn, prompt, task
from tests.noise import NoisyCommand, normal
from tests.support import wait_for

LEVEL = {"level": "100\n"}


def draws(**at):
    dice = random.Random(1)
    return [at.get(f"run{n}", normal(dice)) for n in range(1, 500)]


def test_luck_is_not_kept_and_a_gain_is_reported_with_its_interval_across_a_crash(treadle):
    # The baseline takes 15 runs. Then the no-op is lucky at the target, and again with its first number.
    command = NoisyCommand(
        treadle.path / "noise", draws(run5=None, run14=-40, run16=-40, run18=-40, run22=None)
    )
    target = {"name": "target", "run": f"{command.run} | awk '{{ exit !($1 < 80) }}'"}
    treadle.project(
        LEVEL,
        agent=in_turn("touch no-op", "echo 70 > level"),
        checks=[target],
        progress={"run": command.run, "noise": "AUTO"},
        on_regression="revert",
        sandbox=command.sandbox,
    )
    assert treadle.run(env={"TREADLE_FAULT": "sample:recorded@20"}).code == -9
    halt = treadle.resume().halted("accepted", 0)

    assert [event["result"] for event in treadle.events("iter_completed")] == ["reverted", "progress"]
    assert len(treadle.subjects()) == 1 and "no clear change" in prompt(treadle, 2)
    assert 0.3 < halt["spread"]["deviation"] < 2 and halt["spread"]["misses"] == 1
    gain = halt["gain"]
    assert gain["commit"] == halt["commit"] and gain["fraction"]["low"] < 0.3 < gain["fraction"]["high"]
    pairs = sum(event["pairs"] for event in treadle.events("compared"))
    # Beside those: the baseline, two iterations with their copies and warm-ups, the gain, the confirmation.
    assert len(command.levels) == 2 * pairs + 15 + 7 + 9 + 22 + 8
    assert command.levels[-16:-8] == [100, 70, 70, 100, 100, 70, 70, 100]
    words = "% better (95% interval 2"
    assert words in treadle("status", treadle.id).out
    assert words in treadle("report", treadle.id, "--markdown", "-o", "-").out
    assert words in treadle("report", treadle.id, "-o", "-").out


def test_another_lane_stands_still_during_samples_and_goes_on_after_them_and_a_kill_ends_both(treadle):
    shared, wait = gated(treadle)
    # Each sample of a change notes how far the other lane's clock moved while it ran.
    measure = (
        f"if test -e a; then before=$(wc -l < {shared}/ticks); sleep 0.05\n"
        f"echo $(($(wc -l < {shared}/ticks) - before)) >> {shared}/moved; fi\n"
        f"if test -e c; then touch {shared}/stuck; sleep 600; fi; cat level"
    )
    scripts = {
        "a": f"until test -s {shared}/ticks; do sleep 0.05; done; touch a; echo 50 > level",
        "b": f"while :; do echo >> {shared}/ticks; sleep 0.01; done",
        "c": f"{wait}; touch c",
    }
    treadle.project(
        LEVEL,
        agent=cases("TREADLE_TASK_ID", scripts),
        checks=["true"],
        tasks=[task("a", "test -e a"), task("b", "false"), task("c", "test -e c", depends_on=["a"])],
        parallel=2,
        progress={"run": measure, "noise": "1%"},
        sandbox={"write": [str(shared)]},
    )
    run = treadle.start_run()
    wait_for(lambda: treadle.events("iter_completed"))
    moved, ticks = (shared / "moved").read_text().split(), (shared / "ticks").stat().st_size
    assert moved == ["0"] * (1 + 7 + 11)
    wait_for(lambda: (shared / "ticks").stat().st_size > ticks)

    (shared / "open").touch()
    wait_for((shared / "stuck").exists)
    treadle("kill", treadle.id)
    assert run.finish().halted("killed", 6)["gain"]["fraction"]["estimate"] == pytest.approx(0.5)
    assert not treadle.processes("ticks")


def test_code_that_gives_no_number_at_times_sets_no_best(treadle):
    # The baseline takes 12 runs, and the change's first number and the warm-ups three more.
    command = NoisyCommand(treadle.path / "noise", draws(run17=None, run19=None, run23=None))
    treadle.project(
        LEVEL,
        agent="echo 70 > level",
        checks=["false"],
        progress={"run": command.run, "noise": "auto"},
        sandbox=command.sandbox,
        budget={"max_iterations": 1},
    )
    halt = treadle.run().halted("iteration_cap", 3)
    assert halt["best_commit"] == halt["base_commit"] and halt["gain"] is None
    assert "fails at times" in treadle.events("compared")[0]["problem"]


def test_a_no_op_that_a_kill_cuts_short_stays_off_the_branch(treadle):
    shared, _ = gated(treadle)
    measure = f"if test -e no-op; then touch {shared}/stuck; sleep 600; fi; cat level"
    keys = {"on_regression": "revert", "sandbox": {"write": [str(shared)]}}
    treadle.project(
        LEVEL, agent="touch no-op", checks=["false"], progress={"run": measure, "noise": "auto"}, **keys
    )
    run = treadle.start_run()
    wait_for((shared / "stuck").exists)
    treadle("kill", treadle.id)
    halt = run.finish().halted("killed", 6)
    assert treadle.subjects() == [] and "unchecked/1" in halt["whereabouts"]["refs"][0]
