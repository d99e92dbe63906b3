"""Signed POSTs with duplicates, to two dashboards that are killed; then a server that is off for a while."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from statistics import median

import httpx2
import psutil

from benchmarks.rows import Row
from tests.support import wait_for
from tests.triggers.schedules.signing import post
from tests.web.serving import Served

SEED = 1


def measure(bench):
    office = bench.machine()
    office.project(checks=["true"]).start_worker()
    rows = [*_deliveries(bench, office), _time_off(bench, office)]
    yield from rows
    assert all(row.met for row in rows)


def _deliveries(bench, office):
    """Each new body waits until the last run has ended, since two at once would rightly be one firing."""
    posts, distinct, kills = bench.size((100, 30, 5), quick=(8, 3, 1))
    chance = random.Random(SEED)
    office("schedule", "add", "hook", "prd.md", "--no-pool")
    secret, dashboards = office("schedule", "secret", "hook").out.strip(), [Served(office), Served(office)]

    def send(number, to):
        """Again until it is answered, as a sender does."""
        while True:
            try:
                return post(dashboards[to], "hook", secret, b"delivery %d" % number).raise_for_status()
            except httpx2.TransportError:
                time.sleep(0.2)

    rounds = [[number] for number in range(distinct)]
    for _ in range(posts - distinct):
        at = chance.randrange(distinct)
        rounds[at].append(chance.choice([at, chance.randint(0, at)]))
    crashes, waits = chance.sample(range(distinct), kills), []
    with ThreadPoolExecutor(8) as senders:
        for number, bodies in enumerate(rounds):
            sent = time.time()
            answers = [senders.submit(send, body, n % 2) for n, body in enumerate(bodies)]
            if number in crashes:
                time.sleep(chance.uniform(0, 0.1))
                dashboards[0].command.crash()
                dashboards[0] = Served(office)
            for answer in answers:
                answer.result()
            run_id = _at_rest(office, "hook", number + 1)["last_run"]
            waits.append((office.home / "runs" / run_id / "prd.json").stat().st_mtime - sent)
    runs = len(office.json("list", "--label", "schedule=hook", "--limit", posts))
    what = f"{posts} signed POSTs of {distinct} bodies, to 2 dashboards with {kills} `kill -9`s: runs"
    yield Row(what, str(runs), str(distinct), runs == distinct)
    yield Row(
        "from a POST to its run on a worker, median", f"{median(waits):.1f} s", "under 60 s", max(waits) < 60
    )


def _time_off(bench, office):
    missed = bench.size(40, quick=3)
    first = datetime.now(UTC) + timedelta(seconds=10)
    if first.second + missed > 60:
        first += timedelta(seconds=60 - first.second)
    cron = f"{first.second}-{first.second + missed - 1} {first:%M %H %d %m} * *"
    office("schedule", "add", "off", "prd.md", "--no-pool", "--cron", cron)
    # The worker and the dashboards would start the server again.
    for process in office.processes():
        process.kill()
    psutil.wait_procs(office.processes())
    time.sleep((first - datetime.now(UTC)).total_seconds() + missed)
    office.start_worker()
    _at_rest(office, "off", 1)
    time.sleep(5)
    runs = len(office.json("list", "--label", "schedule=off"))
    return Row(
        f"everything is off while a schedule falls due {missed} times: runs", str(runs), "1", runs == 1
    )


def _at_rest(office, name, firings):
    def line():
        found = next(one for one in office.json("schedule", "list") if one["name"] == name)
        return found["firings"] >= firings and not found["firing"] and found

    return wait_for(line)
