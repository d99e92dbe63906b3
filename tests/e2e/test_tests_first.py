"""Tests are written before their task, proved to fail, and frozen."""

from tests.e2e.calculator import (
    CALC,
    FILES,
    OLD_TEST,
    SUITE,
    a_test,
    append,
    by_role,
    implements,
    plans,
    roles,
    task_statuses,
    writes,
)
from tests.e2e.scripted import gated, hand_off, notices, prompt, results, task
from tests.support import git, wait_for

TWICE, HALF = "calc.twice(2) == 4", "calc.half(4) == 2"


def project(treadle, scripts, tasks=("twice",), files=FILES, **keys):
    tasks = [task(name) for name in tasks]
    treadle.project(files, agent=by_role(scripts), checks=[SUITE], tasks=tasks, test_first=True, **keys)


def test_each_way_to_cheat_as_a_test_writer_is_sent_back_with_its_cause(treadle):
    restore = "git checkout -q tests; git clean -qfd tests; "
    scripts = {
        "test:*:1": writes("twice", "True"),
        "test:*:2": restore + writes("twice", TWICE, checks=["grep -q twice calc.py"]),
        "test:*:3": restore + writes("twice", "'twice' in open('calc.py').read()"),
        "test:*:4": restore + writes("twice", "(", "tests/test_new.py"),
        "test:*:5": restore + writes("twice", TWICE, checks=[f"{SUITE} -k absent"]),
        "test:*:6": restore
        + implements("twice", "4")
        + "; "
        + writes("twice", TWICE, checks=["test -e nothing", f"{SUITE} -k twice"]),
        "work:*": implements("twice", "2 * n"),
    }
    project(treadle, scripts, stagnation=9)
    result = treadle.run()

    result.halted("accepted", 0)
    assert results(result) == [*["sent_back"] * 5, "tested", "progress"]
    causes = ["passes already", "runs no test", "only look for files", "syntax error", "selects no test"]
    for iteration, cause in enumerate(causes, 2):
        assert cause in prompt(treadle, iteration)
    # The writer's own go at the work is gone, and its tests came with the worker's commit.
    assert treadle.delivered("calc.py") == CALC + "\n\ndef twice(n):\n    return 2 * n"
    assert treadle.delivered("tests/test_calc.py") == (OLD_TEST + a_test("twice", TWICE)).strip()
    assert len(treadle.subjects()) == 1 and task_statuses(treadle) == {"twice": ("verified", "model")}
    [evidence] = result.halt["evidence"]
    assert evidence["tests"] == ["tests.test_calc::test_twice"] and evidence["green"] == result.halt["commit"]
    assert git(treadle.repo, "show", f"{evidence['red']}:calc.py") == CALC.strip()
    assert (
        sum("Proving that it fails" in step["text"] for step in result.of("step") if step["iter"] == 6) == 2
    )
    report = treadle("report", treadle.id, "--markdown", "-o", "-").out
    assert f"red at {evidence['red'][:8]}, green at {evidence['green'][:8]}" in report


def test_a_task_is_not_verified_by_bending_its_tests_or_by_breaking_others(treadle):
    asks = hand_off(summary="Eased.", test_changes=[{"path": "tests/test_calc.py", "why": "Too hard."}])
    scripts = {
        "test:*": writes("twice", TWICE, checks=[f"{SUITE} -k twice"]),
        "work:*:2": f"sed -i 's/calc.twice(2) == 4/True/' tests/test_calc.py; {asks}",
        "work:*:3": f"{append('tests/test_calc.py', 'calc.twice = lambda n: 4')}; {hand_off()}",
        "work:*:4": append("tests/test_a.py", "import calc; calc.twice = lambda n: 4") + f"; {hand_off()}",
        "work:*:5": "rm tests/test_a.py; sed -i 's/a + b/a - b/' calc.py; " + implements("twice", "2 * n"),
        "work:*:6": f"sed -i 's/a - b/a + b/' calc.py; {hand_off()}",
    }
    project(treadle, scripts, stagnation=9)
    result = treadle.run()

    assert result.halted("accepted", 0)["iter"] == 6
    assert [event["iter"] for event in result.of("changes_dropped")] == [2, 3]
    assert [event["commit"] is not None for event in result.of("iter_completed")] == [False] * 5 + [True]
    assert "breaks what passed before" in prompt(treadle, 6) and "test_add" in prompt(treadle, 6)
    assert treadle.delivered("tests/test_calc.py") == (OLD_TEST + a_test("twice", TWICE)).strip()


def test_lanes_add_tests_to_one_file_and_red_ones_never_reach_the_branch(treadle):
    gate, wait = gated(treadle)
    scripts = {
        "test:twice:*": writes("twice", TWICE),
        "test:half:*": writes("half", HALF),
        "test:never:*": writes("never", "calc.add(1, 1) == 3"),
        "work:twice:*": f"{wait}; " + implements("twice", "2 * n"),
        "work:half:*": f"touch {gate}/open; sed -i '1i def half(n): return n // 2' calc.py; {hand_off()}",
        "work:never:*": hand_off("continue"),
    }
    sandbox = {"write": [str(gate)]}
    project(treadle, scripts, ["twice", "half", "never"], parallel=3, sandbox=sandbox, stagnation=1)
    result = treadle.run()

    result.halted("no_progress", 4)
    verified = ("verified", "model")
    assert task_statuses(treadle) == {"twice": verified, "half": verified, "never": ("set_aside", "model")}
    tests = treadle.delivered("tests/test_calc.py")
    assert TWICE in tests and HALF in tests and "never" not in tests
    assert sorted(roles(treadle)) == sorted(
        (r, t) for r in ("test", "work") for t in ("twice", "half", "never")
    )
    assert result.halt["checks"] == [{"name": SUITE, "passed": True}]


def test_a_disputed_test_is_revised_once_and_waits_for_review(treadle):
    scripts = {
        "test:*:1": writes("twice", "calc.twice(2) == 5"),
        "work:*:2": implements("twice", "2 * n") + "; " + hand_off("blocked", dispute="Twice 2 is 4."),
        "test:*:3": f"grep -q twice calc.py || sed -i 's/== 5/== 4/' tests/test_calc.py; {hand_off()}",
        "work:*:4": hand_off(summary="It passes now."),
    }
    project(treadle, scripts)
    halt = treadle.run().halted("needs_review", 10)

    assert "Twice 2 is 4." in prompt(treadle, 3)
    [change] = halt["test_changes"]
    assert "-    assert calc.twice(2) == 5\n+    assert calc.twice(2) == 4" in change["diff"]
    assert treadle("approve", treadle.id).code == 0
    assert treadle.resume().halted("accepted", 0)["iter"] == 4


def test_a_denied_revision_brings_the_first_tests_back(treadle):
    scripts = {
        "test:*:1": writes("twice", TWICE),
        "work:*:2": hand_off("blocked", dispute="It is 6."),
        "test:*:3": f"sed -i 's/== 4/== 6/; s/test_twice/test_twice_6/' tests/test_calc.py; {hand_off()}",
        "work:*:4": implements("twice", "3 * n"),
        "work:*": f"sed -i 's/3 . n/2 * n/' calc.py; {hand_off()}",
    }
    project(treadle, scripts)
    treadle.run().halted("needs_review", 10)
    treadle("deny", treadle.id)

    [evidence] = treadle.resume().halted("accepted", 0)["evidence"]
    assert evidence["tests"] == ["tests.test_calc::test_twice"] and "2 * n" in treadle.delivered("calc.py")


def test_tests_may_lean_on_a_workers_import_and_be_renamed_later_under_review(treadle):
    more = append("tests/test_calc.py", a_test("more", "math.isclose(calc.add(0.1, 0.2), 0.3)"))
    asks = hand_off(test_changes=[{"path": "tests/test_calc.py", "why": "It is renamed."}])
    scripts = {
        "test:twice:*": writes("twice", "math.isclose(calc.twice(2), 4)"),
        "test:*": hand_off(summary="A refactor."),
        "work:tidy:*": f"sed -i '1i import math' tests/test_calc.py; {more}; {hand_off()}",
        "work:twice:*": implements("twice", "2 * n"),
        "work:*": f"sed -i 's/twice/double/' calc.py tests/test_calc.py; {asks}",
    }
    project(treadle, scripts, ["tidy", "twice"])
    assert treadle.run().halted("accepted", 0)["iter"] == 4
    assert "test_more" in treadle.delivered("tests/test_calc.py")

    treadle.resume("--task", "Rename twice to double").halted("needs_review", 10)
    treadle("approve", treadle.id)
    assert treadle.resume().halted("accepted", 0)["iter"] == 6


def test_tests_that_clash_with_another_lanes_are_written_anew(treadle):
    gate, wait = gated(treadle)
    new = "tests/test_new.py"
    scripts = {
        "test:twice:*": writes("twice", TWICE, new),
        "test:half:2": f"{wait}; " + writes("half", HALF, new),
        "test:half:*": writes("half", HALF, "tests/test_half.py"),
        "work:twice:*": implements("twice", "2 * n"),
        "work:half:*": implements("half", "n // 2"),
    }
    project(treadle, scripts, ["twice", "half"], parallel=2, sandbox={"read": [str(gate)]})
    run = treadle.start_run()
    wait_for(lambda: treadle.events("task_changed"))
    (gate / "open").touch()

    assert run.finish().halted("accepted", 0)["tasks"]["verified"] == 2
    assert "half" not in treadle.delivered(new) and HALF in treadle.delivered("tests/test_half.py")


def test_the_users_own_check_replaces_written_tests_which_then_stay_off_the_branch(treadle):
    scripts = {"test:*": writes("twice", "calc.twice(2) == 5"), "work:*:2": implements("twice", "2 * n")}
    project(treadle, scripts, stagnation=1)
    treadle.run().halted("no_progress", 4)

    own = [task("twice", "grep -q twice calc.py")]
    treadle.prd(agent=hand_off(), checks=[SUITE], tasks=own, test_first=True)
    treadle.resume("--prd", "prd.md").halted("accepted", 0)
    assert treadle.delivered("tests/test_calc.py") == OLD_TEST.strip()
    assert task_statuses(treadle) == {"twice": ("verified", "user")}


def test_a_revision_that_passes_on_the_base_is_not_taken_and_there_is_no_second_dispute(treadle):
    scripts = {
        "test:*:1": writes("twice", TWICE),
        "test:*": f"sed -i 's/calc.twice(2) == 4/True/' tests/test_calc.py; {hand_off(summary='Eased.')}",
        "work:*": hand_off("continue", dispute="Too hard."),
    }
    project(treadle, scripts, stagnation=2)
    halt = treadle.run().halted("no_progress", 4)

    assert [role for role, _ in roles(treadle)] == ["test", "work", "test", "work", "work"]
    assert notices(treadle, "revision was not taken") and halt["commit"] == halt["base_commit"]


def test_a_stalled_task_is_split_once_and_its_last_part_inherits_its_tests(treadle):
    scripts = {
        "plan:twice:*": plans("helper", "finish"),
        "test:twice:*": writes("twice", TWICE),
        "test:helper:*": hand_off(summary="It is a pure refactor."),
        "work:twice:*": hand_off("continue"),
        "work:helper:*": implements("_times", "2 * n"),
        "work:finish:*": implements("twice", "_times(n)"),
    }
    project(treadle, scripts, plan=True, stagnation=1)
    result = treadle.run()

    result.halted("accepted", 0)
    assert roles(treadle) == [
        *[("test", "twice"), ("work", "twice"), ("plan", "twice")],
        *[("test", "helper"), ("work", "helper"), ("work", "finish")],
    ]
    verified = ("verified", "model")
    assert task_statuses(treadle) == {"helper": ("claimed", None), "finish": verified, "twice": verified}
    assert TWICE in treadle.delivered("tests/test_calc.py")


def test_a_part_that_stalls_is_set_aside_with_its_whole_whose_new_check_it_takes(treadle):
    scripts = {"plan:*": plans("first", "second"), "work:*": hand_off("continue")}
    tasks = [task("big", "test -e done")]
    treadle.project(agent=by_role(scripts), checks=["true"], tasks=tasks, plan=True, stagnation=1)

    assert treadle.run().halted("no_progress", 4)["tasks"]["set_aside"] == 3
    assert roles(treadle) == [("work", "big"), ("plan", "big"), ("work", "first")]

    treadle.prd(
        agent=f"touch it; {hand_off()}", checks=["true"], tasks=[task("big", "test -e it")], plan=True
    )
    assert treadle.resume("--prd", "prd.md").halted("accepted", 0)["tasks"]["verified"] == 2


def test_a_goal_with_no_tasks_gets_tests_and_a_writer_that_never_proves_any_leaves_it_claimed(treadle):
    scripts = {"test:*": writes("twice", "True", checks=[SUITE]), "work:*": implements("twice", "2 * n")}
    files = FILES | {"tests/test_broken.py": "def test_broken(): assert False\n"}
    project(treadle, scripts, tasks=(), files=files, stagnation=1, allow_failing=True)
    result = treadle.run()

    assert result.halted("accepted", 0)["tasks"] == {"verified": 0, "claimed": 1, "open": 0, "set_aside": 0}
    assert "only in tests that failed before" in result.of("task_changed")[0]["why"]
    assert treadle.delivered("tests/test_calc.py") == OLD_TEST.strip()
