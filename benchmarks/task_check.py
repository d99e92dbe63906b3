"""`treadle check` on ten times the tasks."""

from benchmarks.bench import AMPLE, command_seconds
from benchmarks.rows import growth
from benchmarks.tasks import tasks


def measure(bench):
    machine, rounds = bench.machine().project(), bench.size(5, quick=1)
    few, many = bench.size((200, 2_000), quick=(20, 200))
    taken = [
        command_seconds(
            machine.prd(tasks=tasks(count, chained=True), budget=AMPLE), "check", "prd.md", rounds=rounds
        )
        for count in (few, many)
    ]
    yield growth(f"`treadle check`, {many:,} tasks against {few}", *taken, 10)
