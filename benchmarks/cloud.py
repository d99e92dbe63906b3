"""A server that is not ours: the actions that Temporal Cloud would bill, and what sparing them costs.

The server is a stock one, and counts the requests itself, in its `action` metric. Each case has a namespace.
"""

import re
import socket
import time
from collections import Counter
from statistics import median
from urllib.request import urlopen

from benchmarks.bench import AMPLE, BUILT_IN, time_of
from benchmarks.kill import STUBBORN, seconds_to_die, temporal
from benchmarks.rows import Row, duration
from tests.e2e.harness import COUNTING_AGENT, count_reaches
from tests.fakes.messages import FakeMessages, bash, steps
from tests.support import git, wait_for

NAMESPACES = ("paused", "queued", "outside", "builtin", "quick", "kills", "takeover")
QUEUED = 5
ENDLESS = {"checks": [count_reaches(10_000)], "budget": AMPLE}


class Server:
    def __init__(self, bench):
        self._bench = bench
        port, self._metrics = _free_port(), _free_port()
        self.address = f"127.0.0.1:{port}"
        self.owner = bench.machine()
        options = [f"--port={port}", f"--metrics-port={self._metrics}", "--db-filename=stock.db"]
        options += ["--headless", *(f"--namespace={name}" for name in NAMESPACES)]
        quiet = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self.owner.start("server", "start-dev", *options, program=["temporal"], env=quiet)
        mark = ["operator", "namespace", "update", "-n", "quick", "--data", "treadle-pace=quick"]
        self.owner.env["TEMPORAL_ADDRESS"] = self.address
        wait_for(lambda: self.owner.temporal(*mark).code == 0)

    def machine(self, namespace, **env):
        return self._bench.machine(TEMPORAL_ADDRESS=self.address, TEMPORAL_NAMESPACE=namespace, **env)

    def actions(self):
        """So far, by namespace and kind."""
        counts = {name: Counter() for name in NAMESPACES}
        with urlopen(f"http://127.0.0.1:{self._metrics}/metrics") as page:
            for labels, count in re.findall(r"^action\{(.*)\} (\S+)$", page.read().decode(), re.MULTILINE):
                tags = dict(re.findall(r'(\w+)="([^"]*)"', labels))
                counts.get(tags["namespace"], Counter())[tags["action_type"]] += float(count)
        assert any(counts.values()), "the server counts no actions"
        return counts


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _paused(machine):
    machine.project(agent=f"{COUNTING_AGENT}; sleep 1", **ENDLESS).start_worker("--max-runs", "1")
    machine("submit", "prd.md", "--id", machine.id)
    machine("pause", machine.id)
    wait_for(lambda: machine.status()["state"] == "paused")
    return machine


def billed(bench, server):
    with FakeMessages(steps(*[bash(f"echo {n} >> count.txt; sleep 3") for n in range(20)])) as fake:
        _paused(server.machine("paused"))
        _paused(server.machine("quick"))
        full = _paused(server.machine("queued"))
        for number in range(QUEUED):
            assert full("submit", "prd.md", "--id", f"queued-{number}").code == 0
        outside = server.machine("outside").project(agent=f"{COUNTING_AGENT}; sleep 60", **ENDLESS)
        builtin = server.machine("builtin", ANTHROPIC_BASE_URL=fake.url).project(agent=BUILT_IN, **ENDLESS)
        for machine in (outside, builtin):
            machine.start_run()
            wait_for(machine.sleepers)

        seconds, before = bench.size(270, quick=10), server.actions()
        time.sleep(seconds)
        spent = {name: counts - before[name] for name, counts in server.actions().items()}
        for machine in (outside, builtin):
            assert machine.status()["state"] == "running"
            machine("kill", machine.id)

    def row(what, count, limit=None):
        rate = count * 3600 / seconds
        target = (f"under {limit:,}", rate < limit) if limit else ()
        return Row(f"actions an hour: {what}", f"{rate:,.0f}", *target)

    yield row("a paused run", spent["paused"].total(), 100)
    # Only the run that fills the worker has a heartbeat.
    others = sum(count for kind, count in spent["queued"].items() if "Heartbeat" not in kind)
    yield row(f"each of {QUEUED} queued runs", others / QUEUED, 100)
    yield row("an outside agent, an iteration a minute", spent["outside"].total(), 1_000)
    yield row("the built-in agent, a step every 3 s, 20 to an iteration", spent["builtin"].total(), 1_000)
    yield row("a paused run at the quick pace", spent["quick"].total())


def kills(bench, server):
    machine = server.machine("kills").project(agent=STUBBORN)
    for way, arguments in {"signal": ("--name", "kill"), "terminate": ()}.items():
        taken = []
        for number in range(bench.size(5, quick=1)):
            machine.id = f"{way}-{number}"
            run = machine.start_run()
            wait_for(lambda: len(machine.sleepers()) == 2)
            time.sleep(3)  # into the long gap between two heartbeats
            taken.append(
                seconds_to_die(machine.sleepers(), temporal, machine, server.address, way, *arguments)
            )
            run.finish().halted("killed", 6)
        limit = 1 if way == "signal" else 10
        measured = f"{duration(median(taken))}; the slowest of {len(taken)}, {duration(max(taken))}"
        what = f"`temporal workflow {way}` to the last process dead"
        yield Row(what, measured, f"always under {limit} s", max(taken) < limit)


def takeover(server):
    first, second = server.machine("takeover"), server.machine("takeover")
    first.project(agent="sleep 600", budget=AMPLE)
    git(first.path, "clone", "-q", "--bare", str(first.repo), "origin.git")
    second.id, worker = first.id, first.start_worker()
    first("submit", "prd.md", "--id", first.id, "--repo", (first.path / "origin.git").as_uri())
    wait_for(first.sleepers)
    worker.crash()
    wait_for(lambda: not first.sleepers())
    start, worker = time.time(), first.start_worker()
    wait_for(first.sleepers)
    yield Row("a killed worker's restart to its agent at work", duration(time.time() - start))

    second.start_worker()
    worker.crash()
    start = time.time()
    [resumed] = wait_for(lambda: second.events("loop_resumed"), timeout=180)
    yield Row("a worker's death to another host's takeover", duration(time_of(resumed) - start))


def measure(bench):
    server = Server(bench)
    yield from kills(bench, server)
    yield from takeover(server)
    yield from billed(bench, server)
