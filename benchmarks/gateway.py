"""What metering adds to a model call: one client, from the sandbox through the gateway, and directly."""

import sys
from pathlib import Path

from benchmarks.bench import AMPLE, accepted
from benchmarks.rows import Row, duration
from tests.e2e.harness import count_reaches
from tests.fakes.messages import FakeMessages, say

KILOBYTES = (1, 100)


def measure(bench):
    calls = bench.size(100, quick=10)
    files = {"agent.py": Path(__file__).with_name("gateway_agent.py").read_text(), "count.txt": ""}
    agent = "; ".join(f"python3 agent.py {calls} {size} >> count.txt" for size in KILOBYTES)
    with FakeMessages(lambda request: say("Hello.")) as fake:
        machine = bench.machine(ANTHROPIC_BASE_URL=fake.url)
        checks = [count_reaches(len(KILOBYTES))]
        machine.project(files, agent=agent, checks=checks, budget=AMPLE, sandbox={"mode": "required"})
        halt = accepted(machine.start_run())
        assert halt["tokens_used"] == fake.billed_tokens, "the calls were not metered"
        direct = [
            machine.start("agent.py", calls, size, program=[sys.executable]).finish().out
            for size in KILOBYTES
        ]
    metered = machine.delivered("count.txt").splitlines()
    for size, with_gateway, without in zip(KILOBYTES, metered, direct, strict=True):
        first, end = (float(a) - float(b) for a, b in zip(with_gateway.split(), without.split(), strict=True))
        yield Row(
            f"added by the gateway to a streamed call of {size} kB",
            f"{duration(first)} to the first event, {duration(end)} to the last",
            "under 10 ms",
            max(first, end) < 0.01,
        )
