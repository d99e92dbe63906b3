"""Tasks: how they close, are set aside, come back and are ticked."""

import json

from tests.e2e.scripted import cases, hand_off, in_turn, notices, prompt, task
from tests.support import git, wait_for


def changes(result):
    return [(event["task_id"], event["status"]) for event in result.of("task_changed")]


def test_a_stalled_task_is_set_aside_with_its_dependants_until_a_resume(treadle):
    tasks = [
        task("hard", "test -f hard"),
        task("after", "test -f after", depends_on=["hard"]),
        task("own", agent={"command": f"touch own; {hand_off()}"}),
    ]
    agent = "test $TREADLE_ITERATION = 1 || touch $TREADLE_TASK_ID"
    result = treadle.project(agent=agent, checks=["true"], tasks=tasks, stagnation=1).run()
    halt = result.halted("no_progress", 4)
    assert halt["tasks"] == {"verified": 0, "claimed": 1, "open": 0, "set_aside": 2}
    assert changes(result) == [("hard", "set_aside"), ("after", "set_aside"), ("own", "claimed")]

    halt = treadle.resume().halted("accepted", 0)
    assert halt["tasks"] == {"verified": 2, "claimed": 1, "open": 0, "set_aside": 0}


def test_the_confirmation_reopens_what_a_later_task_broke_and_shows_each_its_failure(treadle):
    mend = "rm -f $TREADLE_TASK_ID; touch $TREADLE_TASK_ID"
    agent = cases("TREADLE_TASK_ID", {"c": "ln -sf gone a; ln -sf gone b; touch c", "*": mend})
    result = treadle.project(agent=agent, checks=["true"], tasks=[task(n, f"cat {n}") for n in "abc"]).run()
    assert result.halted("accepted", 0)["iter"] == 5
    assert changes(result).count(("a", "open")) == changes(result).count(("b", "open")) == 1
    assert "a: No such file" in prompt(treadle, 4) and "b: No such file" not in prompt(treadle, 4)
    assert "b: No such file" in prompt(treadle, 5)


def test_ticks_are_in_the_checked_commit_and_the_agents_own_decide_nothing(treadle):
    tick_all = rf"sed -i 's/\[ \]/[x]/' tasks.md; {hand_off()}"
    agent = in_turn(tick_all, f"touch one; {hand_off()}", f"touch two; {hand_off()}")
    files = {"tasks.md": "- [ ] One\n- [ ] Two\n"}
    result = treadle.project(files, agent=agent, checks=["true"], tasks="tasks.md").run()
    assert result.halted("accepted", 0)["iter"] == 3
    assert "no file has changed" in prompt(treadle, 2)
    checked = next(check["commit"] for check in result.of("acceptance_check") if check["iter"] == 2)
    assert checked == git(treadle.repo, "rev-parse", f"{treadle.branch}^")
    assert git(treadle.repo, "show", f"{checked}:tasks.md") == "- [x] One\n- [ ] Two"
    assert treadle.delivered("tasks.md") == "- [x] One\n- [x] Two"


def test_a_task_added_to_the_file_reaches_the_branch_which_still_merges(treadle):
    agent = cases(
        "TREADLE_TASK_ID", {"write": f"touch one; {hand_off()}", "silent": "date +%N >> log", "*": hand_off()}
    )
    files = {"tasks.md": "- [ ] Look\n- [ ] Silent\n- [ ] Write\n"}
    result = treadle.project(files, agent=agent, checks=["true"], tasks="tasks.md").run()
    assert "3 iterations in a row left no handoff" in result.halted("no_progress", 4)["detail"]
    assert changes(result) == [("look", "claimed"), ("silent", "set_aside"), ("write", "claimed")]
    assert result.of("task_changed")[0]["why"] == "it changed no file"
    assert "left no handoff" in prompt(treadle, 3) and len(notices(treadle, "left no handoff")) == 1

    (treadle.repo / "tasks.md").write_text("- [ ] Look\n- [ ] Write\n- [ ] Check that it runs\n")
    git(treadle.repo, "commit", "-qam", "Change the plan")
    treadle.resume("--prd", "prd.md").halted("accepted", 0)
    git(treadle.repo, "merge", "--ff-only", treadle.branch)
    assert (treadle.repo / "tasks.md").read_text() == "- [x] Look\n- [x] Write\n- [x] Check that it runs\n"


def test_no_run_is_accepted_on_claims_alone_not_even_once_its_last_task_is_taken_out(treadle):
    keys = {"agent": hand_off(), "checks": ["true"], "tasks": "tasks.md", "stagnation": 1}
    halt = treadle.project({"tasks.md": "- [ ] One\n- [ ] Two\n"}, **keys).run().halted("no_progress", 4)
    assert "no file has changed" in halt["detail"] and halt["tasks"]["claimed"] == 1
    (treadle.repo / "tasks.md").write_text("- [ ] One\n")
    treadle.resume("--prd", "prd.md").halted("already_passing", 9)


def test_a_task_whose_files_a_later_one_puts_back_is_reopened_and_unticked(treadle):
    def write(name):
        return f"echo {name} > {name}; echo {name} >> count.txt; {hand_off()}"

    agent = in_turn(
        write("one"), write("two"), f"git reset -q --hard HEAD~1; touch three; {hand_off()}", write("two")
    )
    files = {"tasks.md": "- [ ] One\n- [ ] Two\n- [ ] Three\n", "count.txt": ""}
    result = treadle.project(files, agent=agent, checks=["true"], tasks="tasks.md").run()

    assert result.halted("accepted", 0)["iter"] == 4
    [reopened] = [event for event in result.of("task_changed") if event["status"] == "open"]
    assert (reopened["title"], reopened["why"]) == (
        "Two",
        "iteration 3 put all of its files back as they were",
    )
    assert git(treadle.repo, "show", f"{treadle.branch}^:tasks.md") == "- [x] One\n- [ ] Two\n- [x] Three"
    assert "must be done again" in prompt(treadle, 4)
    assert (treadle.delivered("two"), treadle.delivered("count.txt")) == ("two", "one\ntwo")


def test_tasks_that_keep_undoing_each_other_end_the_run_with_that_reason(treadle):
    agent = cases("TREADLE_TASK_ID", {"add": "touch flag", "drop": "rm flag"}) + f"\n{hand_off()}"
    result = treadle.project(
        agent=agent, checks=["true"], tasks=[task("add"), task("drop")], stagnation=1
    ).run()

    assert "undone closed tasks 2 times" in result.halted("no_progress", 4)["detail"]


def test_a_kill_does_not_let_work_that_undoes_a_task_onto_the_branch_unseen(treadle):
    undo = "git reset -q --hard HEAD~1; touch two; sleep 600"
    agent = cases("TREADLE_ITERATION", {2: undo, "*": f"touch $TREADLE_TASK_ID; {hand_off()}"})
    run = treadle.project(agent=agent, checks=["true"], tasks=[task("one"), task("two")]).start_run()
    wait_for(treadle.sleepers)
    run.process.terminate()
    run.finish().halted("killed", 6)

    assert ("one", "open") in changes(treadle.resume()) and treadle.status()["reason"] == "accepted"
    assert git(treadle.repo, "ls-tree", "--name-only", treadle.branch).split() == ["count.txt", "one", "two"]


def test_a_check_that_reads_the_task_file_runs_again_after_a_wrong_guess_at_the_tick(treadle):
    files = {
        "tasks.json": json.dumps([task("a", "test -e a") | {"passes": False}]),
        "open.sh": "grep false tasks.json",
    }
    result = treadle.project(
        files, agent="touch b", checks=["sh open.sh"], tasks="tasks.json", budget={"max_iterations": 1}
    ).run()
    last = [check for check in result.of("acceptance_check") if check["task_id"] is None][-1]
    assert (last["passed"], last["commit"]) == (True, git(treadle.repo, "rev-parse", treadle.branch))


def test_lanes_share_one_setup_and_the_suite_runs_once_an_iteration(treadle):
    (log := treadle.path / "out/log").parent.mkdir()
    # Each task takes two iterations, so the guess at its tick is wrong once.
    agent = "test -e made && echo x >> $TREADLE_TASK_ID"
    tasks = [task(n, f"test $(wc -l < {n}) = 2") | {"passes": False} for n in "ab"]
    treadle.project(
        {"tasks.json": json.dumps({"userStories": tasks})},
        agent=agent,
        checks=[f"echo suite >> {log}"],
        tasks="tasks.json",
        setup=f"echo setup >> {log}; touch made",
        sandbox={"write": [str(log.parent)]},
        parallel=2,
    )
    assert treadle.run().halted("accepted", 0)["iter"] == 4
    assert log.read_text().split() == ["setup", *["suite"] * 5, "setup", "suite"]
    assert [story["passes"] for story in json.loads(treadle.delivered("tasks.json"))["userStories"]] == [
        True
    ] * 2
