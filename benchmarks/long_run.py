"""Thousands of iterations in one run, on one worker: the second tenth against the last."""

from benchmarks.bench import AMPLE, STAMPING_AGENT, accepted, pace, stamps
from benchmarks.rows import Row, growth, megabytes
from benchmarks.watching import Watch, finished_histories
from tests.e2e.harness import count_reaches


def measure(bench):
    count = bench.size(2_500, quick=30)
    machine = bench.machine().project(agent=STAMPING_AGENT, checks=[count_reaches(count)], budget=AMPLE)
    run, watch = machine.start_run(), Watch(machine)
    watch.follow(run)
    assert accepted(run)["iter"] == len(machine.subjects()) == count

    # In the first tenth, caches are still filling.
    early, late = slice(count // 10, count // 5), slice(count - count // 10, count)
    what, times = f"{count:,} iterations, late against early", stamps(machine)
    yield growth(f"{what}: an iteration", pace(times[early]), pace(times[late]), 1.2)
    memory = [watch.memory(range(count)[part]) for part in (early, late)]
    yield growth(f"{what}: the worker's memory", *memory, 1.1, megabytes)
    if len(sizes := finished_histories(machine)) < 2:
        yield Row(f"{what}: a history", f"too short to tell: {len(sizes)} continue-as-new")
    else:
        what = f"{what}: a history, of {len(sizes)}"
        yield growth(what, sizes[0], sizes[-1], 1.1, lambda size: f"{size / 1000:,.0f} kB")
