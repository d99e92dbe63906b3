"""Runs on several machines race for one pool, with a greedy model and `kill -9`s at seeded random moments."""

import json
import random
import time
from collections import Counter
from decimal import Decimal

import psutil

from benchmarks.bench import AMPLE, BUILT_IN
from benchmarks.rows import Row
from tests.fakes.messages import FakeMessages, delay, greedy
from tests.support import git, wait_for

SEED = 1


def measure(bench):
    count, hosts, limit, kills = bench.size((20, 3, 60, 12), quick=(4, 2, 5, 2))
    chance, pace, faults = random.Random(SEED), random.Random(SEED), Counter()

    def answer(request):
        """Slowly until the last kill, or the other workers spend the pool while one restarts."""
        return delay(pace.uniform(4, 12) if faults.total() < kills else 1, greedy())

    with FakeMessages(answer) as fake:
        office = bench.machine()
        budget = AMPLE | {"pool": "shared"}
        office.project(agent=BUILT_IN, checks=["false"], budget=budget, stagnation=1_000)
        office("pool", "set", "shared", "--per-day", limit)
        env = {"TEMPORAL_ADDRESS": office.address, "ANTHROPIC_BASE_URL": fake.url}
        machines = [bench.machine(**env) for _ in range(hosts)]
        share = ("--max-runs", -(-count // hosts))
        git(office.path, "clone", "-q", "--bare", str(office.repo), "origin.git")
        for number in range(count):
            submitted = office(
                "submit", "prd.md", "--id", f"run-{number}", "--repo", office.path / "origin.git"
            )
            assert submitted.code == 0, submitted.err
        workers = [machine.start_worker(*share) for machine in machines]

        # By the bill and not by the clock, so that every kill falls while there is money to race for.
        for mark in sorted(chance.uniform(0.02, 0.55) * limit for _ in range(kills)):
            calls = len(fake.requests)
            wait_for(lambda: len(fake.requests) > calls and fake.billed_cost >= mark, timeout=300)  # noqa: B023
            time.sleep(chance.uniform(0, 1.2))
            if chance.random() < 0.25:
                faults["of the server"] += 1
                psutil.Process(office.json("server", "status")["pid"]).kill()
                wait_for(lambda: office("server", "start").code == 0)
            else:
                faults["of a worker"] += 1
                workers[host := chance.randrange(hosts)].crash()
                workers[host] = machines[host].start_worker(*share)
        while any(run["state"] != "halted" for run in office.json("list")):
            time.sleep(3)

    runs, [pool], bill = office.json("list"), office.json("pool", "list"), fake.billed_cost
    told = sum(run["reason"] == "cost_cap" and bool((run["shortfall"] or {}).get("room_at")) for run in runs)
    logs = [path.read_text() for machine in machines for path in machine.home.glob("runs/*/events.jsonl")]
    alerts = sum(json.loads(line).get("cap") == "pool" for log in logs for line in log.splitlines())
    killed = ", ".join(f"{times} {whom}" for whom, times in faults.most_common())
    rows = [
        Row(
            f"{count} greedy runs on {hosts} workers share ${limit}, with `kill -9`s ({killed}): the bill",
            f"${bill:.2f} for {len(fake.requests)} calls",
            f"at most ${limit}",
            bill <= limit,
        ),
        Row(
            "the pool's own account",
            f"${pool['spent_usd']:.2f} spent, ${pool['lent_usd']:.2f} still lent",
            "no less than the bill",
            bill <= Decimal(str(pool["spent_usd"])) + Decimal(str(pool["lent_usd"])),
        ),
        Row("halted as `cost_cap`, saying when there is room", f"{told} of {count}", "all", told == count),
        Row("alerts at 80% of the pool", str(alerts), "1", alerts == 1),
    ]
    yield from rows
    assert all(row.met for row in rows), [(run["reason"], run["detail"]) for run in runs]
