"""Standing workers: two hosts with separate homes, one bare repository, one server."""

import json
import signal
import sys
from contextlib import closing

import pytest

import treadle as api
from tests.e2e.harness import COUNTING_AGENT, Treadle, count_reaches
from tests.e2e.scripted import task
from tests.fakes.messages import FakeMessages, bash, hang, say
from tests.support import ROOT, clean_environment, git, wait_for


@pytest.fixture
def machine(treadle_alone, tmp_path_factory, forks):
    """Makes further machines, which reach the first one's server and know its run's id."""
    treadle_alone("server", "start")
    address = treadle_alone.json("server", "status")["address"]
    made = []

    def make(**env):
        path = tmp_path_factory.mktemp("machine")
        made.append(Treadle(path, clean_environment(path) | {"TEMPORAL_ADDRESS": address, **env}, forks))
        made[-1].id = treadle_alone.id
        return made[-1]

    yield make
    for one in made:
        with closing(one):
            pass


def submit_to_bare(treadle, *args):
    git(treadle.path, "clone", "-q", "--bare", str(treadle.repo), "origin.git")
    origin = treadle.path / "origin.git"
    assert treadle("submit", "prd.md", "--id", treadle.id, "--repo", origin.as_uri(), *args).code == 0
    (treadle.repo / "prd.md").unlink()
    return origin


def test_temporals_own_command_line_starts_a_run_from_a_path_and_kills_it(treadle_alone):
    treadle = treadle_alone.project(agent=f"{COUNTING_AGENT}; sleep 600")
    worker = treadle.start(program=[sys.executable, str(ROOT / "worker.py")])
    wait_for(lambda: "Serving" in worker.out)
    start = ["--type", "AutonomousAgentLoop", "--task-queue", "treadle"]
    path = json.dumps(str(treadle.repo / "prd.md"))
    treadle.temporal("workflow", "start", *start, "--workflow-id", treadle.id, "--input", path)
    wait_for(treadle.sleepers)
    treadle.temporal("workflow", "signal", "--workflow-id", treadle.id, "--name", "kill")

    treadle("logs", treadle.id, "-f", "--json").halted("killed", 0)
    assert treadle.delivered("count.txt") == "1" and not treadle.sleepers()
    # Temporal's lists lag a moment behind.
    search = ["workflow", "list", "--query", "TreadleReason = 'killed'"]
    wait_for(lambda: treadle.id in treadle.temporal(*search).out)
    treadle.prd("quick.md")
    assert treadle.resume("--prd", "quick.md").halted("accepted", 0)["iter"] == 2
    lost = treadle.temporal("workflow", "execute", *start, "--workflow-id", "lost", "--input", '"/no/prd.md"')
    assert "setup_failed" in lost.out and "/no/prd.md" in treadle.json("status", "lost")["detail"]


@pytest.mark.long
def test_another_host_takes_over_from_a_frozen_one_which_then_delivers_nothing(treadle_alone, machine):
    def script(request):
        if request.step:
            return say(f"Added line {len(fake.requests)}.")
        reply = bash(f"echo {request.prompt.split('This is iteration ')[1].split()[0]} >> count.txt")
        return hang(reply) if "This is iteration 2 " in request.prompt else reply

    treadle = treadle_alone.project(agent={"kind": "anthropic"}, checks=[count_reaches(3)])
    with FakeMessages(script) as fake:
        first, second, laptop = (machine(ANTHROPIC_BASE_URL=fake.url) for _ in range(3))
        old = first.start_worker()
        origin = submit_to_bare(treadle, "--label", "team=a")
        wait_for(lambda: len(fake.requests) == 3)
        laptop("steer", treadle.id, "Keep counting.")
        wait_for(lambda: first.events("intervention"))
        old.process.send_signal(signal.SIGSTOP)
        second.start_worker()
        halt = laptop("logs", treadle.id, "-f", "--json").halted("accepted", 0)

        fake.release()
        old.process.send_signal(signal.SIGCONT)
        old.process.terminate()
        assert old.finish().code == 0

    assert git(origin, "show", f"{treadle.branch}:count.txt") == "1\n3\n4"
    assert git(origin, "rev-parse", treadle.branch) == halt["commit"]
    assert halt["cost_usd"] >= fake.billed_cost and halt["cost_status"] == "estimated"
    assert "Added line 2." in next(r.prompt for r in fake.requests if "This is iteration 3 " in r.prompt)
    for reader in (laptop, second):
        assert [e["iter"] for e in reader("logs", treadle.id, "--json").of("iter_completed")] == [1, 3, 4]
    assert [run["reason"] for run in laptop.json("list", "--label", "team=a")] == ["accepted"]
    assert laptop.json("list", "--label", "team=b") == []
    assert "Keep counting." in next(r.prompt for r in fake.requests if "This is iteration 3 " in r.prompt)


def test_a_draining_worker_hands_over_for_free_and_a_halted_run_resumes_elsewhere(treadle_alone, machine):
    gate = treadle_alone.path / "gate"
    gate.mkdir()
    agent = f"{COUNTING_AGENT}; until test -e '{gate}/open'; do sleep 0.05; done"
    treadle = treadle_alone.project(
        agent=agent, checks=[count_reaches(3)], sandbox={"read": [str(gate)]}, budget={"max_iterations": 2}
    )
    first, second, laptop = machine(), machine(), machine()
    leaving = first.start_worker("--max-runs", "1")
    treadle.prd("queued.md")
    origin = submit_to_bare(treadle)
    wait_for(lambda: first.events("iter_started"))
    treadle("submit", "queued.md", "--id", "queued")
    assert laptop.json("status", "queued")["state"] == "waiting"

    leaving.process.terminate()
    wait_for(lambda: "Draining 1 run" in leaving.out)
    (gate / "open").touch()
    assert leaving.finish().code == 0 and len(first.events("iter_completed")) == 1
    assert not (first.home / "runs/queued").exists()

    replacement = second.start_worker()
    halt = laptop("logs", treadle.id, "-f", "--json").halted("iteration_cap", 0)
    assert (halt["iter"], halt["cost_usd"], halt["cost_status"]) == (2, 0, "exact")
    laptop("logs", "queued", "-f", "--json").halted("accepted", 0)
    replacement.process.terminate()
    replacement.finish()

    # The first host's own checkpoint is now out of date, and must not refill the budget.
    first.start_worker()
    assert laptop.resume("--max-iterations", "5").halted("accepted", 0)["iter"] == 3
    assert git(origin, "show", f"{treadle.branch}:count.txt") == "1\n2\n3"


def test_a_kill_after_a_drain_does_not_wait_for_a_worker_and_holds(treadle_alone, machine):
    agent = f'{COUNTING_AGENT}; until test -e "$TMPDIR/open"; do sleep 0.05; done'
    treadle, host = treadle_alone.project(agent=agent), machine()
    worker = host.start_worker()
    submit_to_bare(treadle)
    wait_for(host.sleepers)
    worker.process.terminate()
    wait_for(lambda: "Draining 1 run" in worker.out)
    (host.folder / "copies/lane-0/tmp/open").touch()
    worker.finish()

    # Its patience with a worker that is there is longer than this.
    said = treadle.start("kill", treadle.id).finish(timeout=45).out
    assert "the kill holds" in said and f"Its work is on {treadle.branch}." in said
    host.start_worker()
    assert treadle("logs", treadle.id, "-f", "--json").halted("killed", 0)["iter"] == 1


def test_the_runs_of_a_dead_standing_worker_are_resumed_and_killed_one_by_one(treadle_alone):
    treadle = treadle_alone.project(agent=f"{COUNTING_AGENT}; sleep 600")
    worker = treadle.start_worker()
    for name in ("a", "b", "c"):
        treadle("submit", "prd.md", "--id", name)
    wait_for(lambda: len(treadle.sleepers()) == 3)
    worker.crash()
    wait_for(lambda: not treadle.sleepers())

    resumed = treadle.start("resume", "a", "--json")
    wait_for(treadle.sleepers)
    states = {run["loop_id"]: run["state"] for run in treadle.json("list")}
    assert states == {"a": "running", "b": "orphaned", "c": "orphaned"} and len(treadle.sleepers()) == 1
    assert treadle("kill", "--all").out.count("has halted (killed)") == 3
    resumed.finish().halted("killed", 6)
    assert [git(treadle.repo, "show", f"treadle/{name}:count.txt") for name in "abc"] == ["1"] * 3


async def test_the_python_api_submits_follows_steers_and_kills_within_one_namespace(
    treadle_alone, monkeypatch
):
    treadle = treadle_alone.project(agent="sleep 600")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "billing")
    treadle.start_worker(env={"TEMPORAL_NAMESPACE": "billing"})
    assert api.load_prd(treadle.repo / "prd.md").prd.goal == "Count up."
    run = await api.submit(treadle.repo / "prd.md", repo=treadle.repo, id=treadle.id)
    with pytest.raises(api.TreadleError, match="in use"):
        await api.submit(treadle.repo / "prd.md", repo=treadle.repo, id=treadle.id)

    async for event in run.events():
        if event.event == "iter_started":
            assert (await run.status()).state == "running"
            await run.steer("Hurry.")
        elif event.event == "intervention" and event.action == "steer":
            await run.kill("Enough.")
    assert (event.reason, (await api.Run(run.id).wait()).detail) == ("killed", "Enough.")
    other = treadle(
        "list",
        "--json",
        env={
            "TREADLE_HOME": str(treadle.path / "other"),
            "TEMPORAL_ADDRESS": treadle.json("server", "status")["address"],
        },
    )
    assert json.loads(other.out) == []


def test_another_host_goes_on_from_each_lanes_unmerged_work(treadle_alone, machine):
    agent = "test $TREADLE_ITERATION -gt 2 || { echo half > $TREADLE_TASK_ID; sleep 600; }"
    tasks = [task(name, f"grep half {name}") for name in "ab"]
    treadle = treadle_alone.project(agent=agent, checks=["true"], tasks=tasks, parallel=2)
    first, second = machine(), machine()
    old = first.start_worker()
    origin = submit_to_bare(treadle)
    wait_for(lambda: len(first.sleepers()) == 2)
    first("kill", treadle.id)
    old.crash()

    second.start_worker()
    assert second.resume().halted("accepted", 0)["iter"] == 4
    assert [git(origin, "show", f"{treadle.branch}:{name}") for name in "ab"] == ["half"] * 2
