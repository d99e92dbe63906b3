"""Fifty runs at once on one standing worker, against one alone, and kills in the thick of it."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median

import psutil

import treadle
from benchmarks.bench import BUILT_IN, time_of
from benchmarks.kill import STUBBORN, seconds_to_die, ways
from benchmarks.rows import Row, duration, growth, megabytes, within
from tests.e2e.harness import count_reaches
from tests.fakes.messages import FakeMessages, bash, delay, say
from tests.support import wait_for

ITERATIONS = 2
KILLS = ("`temporal workflow signal`", "`treadle kill`")


def submit(machine, prd, ids):
    """When each was submitted."""

    async def one(run_id):
        await treadle.submit(machine.repo / prd, repo=machine.repo, id=run_id)
        return time.time()

    async def every():
        return await asyncio.gather(*map(one, ids))

    return dict(zip(ids, asyncio.run(every()), strict=True))


def finish(machine, submitted):
    """The seconds that each took, once all are accepted."""
    taken, deadline = [], time.monotonic() + 600
    for run_id, start in submitted.items():
        machine.id = run_id
        while not (halts := machine.events("loop_halt")):
            assert time.monotonic() < deadline, f"{machine.id} did not halt"
            time.sleep(0.2)
        assert halts[0]["reason"] == "accepted", halts[0]
        taken.append(time_of(halts[0]) - start)
    return taken


def start_victim(machine, run_id):
    """Its stubborn processes."""
    others = machine.sleepers()
    submit(machine, "victim.md", [run_id])
    wait_for(lambda: len(machine.sleepers()) == len(others) + 2)
    return [process for process in machine.sleepers() if process not in others]


def peak_memory(worker):
    peak, process = 0, psutil.Process(worker.process.pid)
    with suppress(psutil.NoSuchProcess):
        while worker.process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
    return peak


def measure(bench):
    count, calls, call_seconds = bench.size((50, 6, 5), quick=(4, 3, 0.5))

    def script(request):
        reply = bash("echo a >> count.txt") if request.step < calls - 1 else say("Done.")
        return reply if "Warm up" in request.prompt else delay(call_seconds, reply)

    with FakeMessages(script) as fake, ThreadPoolExecutor() as pool:
        machine = bench.machine(ANTHROPIC_BASE_URL=fake.url)
        machine.project(agent=BUILT_IN, checks=[count_reaches(ITERATIONS * (calls - 1))])
        machine.prd("warm.md", agent=BUILT_IN, checks=[count_reaches(1)], body="Warm up.")
        machine.prd("victim.md", agent=STUBBORN)
        worker = machine.start_worker("--max-runs", count + len(KILLS))
        kills, killed = ways(machine, machine.json("server", "status")["address"]), {}
        peak = pool.submit(peak_memory, worker)
        try:
            finish(machine, submit(machine, "warm.md", ["warm"]))
            [alone] = finish(machine, submit(machine, "prd.md", ["alone"]))
            victims = [start_victim(machine, f"victim-{number}") for number in range(len(KILLS))]
            fake.requests.clear()
            submitted = submit(machine, "prd.md", [f"run-{number}" for number in range(count)])
            # By then the first runs are landing an iteration, which is the busiest time.
            wait_for(lambda: len(fake.requests) >= count * calls, timeout=600)
            for number, way in enumerate(KILLS):
                machine.id = f"victim-{number}"
                killed[way] = seconds_to_die(victims[number], kills[way], None)
            together = finish(machine, submitted)
        finally:
            worker.crash()

    what = f"{count} runs at once"
    shape = f"{ITERATIONS * calls} model calls of {call_seconds} s"
    yield Row(
        f"{what}, each {shape}",
        f"all accepted; the slowest in {duration(max(together))}",
        "all accepted",
        True,
    )
    yield growth(f"{what}: a run's time, against one alone", alone, median(together), 1.25)
    yield Row(
        f"{what}: the worker's peak memory", megabytes(peak.result()), "under 500 MB", peak.result() < 500e6
    )
    for way, seconds in killed.items():
        yield within(f"{what}: {way} to the last process dead", seconds, 1)
