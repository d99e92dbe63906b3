"""One step of the built-in agent: from one request that an instant model sees to the next."""

import time

from benchmarks.baselines import in_activities, stock_activity
from benchmarks.bench import BUILT_IN, accepted, pace
from tests.e2e.harness import count_reaches
from tests.fakes.messages import FakeMessages, bash, say


def measure(bench):
    activity, count, times = stock_activity(bench), bench.size(100, quick=10), []

    def script(request):
        times.append(time.time())
        return bash("echo a >> count.txt") if request.step < count else say("Done.")

    with FakeMessages(script) as fake:
        machine = bench.machine(ANTHROPIC_BASE_URL=fake.url)
        machine.project(agent=BUILT_IN, checks=[count_reaches(count)], sandbox={"mode": "required"})
        accepted(machine.start_run())
    yield in_activities("a built-in step: model call and sandboxed tool call", pace(times), activity, 2)
