"""A crash loses, repeats and pays twice for nothing."""

import json
import re
import signal
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tests.e2e.harness import COUNTING_AGENT, count_reaches
from tests.e2e.scripted import notices, task
from tests.fakes.messages import FakeMessages, bash, hang, say, steps, think, tool
from tests.support import SETSID, git, wait_for

RESTARTER = [sys.executable, "-P", str(Path(__file__).with_name("restarter.py"))]
BUILT_IN = {"kind": "anthropic"}
# Neither command is safe to repeat: a step that took effect twice shows in the delivered file.
TWO_STEPS = steps(think("Add.") + bash("echo a >> count.txt"), bash("echo b >> count.txt"))


def points_in(log):
    return set(log.read_text().split())


def assert_nothing_doubled(treadle, iterations):
    events = treadle.events()
    assert max(Counter(event["key"] for event in events).values()) == 1
    for kind in ("iter_started", "iter_completed"):
        assert [event["iter"] for event in events if event["event"] == kind] == list(range(1, iterations + 1))
    assert [event["event"] for event in events].count("loop_halt") == 1
    assert len(treadle.subjects()) == iterations


@pytest.mark.long
def test_the_built_in_agent_survives_a_crash_at_every_fault_point(treadle):
    treadle.project(agent=BUILT_IN, checks=[count_reaches(4)], setup="true")
    calm_log, crash_log = treadle.path / "calm", treadle.path / "crashed"
    with FakeMessages(TWO_STEPS) as calm:
        env = {"ANTHROPIC_BASE_URL": calm.url, "TREADLE_FAULT_LOG": str(calm_log)}
        assert treadle("run", "prd.md", "--id", f"{treadle.id}-calm", env=env).code == 0
    with FakeMessages(TWO_STEPS) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url, "TREADLE_FAULT_LOG": str(crash_log), "TREADLE_FAULT": "new"}
        commands = ["run", "prd.md", "--id", treadle.id, "--json", "--", "resume", treadle.id, "--json"]
        halt = treadle.start(*commands, program=RESTARTER, env=env).finish().halted("accepted", 0)

    # The watch may or may not see the run close before the worker leaves.
    expected = points_in(calm_log) - {"watch_run:finished"}
    assert points_in(crash_log) >= expected >= {"tool:ran", "push:done", "close_run:finished"}
    trees = [git(treadle.repo, "rev-parse", f"{treadle.branch}{which}^{{tree}}") for which in ("", "-calm")]
    assert trees[0] == trees[1] and treadle.delivered("count.txt") == "a\nb\na\nb"
    # One crash fell between the provider's answer and the journal.
    assert len(fake.requests) == len(calm.requests) + 1
    assert halt["cost_usd"] >= fake.billed_cost and halt["cost_status"] == "estimated"
    assert_nothing_doubled(treadle, 2)


@pytest.mark.long
def test_lanes_tasks_and_a_reviewer_survive_a_crash_at_every_fault_point(treadle):
    def script(request):
        name, reviews = re.search(r"Task (\w): ", request.prompt)[1], "under review" in request.prompt
        iteration = request.prompt.count("sent the work back")
        asked.setdefault((name, reviews, iteration), []).append(request.step)
        if not reviews:
            return steps(bash(f"echo {'again' if iteration else 'first'} >> {name}"))(request)
        status = "continue" if name == "a" and not iteration else "done"
        return steps(tool("handoff", status=status, summary="Seen."))(request)

    asked, log = {}, treadle.path / "crashed"
    # A call that the other lane has in flight at a crash is charged in full.
    budget = {"max_tokens_per_iteration": "4M", "max_tokens_total": "99M", "max_cost_usd": 9_999}
    tasks = [task("a", "cat a"), task("b", "cat b"), task("c", "cat c", depends_on=["a", "b"])]
    treadle.project(agent=BUILT_IN, checks=["true"], tasks=tasks, parallel=2, review=True, budget=budget)
    with FakeMessages(script) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url, "TREADLE_FAULT_LOG": str(log), "TREADLE_FAULT": "new"}
        commands = ["run", "prd.md", "--id", treadle.id, "--json", "--", "resume", treadle.id, "--json"]
        halt = treadle.start(*commands, program=RESTARTER, env=env).finish(220).halted("accepted", 0)

    assert points_in(log) >= {"model-review:done", "landing-checked:recorded", "landing-reviewed:done"}
    assert [treadle.delivered(name) for name in "abc"] == ["first\nagain", "first", "first"]
    # No turn ever went back to a step that it was past.
    assert len(asked) == 8 and all(taken == sorted(taken) for taken in asked.values())
    assert halt["cost_usd"] >= fake.billed_cost and halt["tasks"]["verified"] == 3
    assert max(Counter(event["key"] for event in treadle.events()).values()) == 1
    assert sorted(event["iter"] for event in treadle.events("iter_completed")) == [1, 2, 3, 4]
    assert len(treadle.subjects()) == 4


@pytest.mark.long
def test_a_standing_worker_and_an_outside_agent_survive_a_crash_at_every_fault_point(treadle_alone):
    treadle, log = treadle_alone.project(), treadle_alone.path / "crashed"
    assert treadle("submit", "prd.md", "--id", treadle.id).out == f"{treadle.id}\n"
    env = {"TREADLE_FAULT_LOG": str(log), "TREADLE_FAULT": "new"}
    treadle.start("worker", "--", "worker", program=RESTARTER, env=env)

    treadle("logs", treadle.id, "-f", "--json").halted("accepted", 0)
    assert points_in(log) >= {"outside:exited", "agent:done", "publish:done", "claim_run:started"}
    assert treadle.delivered("count.txt") == "1\n2"
    assert_nothing_doubled(treadle, 2)


def test_children_die_with_the_worker_and_the_orphan_is_listed_and_resumed(treadle_alone):
    treadle, gate = treadle_alone, treadle_alone.path / "gate"
    gate.mkdir()
    agent = f"{COUNTING_AGENT}; test -e '{gate}/open' || {{ {SETSID} sleep 600 & sleep 600; }}"
    run = treadle.project(agent=agent, sandbox={"read": [str(gate)]}).start_run()
    wait_for(lambda: len(treadle.sleepers()) == 2)
    run.crash()
    wait_for(lambda: not treadle.sleepers())
    [server] = treadle.processes("start-dev")
    server.kill()

    assert treadle.status()["state"] == "orphaned"
    assert f"treadle resume {treadle.id}" in treadle("list").out
    (gate / "open").touch()
    assert treadle.resume().halted("accepted", 0)["iter"] == 2
    assert treadle.delivered("count.txt") == "1\n2"


def test_a_run_goes_on_through_the_death_of_its_server(treadle_alone):
    treadle = treadle_alone.project(agent=BUILT_IN, checks=[count_reaches(1)])
    with FakeMessages(steps(hang(bash("echo a >> count.txt")))) as fake:
        run = treadle.start_run(env={"ANTHROPIC_BASE_URL": fake.url})
        wait_for(lambda: fake.requests)
        [server] = treadle.processes("start-dev")
        server.kill()
        fake.release()
        halt = run.finish().halted("accepted", 0)
    assert treadle.delivered("count.txt") == "a" and halt["cost_usd"] >= float(fake.billed_cost)


def test_a_frozen_worker_is_ended_by_its_replacement(treadle):
    treadle.project(agent=BUILT_IN, checks=[count_reaches(1)])
    with FakeMessages(steps(hang(bash("echo a >> count.txt")))) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url}
        frozen = treadle.start_run(env=env)
        wait_for(lambda: fake.requests)
        frozen.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: psutil.Process(frozen.process.pid).status() == psutil.STATUS_STOPPED)
        fake.release()
        treadle.resume(env=env).halted("accepted", 0)
    assert frozen.finish().code == -signal.SIGKILL
    assert treadle.delivered("count.txt") == "a"


@pytest.mark.parametrize(
    ("agent", "point"),
    [
        (BUILT_IN, "work:before"),
        ("echo a >> count.txt", "agent:recorded"),
        ("echo a >> count.txt", "assignment:recorded"),
    ],
)
def test_a_file_that_a_power_cut_empties_is_not_delivered(treadle, agent, point):
    treadle.project({"count.txt": "0\n"}, agent=agent, checks=[count_reaches(2)])
    with FakeMessages(steps(bash("echo a >> count.txt"))) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url}
        assert treadle.run(env=env | {"TREADLE_FAULT": point}).code == -signal.SIGKILL
        (treadle.folder / "copies/lane-0/repo/count.txt").write_text("")
        assert treadle.resume(env=env).halted("accepted", 0)["iter"] == 1
    assert treadle.delivered("count.txt") == "0\na"
    assert any("1 file had changed: count.txt" in notice["text"] for notice in treadle.events("notice"))


def test_torn_last_lines_are_passed_over(treadle):
    treadle.project(agent=BUILT_IN)
    with FakeMessages(TWO_STEPS) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url}
        assert treadle.run(env=env | {"TREADLE_FAULT": "tool:ran@2"}).code == -signal.SIGKILL
        for name in ("events.jsonl", "iterations/00001/journal.jsonl"):
            with (treadle.folder / name).open("a") as file:
                file.write('{"version": 1, "key": "tor')
        halt = treadle.resume(env=env).halted("accepted", 0)
    assert treadle.delivered("count.txt") == "a\nb"
    assert (len(fake.requests), halt["cost_usd"], halt["cost_status"]) == (
        3,
        float(fake.billed_cost),
        "exact",
    )


def test_a_terminated_workflow_leaves_no_process_and_resumes_with_its_spend_and_work(treadle):
    def script(request):
        first = bash("echo a >> count.txt" + ("; sleep 600" if "iteration 1 " in request.prompt else ""))
        return first if request.step == 0 else say("Added.")

    treadle.project(agent=BUILT_IN)
    with FakeMessages(script) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url}
        treadle("run", "prd.md", "--id", treadle.id, "--detach", env=env)
        wait_for(treadle.sleepers)
        assert treadle.temporal("workflow", "terminate", "-w", treadle.id).code == 0
        wait_for(lambda: not treadle.processes())
        status = treadle.status()
        assert (status["reason"], status["cost_usd"]) == ("killed", float(fake.billed_cost))
        halt = treadle.resume(env=env).halted("accepted", 0)
    assert (halt["iter"], halt["cost_usd"]) == (2, float(fake.billed_cost))
    assert treadle.delivered("count.txt") == "a\na"


def test_neither_resume_nor_a_second_start_refills_the_budget(treadle_alone):
    treadle = treadle_alone.project(checks=[count_reaches(3)], budget={"max_iterations": 1})
    treadle.run().halted("iteration_cap", 3)
    assert treadle.resume().halted("iteration_cap", 3)["iter"] == 1
    again = treadle.run()
    assert again.code == 2 and "is in use" in again.err

    treadle.start_worker()
    start = ["--type", "AutonomousAgentLoop", "--task-queue", "treadle", "--workflow-id", treadle.id]
    direct = treadle.temporal(
        "workflow", "execute", *start, "--input", json.dumps(str(treadle.repo / "prd.md"))
    )
    assert direct.code != 0 and "is in use" in direct.out
    assert [(run["reason"], run["iter"]) for run in treadle.json("list")] == [("iteration_cap", 1)]

    raised = treadle.resume("--max-iterations", "3")
    assert raised.halted("accepted", 0)["iter"] == 3
    assert raised.of("loop_resumed")[0]["changes"] == ["max_iterations: 1 to 3"]


def test_an_outside_agents_files_outlast_a_crash_and_are_offered_to_the_next_attempt(treadle):
    take = 'eval "$(grep -o "git restore --source [^ ]* ." $TREADLE_PROMPT_FILE)"'
    first = "echo work > paid; sleep 600"
    agent = f"if grep -q crash $TREADLE_PROMPT_FILE; then test ! -e paid && {take}; else {first}; fi"
    run = treadle.project(agent=agent, checks=["cat paid"]).start_run()
    wait_for(treadle.sleepers)
    run.crash()

    assert treadle.resume().halted("accepted", 0)["iter"] == 1
    ref = f"refs/treadle/{treadle.id}/crashed/1"
    assert treadle.delivered("paid") == git(treadle.repo, "show", f"{ref}:paid") == "work"
    assert notices(treadle, ref)
