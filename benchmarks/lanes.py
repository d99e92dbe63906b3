"""Four lanes against one, on independent tasks: the whole of `treadle run`, with the server up."""

import time

from benchmarks.bench import accepted
from benchmarks.rows import Row, duration
from benchmarks.tasks import TASK_AGENT, tasks


def measure(bench):
    count, seconds = bench.size((8, 15), quick=(4, 0.5))
    machine, taken = bench.machine().project(), {}
    machine("server", "start")
    for lanes in (1, 4):
        machine.id = f"lanes-{lanes}"
        agent = f"sleep {seconds}; {TASK_AGENT}"
        machine.prd(agent=agent, checks=["test -d done"], tasks=tasks(count, chained=False), parallel=lanes)
        start = time.perf_counter()
        halt = accepted(machine.start_run())
        taken[lanes] = time.perf_counter() - start
        assert (halt["tasks"]["verified"], halt["iter"]) == (count, count), halt
    yield Row(
        f"four lanes against one, {count} tasks of {seconds} s",
        f"{taken[1] / taken[4]:.2f} times as fast ({duration(taken[4])} against {duration(taken[1])})",
        "at least 3.4 times",
        taken[1] / taken[4] >= 3.4,
    )
