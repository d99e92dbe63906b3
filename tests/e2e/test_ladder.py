"""Moving up to other agents, and waiting for a plan's limit to reset."""

from tests.e2e.harness import COUNTING_AGENT
from tests.e2e.scripted import BUILT_IN, hand_off, prompt, task
from tests.fakes.messages import FakeMessages, say
from tests.support import wait_for


def test_stagnation_moves_up_a_rung_with_a_handoff(treadle):
    weak, escalation = hand_off("continue", summary="Too hard."), {"agents": [{"command": COUNTING_AGENT}]}
    result = treadle.project(agent=weak, stagnation=2, escalation=escalation).run()
    result.halted("accepted", 0)
    assert treadle.delivered("count.txt") == "3\n4"
    assert "Too hard." in prompt(treadle, 3) and "passed to you" in prompt(treadle, 3)
    assert sum("up the ladder" in notice["text"] for notice in result.of("notice")) == 1


def test_a_provider_that_fails_two_lanes_at_once_costs_one_rung(treadle):
    tasks, escalation = (
        [task(n, f"cat {n}") for n in "ab"],
        {"agents": [{"command": "touch $TREADLE_TASK_ID"}]},
    )
    treadle.project(agent=BUILT_IN, checks=["true"], tasks=tasks, parallel=2, escalation=escalation)
    with FakeMessages(lambda request: say("unreachable"), key="another") as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})
    assert result.halted("accepted", 0)["iter"] == 4


def test_a_usage_limit_is_slept_out_within_one_iteration(treadle):
    reset = treadle.path / "plan" / "reset"
    reset.parent.mkdir()
    limited = hand_off("usage_limit", until="2000-01-01T00:00:00Z")
    agent = f"if test -f {reset}; then touch after; else touch before; {limited}; fi"
    treadle.project(
        agent=agent, checks=["ls before after"], stagnation=1, sandbox={"read": [str(reset.parent)]}
    )
    run = treadle.start_run("--max-iterations=1")
    wait_for(lambda: any("usage limit" in notice["text"] for notice in treadle.events("notice")))
    status = wait_for(lambda: (status := treadle.status())["state"] == "waiting" and status)
    assert "usage limit" in status["detail"]
    reset.touch()
    assert run.finish().halted("accepted", 0)["iter"] == 1
