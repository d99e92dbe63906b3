"""From typing `treadle resume` after a kill -9 to the next step, with a real start of Python each time."""

import time
from statistics import median

from benchmarks.bench import AMPLE, BUILT_IN, shut_down
from benchmarks.rows import within
from tests.fakes.messages import FakeMessages, bash, hang
from tests.support import wait_for


def recoveries(bench, machine, name, steps_begun):
    """`steps_begun` gives the time at which each step began. The last one never ends."""
    run = machine.start_run()
    wait_for(steps_begun)
    for victims in ("the worker", "worker and server"):
        taken = []
        for _ in range(bench.size(5, quick=1)):
            run.crash()
            if victims != "the worker":
                shut_down(machine)
            before, start = len(steps_begun()), time.time()
            run = machine.start("resume", machine.id, "--json")
            wait_for(lambda before=before: len(steps_begun()) > before)
            taken.append(steps_begun()[before] - start)
        yield within(f"restart to the next step after kill -9 of {victims}, {name}", median(taken), 3)
    shut_down(machine)


def measure(bench):
    asked = []

    def script(request):
        if request.step < 3:
            return bash("echo a >> count.txt")
        asked.append(time.time())
        return hang()

    with FakeMessages(script) as fake:
        machine = bench.machine(ANTHROPIC_BASE_URL=fake.url).project(agent=BUILT_IN, budget=AMPLE)
        yield from recoveries(bench, machine, "built-in agent", lambda: asked)

    log = bench.folder / "outside" / "starts"
    log.parent.mkdir()
    log.touch()
    agent = f"date +%s.%N >> '{log}'; sleep 600"
    machine = bench.machine().project(agent=agent, sandbox={"write": [str(log.parent)]})
    yield from recoveries(bench, machine, "`command` agent", lambda: [*map(float, log.read_text().split())])
