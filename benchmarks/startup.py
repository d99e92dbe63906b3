"""How long a person waits after pressing Enter."""

import time
from statistics import median

from benchmarks.bench import BUILT_IN, STAMPING_AGENT, accepted, command_seconds, shut_down, stamps
from benchmarks.rows import within
from tests.e2e.harness import count_reaches
from tests.fakes.messages import FakeMessages, bash, say


def to_agents_start(machine, run_id, agent):
    """The built-in agent has started when the model hears from it."""
    asked = []

    def script(request):
        asked.append(time.time())
        return say("Done.") if request.step else bash(STAMPING_AGENT)

    machine.id = run_id
    machine.prd(agent=agent, checks=[count_reaches(1)])
    with FakeMessages(script) as fake:
        start = time.time()
        accepted(machine.start_run(env={"ANTHROPIC_BASE_URL": fake.url}))
    return (asked or stamps(machine))[0] - start


def measure(bench):
    machine, rounds = bench.machine().project(), bench.size(9, quick=1)
    yield within("`treadle --help`", command_seconds(machine, "--help", rounds=rounds), 0.3)
    yield within("`treadle check`", command_seconds(machine, "check", "prd.md", rounds=rounds), 0.6)

    for name, agent in (("a `command` agent's start", STAMPING_AGENT), ("the first model call", BUILT_IN)):
        cold, warm = [], []
        for _ in range(bench.size(3, quick=1)):
            machine = bench.machine().project()
            cold.append(to_agents_start(machine, "cold", agent))
            warm.append(to_agents_start(machine, "warm", agent))
            shut_down(machine)
        yield within(f"`treadle run` to {name}, server warm", median(warm), 2)
        yield within(f"`treadle run` to {name}, no server or database yet", median(cold), 4)
