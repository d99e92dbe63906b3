"""The share of input that the provider reads from its cache, by the provider's own bill."""

from benchmarks.bench import BUILT_IN, accepted
from benchmarks.rows import Row
from tests.e2e.harness import count_reaches
from tests.fakes.messages import FakeMessages, bash, steps, think

STEPS = 30


def measure(bench):
    step = think("Read on.") + bash("echo a >> count.txt; seq 500")
    with FakeMessages(steps(*[step] * STEPS)) as fake:
        machine = bench.machine(ANTHROPIC_BASE_URL=fake.url)
        halt = accepted(machine.project(agent=BUILT_IN, checks=[count_reaches(STEPS)]).start_run())
    assert halt["iter"] == 1
    uncached = fake.billed_tokens - sum(request.usage["output_tokens"] for request in fake.requests)
    share = fake.billed_cache_reads / (fake.billed_cache_reads + uncached)
    what = f"input read from cache over {STEPS} steps, each with 2 kB of output"
    yield Row(what, f"{share:.1%}", "at least 90%", share >= 0.9)
