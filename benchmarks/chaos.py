"""Kill -9 at seeded random moments, judged by the provider's requests and bill and by what git was given.

The seed fixes the victims and the delays; what a delay lands on still depends on the machine. Restarts
fork from a process that has done its imports, so `recovery` is the one that times them.
"""

import random
import re
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import psutil

from benchmarks.bench import AMPLE, BUILT_IN, accepted
from benchmarks.rows import Row
from tests.e2e.harness import count_reaches
from tests.e2e.test_crashes import RESTARTER
from tests.fakes.messages import FakeMessages, bash, delay, say, think
from tests.support import git, wait_for

SEED = 1
STEPS = 3
VICTIMS = ("worker", "worker", "server", "both")
# A request that was already on the wire reaches the provider a little after its sender's death.
_IN_TRANSIT_SECONDS = 0.5


class Trial:
    """One run, restarted whenever it is killed, and all that its provider saw."""

    def __init__(self, machine, run_id, kill_at=None):
        self._machine, self._id, self._kill_at = machine, run_id, kill_at
        self.calls = []
        """(time, (iteration, step))"""
        self.kills = []
        """(time, victim)"""
        self.retyped = 0

    def run(self, chance, most_kills):
        try:
            with FakeMessages(self._script) as fake:
                self._env = {"ANTHROPIC_BASE_URL": fake.url}
                self._start("run", "prd.md", "--id", self._id, "--json")
                self._disturb(chance, most_kills)
                self.reported, self.billed = accepted(self._command)["cost_usd"], float(fake.billed_cost)
        finally:
            timeline = sorted(f"{at:.3f} {what}\n" for at, what in self.calls + self.kills)
            (self._machine.path / f"{self._id}.timeline").write_text("".join(timeline))
        self.trees = git(self._machine.repo, "log", "--format=%T", f"main..treadle/{self._id}").split()
        return self

    def _disturb(self, chance, most_kills):
        self._await_call()
        while len(self.kills) < most_kills and not self._is_over():
            # One kill in four does not wait for the run to get going again, and so hits its recovery.
            if chance.random() < 0.75:
                self._await_call()
            time.sleep(chance.uniform(0, 0.4))
            self._kill(chance.choice(VICTIMS))
        while not self._is_over():
            self._await_call()

    def _script(self, request):
        place = int(re.search(r"This is iteration (\d+)", request.prompt)[1]), request.step
        self.calls.append((time.time(), place))
        if place == self._kill_at and not self.kills:
            self._kill("both")
        if request.step == STEPS:
            return say("Done.")
        # Not safe to repeat or to cut short: either shows in the delivered tree.
        line = "{}.{}".format(*place)
        return delay(
            0.03, think("Add.") + bash(f"echo {line} >> count.txt; sleep 0.03; echo {line} >> also.txt")
        )

    def _start(self, *first):
        again = ("resume", self._id, "--json")
        self._command = self._machine.start(*(first or again), "--", *again, program=RESTARTER, env=self._env)

    def _is_over(self):
        """A command may give up when the server dies under it. Then it is typed again, as its user would."""
        server_deaths = sum(victim != "worker" for _, victim in self.kills)
        if self._command.process.poll() == 2 and self.retyped < server_deaths:
            self.retyped += 1
            self._start()
        return self._command.process.poll() is not None

    def _await_call(self):
        seen = len(self.calls)
        wait_for(lambda: len(self.calls) > seen or self._is_over(), timeout=120)

    def _kill(self, victim):
        """Only a kill that finds its victims alive is counted."""
        workers = self._workers()
        servers = [] if victim == "worker" else self._machine.processes("start-dev")
        if not workers or (victim != "worker" and not servers):
            return
        for process in servers if victim == "server" else workers + servers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.kills.append((time.time(), victim))

    def _workers(self):
        with suppress(psutil.NoSuchProcess):
            forks = psutil.Process(self._command.process.pid).children()
            return [fork for fork in forks if fork.status() != psutil.STATUS_ZOMBIE]
        return []

    def repeats_without_cause(self):
        """A call may be made again only straight after itself, and once for each death of the worker."""
        deaths = [at for at, victim in self.kills if victim != "server"]
        wrong = []
        for (before, last), (now, place) in pairwise(self.calls):
            cause = next((at for at in deaths if before - _IN_TRANSIT_SECONDS < at < now), None)
            if place == last and cause:
                deaths.remove(cause)
            elif place <= last:
                wrong.append((self._id, place))
        return wrong


def measure(bench):
    wanted, iterations = bench.size((200, 10), quick=(5, 6))
    machine = bench.machine().project(
        agent=BUILT_IN, checks=[count_reaches(iterations * STEPS)], budget=AMPLE
    )
    chance = random.Random(SEED)
    calm = Trial(machine, "calm").run(chance, 0)
    fifth = Trial(machine, "fifth", kill_at=(5, 1)).run(chance, 0)
    assert len(fifth.kills) == 1
    trials = [fifth]
    while (left := wanted - sum(len(trial.kills) for trial in trials)) > 0:
        trials.append(Trial(machine, f"chaos-{len(trials)}").run(chance, left))

    victims = Counter(victim for trial in trials for _, victim in trial.kills)
    rows = [
        Row(
            f"chaos: {wanted} kill -9 over {len(trials)} runs of {iterations} iterations, seed {SEED}",
            f"{victims['worker']} of the worker, {victims['server']} of the server, "
            f"{victims['both']} of both; "
            f"`resume` gave up and was typed again {sum(trial.retyped for trial in trials)} times",
        ),
        *verdicts(calm, fifth, trials),
    ]
    yield from rows
    assert all(row.met is not False for row in rows), [trial.repeats_without_cause() for trial in trials]


def verdicts(calm, fifth, trials):
    def every_run(what, holds):
        count = sum(map(holds, trials))
        return Row(f"chaos: {what}", f"{count} of {len(trials)} runs", "every run", count == len(trials))

    yield every_run("the commits and trees of an undisturbed run", lambda trial: trial.trees == calm.trees)
    yield every_run("reported cost is no less than the bill", lambda trial: trial.reported >= trial.billed)
    extra = sum(len(trial.calls) - len(calm.calls) for trial in trials)
    wrong = sum(len(trial.repeats_without_cause()) for trial in trials)
    yield Row(
        "chaos: model calls made again",
        f"{extra}, of which {wrong} were not in flight at a worker's death",
        "only the one in flight",
        not wrong,
    )
    again = len(fifth.calls) - len(calm.calls)
    yield Row(
        "chaos: kill -9 of both during a call in iteration 5",
        f"{again} call made again; billed ${fifth.billed:.4f} against ${calm.billed:.4f}",
        "goes on from that step",
        again == 1 and fifth.trees == calm.trees,
    )
