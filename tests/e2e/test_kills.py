"""Stop means stop: every way to kill, in every phase. How long it takes is measured in the benchmarks."""

import signal

import pytest

from tests.e2e.harness import COUNTING_AGENT, count_reaches
from tests.fakes.messages import FakeMessages, bash, hang, http_error, steps
from tests.support import SETSID, wait_for

STUBBORN = f"trap '' TERM INT HUP; ({SETSID} sleep 600 &); sleep 600"
BUILT_IN = {"kind": "anthropic"}

WAYS = {
    "signal": lambda t, run: t.temporal("workflow", "signal", "-w", t.id, "--name", "kill"),
    "signal with a reason": lambda t, run: t.temporal(
        "workflow", "signal", "-w", t.id, "--name", "kill", "--input", '"enough"'
    ),
    "cancel": lambda t, run: t.temporal("workflow", "cancel", "-w", t.id),
    "kill": lambda t, run: t("kill", t.id),
    "file in the repository": lambda t, run: (t.repo / "LOOP_KILL").write_text("\ufeffenough\r\n"),
    "file in the home": lambda t, run: (t.home / "LOOP_KILL").touch(),
    "ctrl-c": lambda t, run: run.process.send_signal(signal.SIGINT),
    "sigterm": lambda t, run: run.process.terminate(),
}


@pytest.mark.parametrize(
    ("way", "keys", "detail"),
    [
        ("signal", {"setup": STUBBORN}, "Killed by a Temporal signal."),
        ("cancel", {"agent": STUBBORN}, "The workflow was cancelled."),
        ("ctrl-c", {"agent": STUBBORN, "sandbox": {"mode": "off"}}, "Interrupted with Ctrl-C."),
        ("file in the repository", {"checks": [f"test -s count.txt; {STUBBORN}"]}, "enough"),
    ],
)
def test_a_kill_ends_stubborn_processes_in_setup_agent_and_check(treadle, way, keys, detail):
    run = treadle.project(**keys).start_run()
    wait_for(lambda: len(treadle.sleepers()) == 2)
    WAYS[way](treadle, run)
    result = run.finish()
    assert result.halted("killed", 6)["detail"] == detail
    assert not treadle.processes() and result.err == ""
    assert result.of("intervention")[-1]["action"] == "kill"
    if "checks" in keys:
        assert treadle.delivered("count.txt") == "1"


@pytest.mark.parametrize(
    ("way", "reply", "sign"),
    [
        ("sigterm", hang(), None),
        ("file in the home", bash(STUBBORN), "sleepers"),
        ("signal with a reason", http_error(429, "rate_limit_error", retry_after=3000), "back-off"),
    ],
)
def test_a_kill_ends_a_model_call_a_tool_and_a_back_off(treadle, way, reply, sign):
    with FakeMessages(steps(bash("echo a > count.txt"), reply)) as fake:
        run = treadle.project(agent=BUILT_IN).start_run(env={"ANTHROPIC_BASE_URL": fake.url})
        wait_for(lambda: len(fake.requests) == 2)
        if sign:
            wait_for(
                treadle.sleepers if sign == "sleepers" else lambda: len(treadle.events("model_call")) == 2
            )
        WAYS[way](treadle, run)
        halt = run.finish().halted("killed", 6)
    assert len(fake.requests) == 2 and halt["cost_usd"] >= float(fake.billed_cost)
    assert treadle.delivered("count.txt") == "a" and not treadle.processes()


def test_kill_all_ends_the_runs_with_a_label_paused_ones_too(treadle_alone):
    treadle = treadle_alone.project(checks=[count_reaches(999)], budget={"max_iterations": 999})
    treadle.prd("slow.md", agent=STUBBORN)
    paused = treadle.start_run("--label", "team=a")
    slow, other = (
        treadle.start("run", "slow.md", "--json", "--label", label) for label in ("team=a", "team=b")
    )
    wait_for(lambda: treadle.events("iter_started") and len(treadle.sleepers()) == 4)
    treadle("pause", treadle.id)
    wait_for(lambda: treadle.status()["state"] == "paused")

    assert treadle("kill", "--all", "--label", "team=a").out.count("has halted (killed)") == 2
    assert (paused.finish().code, slow.finish().code, other.process.poll()) == (6, 6, None)
    treadle("kill", "--all")
    assert other.finish().code == 6 and not treadle.sleepers()


@pytest.mark.parametrize("way", ["signal", "kill"])
def test_a_kill_sent_while_no_worker_lives_holds(treadle, way):
    with FakeMessages(steps(bash("echo a > count.txt"), hang())) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url}
        treadle.env |= env
        run = treadle.project(agent=BUILT_IN).start_run()
        wait_for(lambda: len(fake.requests) == 2)
        run.crash()
        WAYS[way](treadle, run)
        if way == "signal":
            treadle.resume().halted("killed", 6)
    assert (treadle.status()["reason"], len(fake.requests)) == ("killed", 2)
    assert treadle.delivered("count.txt") == "a"


def test_a_kill_file_holds_until_it_is_removed(treadle):
    treadle.project(agent=COUNTING_AGENT)
    (treadle.repo / "LOOP_KILL").touch()
    assert treadle.run().halted("killed", 6)["iter"] == 0
    (treadle.repo / "LOOP_KILL").unlink()
    treadle.resume().halted("accepted", 0)
