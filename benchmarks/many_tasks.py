"""A PRD of 250 tasks, through continue-as-new and kill -9: the first fifth against the last."""

from benchmarks.bench import AMPLE, accepted, shut_down
from benchmarks.rows import Row, growth, megabytes
from benchmarks.tasks import TASK_AGENT, tasks
from benchmarks.watching import Watch, finished_histories


def measure(bench):
    count = bench.size(250, quick=15)
    fifth, machine = count // 5, bench.machine()
    machine.project(agent=TASK_AGENT, checks=["test -d done"], tasks=tasks(count, chained=True), budget=AMPLE)
    run, watch = machine.start_run(), Watch(machine)
    # The kills come soon after the first fifth, so that the last worker lives long enough to show a leak.
    kills = bench.size((55, 65, 75), quick=(4,))
    for number, completed in enumerate(kills):
        watch.follow(run, until=completed)
        assert run.process.poll() is None, run.finish()
        run.crash()
        if number % 2:
            shut_down(machine)
        run = machine.start("resume", machine.id, "--json")
    watch.follow(run)
    halt = accepted(run)
    assert halt["tasks"]["verified"] == halt["iter"] == len(machine.subjects()) == count, halt

    lines, continued = (machine.repo / "prd.md").read_text().count("\n"), len(finished_histories(machine))
    yield Row(
        f"a PRD of {lines:,} lines and {count} tasks",
        f"accepted, in {count} commits, through {continued} continue-as-new and {len(kills)} kill -9",
        "accepted through several of each",
        min(continued, len(kills)) >= 3,
    )
    parts = range(fifth), range(count - fifth, count)
    times = [float(machine.delivered(f"done/t{number}")) for number in range(count)]
    what = f"the last {fifth} tasks against the first"
    yield growth(f"{what}: time", *(times[part[-1]] - times[part[0]] for part in parts), 1.2)
    yield growth(f"{what}: the worker's memory", *map(watch.memory, parts), 1.1, megabytes)
