"""One iteration: from one start of an agent that only notes the time to the next."""

from benchmarks.baselines import in_activities, stock_activity
from benchmarks.bench import AMPLE, STAMPING_AGENT, accepted, pace, stamps
from tests.e2e.harness import count_reaches


def iteration_seconds(machine, count):
    machine.prd(
        agent=STAMPING_AGENT, checks=[count_reaches(count)], budget=AMPLE, sandbox={"mode": "required"}
    )
    accepted(machine.start_run())
    return pace(stamps(machine))


def measure(bench):
    activity = stock_activity(bench)
    seconds = iteration_seconds(bench.machine().project(), bench.size(40, quick=6))
    yield in_activities(
        "an iteration of a no-op `command` agent, with commit and check", seconds, activity, 5
    )
