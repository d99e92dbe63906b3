"""Every halt of the contract, with its reason and exit code."""

import asyncio
import os
from contextlib import redirect_stderr

from tests.e2e.harness import COUNTING_AGENT, count_reaches
from tests.fakes.messages import FakeMessages, bash, greedy, http_error, say, steps
from tests.support import git, wait_for
from treadle import Run
from treadle.client.control import Control

BUILT_IN = {"kind": "anthropic"}
NEVER = [count_reaches(99)]


def test_accepted_delivers_one_commit_an_iteration_and_leaves_the_checkout_alone(treadle):
    treadle.project()
    before = git(treadle.repo, "status", "--porcelain", "--branch")
    result = treadle.run()

    halt = result.halted("accepted", 0)
    assert halt["iter"] == 2 and halt["acceptance_passed"] and halt["branch"] == treadle.branch
    assert halt["commit"] == halt["best_commit"] == git(treadle.repo, "rev-parse", treadle.branch)
    assert (halt["tokens_used"], halt["cost_usd"], halt["cost_status"]) == (0, 0, "exact")
    assert halt["checks"] == [{"name": count_reaches(2), "passed": True}]
    assert halt["tasks"] == {"verified": 0, "claimed": 0, "open": 0, "set_aside": 0}
    assert treadle.delivered("count.txt") == "1\n2"
    assert len(treadle.subjects()) == 2
    assert git(treadle.repo, "status", "--porcelain", "--branch") == before
    assert result.events[0]["event"] == "loop_started" and result.err == ""
    assert all(event["loop_id"] == treadle.id and event["time"].endswith("Z") for event in result.events)
    assert treadle.status().items() >= {k: halt[k] for k in ("state", "reason", "iter", "commit")}.items()
    assert "COMPLETED" in treadle.temporal("workflow", "describe", "-w", treadle.id, "-o", "json").out


def test_setup_failed_shows_the_output_and_an_amended_prd_goes_on(treadle, monkeypatch):
    async def overlooked():
        return [run.loop_id for run in await (await Control.open()).overlooked([f"of={treadle.id}"], [])]

    monkeypatch.setenv("TEMPORAL_ADDRESS", treadle.address)
    treadle.project(setup="echo no such package; exit 3")
    halt = treadle.run("--label", f"of={treadle.id}").halted("setup_failed", 1)
    assert "no such package" in halt["detail"] and halt["iter"] == 0
    described = treadle.temporal("workflow", "describe", "-w", treadle.id, "-o", "json").out
    assert "WORKFLOW_EXECUTION_STATUS_FAILED" in described and "setup_failed" in described
    wait_for(lambda: asyncio.run(overlooked()) == [treadle.id])

    treadle.prd("mended.md", setup="true")
    result = treadle.resume("--prd", "mended.md")
    result.halted("accepted", 0)
    assert "setup" in result.of("loop_resumed")[0]["changes"][0]
    wait_for(lambda: asyncio.run(overlooked()) == [])


def test_delivery_failed_on_a_checked_out_branch_loses_nothing(treadle):
    treadle.project()
    treadle.run("--max-iterations=1").halted("iteration_cap", 3)
    git(treadle.repo, "switch", "-q", treadle.branch)
    assert "checked out" in treadle.resume("--max-iterations=2").halted("delivery_failed", 1)["detail"]

    git(treadle.repo, "switch", "-q", "main")
    assert treadle.resume().halted("accepted", 0)["iter"] == 2
    assert treadle.delivered("count.txt") == "1\n2"


def test_internal_error_says_what_broke(treadle):
    treadle.project(agent='rm -rf "$TREADLE_STORE"; echo 1 > count.txt', sandbox=_unboxed("TREADLE_STORE"))
    result = treadle.run(env={"TREADLE_STORE": str(treadle.folder / "store.git/objects")})
    assert "git" in result.halted("internal_error", 1)["detail"]
    assert "Traceback" not in result.err


def test_iteration_cap_of_three_means_three(treadle):
    result = treadle.project(checks=NEVER).run("--max-iterations=3")
    assert result.halted("iteration_cap", 3)["iter"] == 3
    assert treadle.delivered("count.txt") == "1\n2\n3"
    assert [warning["cap"] for warning in result.of("budget_warning")] == ["max_iterations"]


def test_token_cap(treadle):
    treadle.project(agent=BUILT_IN, checks=NEVER, budget={"max_tokens_total": 60_000})
    with FakeMessages(lambda request: greedy(bash("true"))) as fake:
        halt = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url}).halted("token_cap", 3)
    assert 50_000 < halt["tokens_used"] == fake.billed_tokens <= 60_000


def test_cost_cap(treadle, monkeypatch):
    treadle.project(agent=BUILT_IN, checks=NEVER, budget={"max_cost_usd": "$0.50"})
    with FakeMessages(lambda request: greedy(bash("true"))) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})
    assert 0.45 < result.halted("cost_cap", 3)["cost_usd"] == float(fake.billed_cost) <= 0.5
    assert [warning["cap"] for warning in result.of("budget_warning")] == ["max_cost_usd"]

    before = treadle.events()
    again, detached = treadle.resume(), treadle.resume("--detach")
    assert again.halted("cost_cap", 3) == result.halt and "--max-cost-usd above $0.50" in again.err
    # To a program, a resume at a spent cap is no error. Only a terminal is warned.
    assert (detached.code, detached.events, detached.err) == (0, [{"loop_id": treadle.id}], "")
    for name in ("TEMPORAL_ADDRESS", "TREADLE_HOME"):
        monkeypatch.setenv(name, treadle.env[name])
    screen, terminal = os.openpty()
    with os.fdopen(screen) as shown, os.fdopen(terminal, "w") as stderr, redirect_stderr(stderr):
        asyncio.run(Run(treadle.id).resume())
        print(file=stderr, flush=True)
        assert "still at its cap. Give --max-cost-usd above $0.50" in shown.readline()
    assert treadle.events() == before
    assert treadle.resume("--detach", "--max-cost-usd", "0.50", "--max-tokens-total", "9M").code == 0
    status = asyncio.run(Run(treadle.id).wait())
    assert (status.reason, status.iter, status.max_tokens_total) == ("cost_cap", result.halt["iter"], 9e6)
    noted = treadle.resume("--note", "Be brief.", "--max-iterations", 99)
    assert noted.halted("cost_cap", 3)["iter"] == result.halt["iter"] and noted.of("loop_resumed")


def test_time_cap_stops_a_running_step(treadle):
    treadle.project(agent="sleep 600", budget={"max_wall_clock_hours": 0.001})
    result = treadle.run()
    assert result.halted("time_cap", 3)["elapsed_s"] >= 3.6
    assert result.of("budget_warning")[0]["cap"] == "max_wall_clock_hours"
    assert not treadle.sleepers()


def test_no_progress_however_loudly_the_agent_says_done(treadle):
    handoff = """echo '{"status": "done"}' > $TREADLE_HANDOFF_FILE"""
    boast = f"cat; echo done; echo '<promise>COMPLETE</promise>'; {handoff}"
    halt = treadle.project(agent=boast).run().halted("no_progress", 4)
    assert halt["iter"] == 3 and not halt["acceptance_passed"]
    assert treadle.subjects() == []


def test_drift_takes_a_resume_which_rebases_it(treadle):
    progress = {"run": "echo $((10 + 5 * $(wc -l < count.txt)))", "direction": "down"}
    halt = treadle.project(progress=progress, checks=[count_reaches(3)]).run().halted("drift", 5)
    assert halt["iter"] == 2 and halt["best_commit"] == git(treadle.repo, "rev-parse", "main")
    assert treadle.resume().halted("accepted", 0)["iter"] == 3


def test_killed_commits_the_work_so_far_as_unchecked(treadle):
    run = treadle.project(agent=f"{COUNTING_AGENT}; sleep 600").start_run()
    wait_for(treadle.sleepers)
    assert "has halted (killed)" in treadle("kill", treadle.id, "--reason", "wrong branch").out

    halt = run.finish().halted("killed", 6)
    assert (halt["iter"], halt["detail"]) == (1, "wrong branch")
    assert treadle.delivered("count.txt") == "1"
    assert treadle.subjects()[0].startswith("[unchecked]")


def test_error_rate_after_five_errors(treadle):
    halt = treadle.project(agent="echo out of cheese; exit 1").run().halted("error_rate", 7)
    assert halt["iter"] == 5 and "5 of the last 5" in halt["detail"]


def test_provider_error_after_three_iterations_of_retries(treadle):
    treadle.project(agent=BUILT_IN | {"retries": 2})
    with FakeMessages(lambda request: http_error(529, "overloaded_error", retry_after=0.01)) as fake:
        halt = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url}).halted("provider_error", 7)
    assert (halt["iter"], len(fake.requests), halt["cost_usd"]) == (3, 9, 0)


def test_provider_error_at_once_for_a_bad_key(treadle):
    with FakeMessages(steps(say("unreachable")), key="another") as fake:
        result = treadle.project(agent=BUILT_IN).run(env={"ANTHROPIC_BASE_URL": fake.url})
    halt = result.halted("provider_error", 7)
    assert halt["iter"] == 1 and "invalid x-api-key" in halt["detail"]


def test_blocked_gives_the_agents_reason(treadle):
    give_up = """echo '{"status": "blocked", "summary": "No database password."}' > $TREADLE_HANDOFF_FILE"""
    result = treadle.project(agent=give_up, checks=["./uncommitted.sh"]).run()
    assert "nothing protects it" in result.of("notice")[0]["text"]
    halt = result.halted("blocked", 8)
    assert (halt["iter"], halt["detail"]) == (1, "No database password.")


def test_already_passing_suggests_a_failing_check_and_leaves_no_branch(treadle):
    halt = treadle.project(checks=["true"]).run().halted("already_passing", 9)
    assert halt["iter"] == 0 and "check that fails" in halt["detail"] and not halt["acceptance_passed"]
    assert git(treadle.repo, "branch", "--list", "treadle/*") == ""


def test_mistakes_exit_2_and_start_no_run(treadle):
    treadle.project(agent=BUILT_IN)
    mistakes = {
        "ANTHROPIC_API_KEY": treadle.run(env={"ANTHROPIC_API_KEY": ""}),
        "missing.md": treadle("run", "missing.md"),
        "max_cost_usd": treadle.run("--max-cost-usd", "lots"),
        "--base": treadle.run("--base", "nowhere"),
        "credential helper": treadle.run("--repo", "https://me:hush@git.invalid/app.git"),
        "cannot be a run id": treadle("run", "prd.md", "--id", "../up"),
        "no run": treadle("resume", "nothing"),
    }
    for cause, result in mistakes.items():
        assert (result.code, result.out) == (2, "") and cause in result.err and "Traceback" not in result.err
    assert not treadle.folder.exists()


def _unboxed(*variables):
    return {"mode": "off", "env": list(variables)}
