"""Records workflow histories from real runs: `python -m tests.workflows.record NAME [SCENARIO...]`.

They go into `histories/NAME-*.json.gz`, and replay in CI for ever. Record under a new name after a change
behind `workflow.patched`, and never delete an old one. One that exists is left as it is.
"""

import asyncio
import base64
import gzip
import json
import re
import socket
import sys
import tempfile
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

from temporalio.client import Client

from tests.agents.outside import test_acp
from tests.e2e.harness import COUNTING_AGENT, Treadle, count_reaches
from tests.e2e.test_continuing import continue_as_new
from tests.fakes.messages import FakeMessages, bash, greedy, http_error, steps
from tests.support import clean_environment, git, wait_for
from treadle.protocol.status import IN_LINE_KEY

HISTORIES = Path(__file__).with_name("histories")
DONE = """echo '{"status": "done"}' > "$TREADLE_HANDOFF_FILE" """


def accepted(treadle):
    """The built-in agent, with a back-off and an approval."""
    script = steps(bash("touch risky"), bash("echo a >> count.txt"))
    treadle.project(agent={"kind": "anthropic"}, checks=[count_reaches(1)], policy={"confirm": ["touch *"]})
    busy = http_error(529, "overloaded_error", retry_after=0.1)
    with FakeMessages(lambda request: script(request) if len(fake.requests) > 1 else busy) as fake:
        run = treadle.start_run(env={"ANTHROPIC_BASE_URL": fake.url})
        wait_for(lambda: treadle.events("approval_requested") and treadle.status()["approvals"])
        treadle("approve", treadle.id)
        run.finish().halted("accepted", 0)


def killed(treadle):
    """And then resumed."""
    run = treadle.project(agent=f"{COUNTING_AGENT}; test $TREADLE_ITERATION != 1 || sleep 600").start_run()
    wait_for(treadle.sleepers)
    treadle.temporal("workflow", "cancel", "-w", treadle.id)
    run.finish().halted("killed", 6)
    treadle.resume().halted("accepted", 0)


def paused(treadle):
    """On a standing worker; steered, and resumed with a new cap."""
    treadle.project(agent=f"{COUNTING_AGENT}; sleep 3", checks=[count_reaches(3)]).start_worker()
    treadle("submit", "prd.md", "--id", treadle.id)
    treadle("pause", treadle.id)
    wait_for(lambda: treadle.status()["state"] == "paused")
    treadle("steer", treadle.id, "Count faster.")
    treadle.resume("--max-iterations", "1").halted("iteration_cap", 3)


def continued(treadle):
    """As new, with two lanes and a reviewer."""
    treadle.project(
        agent=f'touch "task-$TREADLE_TASK_ID"; {DONE}',
        checks=["true"],
        tasks=[f"Task {n}" for n in range(45)],
        parallel=2,
        review={"kind": "command", "command": DONE},
    )
    treadle.start_run().finish(600).halted("accepted", 0)


def host_lost(treadle):
    """A standing worker dies in iteration 2, and another host takes the run over."""
    treadle.project(agent=f"{COUNTING_AGENT}; test $TREADLE_ITERATION != 2 || sleep 600")
    with _another_host(treadle, "first") as first, _another_host(treadle, "second") as second:
        lost = first.start_worker()
        _submit_to_a_bare_repository(treadle)
        wait_for(first.sleepers)
        lost.crash()
        second.start_worker()
        treadle("logs", treadle.id, "-f", "--json").halted("accepted", 0)


def drained(treadle):
    """A standing worker lands its iteration and hands the run to another host."""
    gate = _gated_project(treadle, COUNTING_AGENT)
    with _another_host(treadle, "first") as first, _another_host(treadle, "second") as second:
        leaving = first.start_worker()
        _submit_to_a_bare_repository(treadle)
        wait_for(first.sleepers)
        leaving.process.terminate()
        wait_for(lambda: "Draining 1 run" in leaving.out)
        gate.touch()
        assert leaving.finish().code == 0
        second.start_worker()
        treadle("logs", treadle.id, "-f", "--json").halted("accepted", 0)


def usage_limit(treadle):
    """Slept out within one iteration."""
    limited = DONE.replace('"done"', '"usage_limit", "until": "2000-01-01T00:00:00Z"')
    agent = f"if test -f before; then touch after; else touch before; {limited}; fi"
    treadle.project(agent=agent, checks=["ls before after"]).run().halted("accepted", 0)


def reviewed(treadle):
    """The reviewer sends the work back, and then approves."""
    objection = DONE.replace('"done"', '"continue", "summary": "One more."')
    reviewer = f"if {count_reaches(2)}; then {DONE}; else {objection}; fi"
    treadle.project(checks=[count_reaches(1)], review={"command": reviewer}).run().halted("accepted", 0)


def time_cap(treadle):
    """It cuts an iteration short."""
    treadle.project(agent=f"{COUNTING_AGENT}; sleep 600", budget={"max_wall_clock_hours": 0.004})
    treadle.run().halted("time_cap", 3)


def amended(treadle):
    """A new PRD arrives while two lanes are at work, and waits for both to land."""
    keys = {"checks": ["true"], "parallel": 2}
    work = f'touch "task-$TREADLE_TASK_ID"; {DONE}'
    gate = _gated_project(treadle, work, tasks=["One", "Two"], **keys)
    run = treadle.start_run()
    wait_for(lambda: len(treadle.events("iter_started")) == 2)
    treadle.prd("more.md", agent=work, tasks=["One", "Two", "Three"], **keys)
    assert treadle.resume("--detach", "--prd", "more.md").code == 0
    gate.touch()
    assert run.finish().halted("accepted", 0)["iter"] == 3


def queued(treadle):
    """Two runs wait in line behind a third. One is killed there, and the other is called."""
    gate = _gated_project(treadle, COUNTING_AGENT, checks=[count_reaches(1)])
    treadle.start_worker("--max-runs", "1")
    for name in ("ahead", "dropped", treadle.id):
        treadle("submit", "prd.md", "--id", name)
    wait_for(lambda: _is_in_line(treadle))
    treadle("kill", "dropped")
    gate.touch()
    treadle("logs", treadle.id, "-f", "--json").halted("accepted", 0)


def lost_in_line(treadle):
    """Its host dies while the only other is full. The host comes back, dies again, and the other calls."""
    treadle.project(agent=f"{COUNTING_AGENT}; test $TREADLE_ITERATION != 1 || sleep 600")
    with _another_host(treadle, "first") as first, _another_host(treadle, "second") as second:
        second.start_worker("--max-runs", "1")
        treadle("submit", "prd.md", "--id", "ahead")
        wait_for(second.sleepers)
        lost = first.start_worker("--max-runs", "1")
        _submit_to_a_bare_repository(treadle)
        wait_for(first.sleepers)
        lost.crash()
        wait_for(lambda: _is_in_line(treadle))
        lost = first.start_worker("--max-runs", "1")
        wait_for(lambda: first.sleepers() and not _is_in_line(treadle), timeout=8)
        lost.crash()
        wait_for(lambda: _is_in_line(treadle))
        treadle("kill", "ahead")
        treadle("logs", treadle.id, "-f", "--json").halted("accepted", 0)


def sparing(treadle):
    """As `accepted`, on a server that may bill: the steps between the waits are taken in series."""
    treadle.env["TEMPORAL_ADDRESS"] = treadle.json("server", "start")["address"]
    treadle.temporal("operator", "namespace", "update", "-n", "default", "--data", "treadle-pace=sparing")
    accepted(treadle)


def pooled(treadle):
    """Two triggered runs wait for a pool. One is killed. A raise lets the other in, which spends it."""
    treadle.project(agent={"kind": "anthropic"}, checks=["false"], budget={"pool": "nightly"})
    treadle("pool", "set", "nightly", "--per-day", "0")
    with FakeMessages(
        lambda request: greedy() if request.step > 20 else bash(f"echo {request.step}")
    ) as fake:
        treadle.start_worker(env={"ANTHROPIC_BASE_URL": fake.url})
        for name in ("dropped", treadle.id):
            _trigger(treadle, name)
        wait_for(lambda: treadle.status()["shortfall"])
        treadle("kill", "dropped")
        treadle("pool", "set", "nightly", "--per-day", "0.5")
        assert treadle("logs", treadle.id, "-f", "--json").halted("cost_cap", 0)["shortfall"]


def pooled_again(treadle):
    """A triggered run is let in, and the room is gone by its first call. It waits for a raise."""
    gate = treadle.path / "gate" / "open"
    gate.parent.mkdir()
    keys = {"setup": f"until test -e '{gate}'; do sleep 0.2; done", "sandbox": {"read": [str(gate.parent)]}}
    treadle.project(agent={"kind": "anthropic"}, checks=["cat done"], budget={"pool": "nightly"}, **keys)
    treadle("pool", "set", "nightly", "--per-day", "5")
    with FakeMessages(steps(bash("touch done"))) as fake:
        treadle.start_worker(env={"ANTHROPIC_BASE_URL": fake.url})
        _trigger(treadle, treadle.id)
        wait_for(treadle.sleepers)
        treadle("pool", "set", "nightly", "--per-day", "0")
        gate.touch()
        wait_for(lambda: (status := treadle.status())["shortfall"] and status["state"] == "waiting")
        treadle("pool", "set", "nightly", "--per-day", "5")
        assert treadle("logs", treadle.id, "-f", "--json").halted("accepted", 0)["iter"] == 2


def scheduled(treadle):
    """Firings that find nothing to do, mend the base, and fail until they pause it; then one more."""
    treadle.project({"count.txt": "1\n"}, checks=[count_reaches(1)]).start_worker()
    treadle("schedule", "add", "nightly", "prd.md", "--no-pool")

    def fire():
        [before] = treadle.json("schedule", "list")
        treadle.temporal("schedule", "trigger", "-s", "schedule:nightly")
        wait_for(lambda: treadle.json("schedule", "list")[0]["firings"] > before["firings"])
        return wait_for(lambda: not (now := treadle.json("schedule", "list")[0])["firing"] and now)

    assert fire()["last_reason"] == "already_passing"
    (treadle.repo / "count.txt").write_text("")
    git(treadle.repo, "commit", "-qam", "Break it")
    assert fire()["last_reason"] == "accepted"
    git(treadle.repo, "branch", "-m", "renamed")
    assert [fire()["paused"] for _ in range(4)] == [False, False, True, True]


def asked(treadle):
    """An ACP agent asks for permission. A crash withdraws its first request, and the second is approved."""
    acts = {"ask": test_acp.shell("touch risky")}, {"run": "touch done"}
    policy = {"confirm": ["touch risky"]}
    treadle.project(test_acp.FILES, agent=test_acp.agent(*acts), checks=["cat done"], policy=policy)

    def waits_for(request):
        return [one["id"] for one in treadle.status()["approvals"]] == [request]

    run = treadle.start_run()
    wait_for(lambda: treadle.events("approval_requested") and waits_for("1.1"))
    run.crash()
    run = treadle.start("resume", treadle.id, "--json")
    wait_for(lambda: treadle.events("approval_requested")[1:] and waits_for("1.2"))
    treadle("approve", treadle.id)
    run.finish().halted("accepted", 0)


def tried(treadle):
    """Three tries in two seats, across a continue-as-new. One sleeps, and the reviewer sees two."""
    limited = DONE.replace('"done"', '"usage_limit", "until": "2000-01-01T00:00:00Z"')
    sleeps_once = (
        f"test $TREADLE_ATTEMPT != 1 || test -e count.txt~ || {{ touch count.txt~; {limited}; exit; }}"
    )
    objection = DONE.replace('"done"', '"continue", "summary": "One more."')
    gate = _gated_project(
        treadle,
        f"{sleeps_once}; rm -f count.txt~; seq $TREADLE_ATTEMPT > count.txt",
        checks=[count_reaches(1)],
        attempts=3,
        parallel=2,
        review={"command": f"if {count_reaches(2)}; then {DONE}; else {objection}; fi"},
    )
    run = treadle.start_run()
    wait_for(lambda: len(treadle.events("iter_started")) == 2)
    continue_as_new(treadle)
    gate.touch()
    run.finish().halted("accepted", 0)
    assert treadle.delivered("count.txt") == "1\n2"


SCENARIOS = [
    accepted,
    killed,
    paused,
    continued,
    host_lost,
    drained,
    usage_limit,
    reviewed,
    time_cap,
    amended,
    queued,
    lost_in_line,
    sparing,
    pooled,
    pooled_again,
    scheduled,
    asked,
    tried,
]


def _trigger(treadle, run_id):
    request = json.dumps({"prd": str(treadle.repo / "prd.md"), "triggered": True})
    start = ("--type", "AutonomousAgentLoop", "-t", "treadle", "-w", run_id, "-i", request)
    treadle.temporal("workflow", "start", *start)


def _is_in_line(treadle):
    found = json.loads(treadle.temporal("workflow", "describe", "-w", treadle.id, "-o", "json").out)
    return found["workflowExecutionInfo"]["memo"]["fields"].get(IN_LINE_KEY)


def _gated_project(treadle, work, **keys):
    """Its agent does `work` once the returned file exists."""
    gate = treadle.path / "gate" / "open"
    gate.parent.mkdir()
    agent = f"until test -e '{gate}'; do sleep 0.2; done; {work}"
    treadle.project(agent=agent, sandbox={"read": [str(gate.parent)]}, **keys)
    return gate


@contextmanager
def _another_host(treadle, name):
    treadle("server", "start")
    address, path = treadle.json("server", "status")["address"], treadle.path / name
    path.mkdir()
    with closing(Treadle(path, _environment(path) | {"TEMPORAL_ADDRESS": address})) as host:
        yield host


def _submit_to_a_bare_repository(treadle):
    git(treadle.path, "clone", "-q", "--bare", str(treadle.repo), "origin.git")
    origin = (treadle.path / "origin.git").as_uri()
    assert treadle("submit", "prd.md", "--id", treadle.id, "--repo", origin).code == 0


def _environment(home):
    return clean_environment(home) | {"USER": "user"}


async def save(address, path, scratch):
    client = await Client.connect(address)
    runs = sorted([run async for run in client.list_workflows()], key=lambda run: run.start_time)
    # Of the iterations, a few are enough.
    runs = [run for run in runs if not re.search(r"iteration-([3-9]|\d\d)", run.id)]
    histories = []
    for run in runs:
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        histories.append({"id": run.id, "history": _anonymous(history.to_json_dict(), scratch)})
    path.write_bytes(gzip.compress(json.dumps(histories).encode(), mtime=0))


def _anonymous(value, scratch):
    """Without the recording machine's name and paths."""

    def clean(text):
        text = re.sub(r'(?<="packed_prd":")[^"]+', repack, text)
        return text.replace(scratch, "/home/user").replace(f"@{socket.gethostname()}", "@host")

    def repack(packed):
        prd = clean(zlib.decompress(base64.b64decode(packed[0])).decode())
        return base64.b64encode(zlib.compress(prd.encode())).decode()

    if isinstance(value, list):
        return [_anonymous(item, scratch) for item in value]
    if not isinstance(value, dict):
        return clean(value) if isinstance(value, str) else value
    if "metadata" in value and "data" in value:
        return {
            **value,
            "data": base64.b64encode(clean(base64.b64decode(value["data"]).decode()).encode()).decode(),
        }
    return {key: _anonymous(item, scratch) for key, item in value.items() if key != "stackTrace"}


def main(version, *only):
    scenarios = {scenario.__name__.replace("_", "-"): scenario for scenario in SCENARIOS}
    for name in only or scenarios:
        path = HISTORIES / f"{version}-{name}.json.gz"
        if path.exists():
            continue
        with (
            tempfile.TemporaryDirectory() as scratch,
            closing(Treadle(Path(scratch), _environment(Path(scratch)))) as treadle,
        ):
            treadle.id = name
            scenarios[name](treadle)
            address = treadle.json("server", "status")["address"]
            asyncio.run(save(address, path, scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
