"""A real timing of cachetools, and an agent that makes one of its real optimisations among no-op edits."""

import shlex
import sys
from pathlib import Path

from benchmarks.rows import Row
from tests.e2e.scripted import in_turn, results
from tests.support import git, write_files
from treadle.protocol.gain import Comparison

FIX = "79aa8c7c0eacd5d75e154bc23687ecdaf9ad1d75"
"""It lets `RRCache` choose a key to evict without listing them all."""
TIMING = """\
import time

from cachetools import RRCache

cache, start = RRCache(500), time.perf_counter()
for key in range(30_000):
    cache[key] = key
print(time.perf_counter() - start)
"""
NO_OP = 'echo "# Note $TREADLE_ITERATION." >> src/cachetools/__init__.py'


def measure(bench):
    source = next((one for one in bench.projects if "cachetools" in one), None)
    if source is None:
        yield Row("`speed_up`", "not run: give `--project https://github.com/tkem/cachetools`")
        return
    machine, no_ops = bench.machine_with(source), bench.size(5, quick=1)
    git(machine.repo, "checkout", "-q", "-B", "main", f"{FIX}^")
    patch = git(machine.repo, "diff", f"{FIX}^", FIX, "--", "src") + "\n"
    write_files(machine.repo, {"timing.py": TIMING})
    git(machine.repo, "add", "timing.py")
    git(machine.repo, "commit", "-qm", "Time evictions")
    python = f"PYTHONPATH=src {shlex.quote(str(Path(sys.executable).resolve()))}"
    edits = [*[NO_OP] * no_ops, f"printf %s {shlex.quote(patch)} | git apply", *[NO_OP] * no_ops]
    machine.prd(
        agent=in_turn(*edits),
        # A goal out of reach lets every edit be judged.
        checks=[{"name": "tests", "run": f"{python} -m unittest -q tests.test_rr"}, "false"],
        progress={"run": f"{python} timing.py", "noise": "auto"},
        on_regression="revert",
        sandbox={"read": [sys.base_prefix]},
        stagnation=len(edits),
        budget={"max_iterations": len(edits)},
    )
    result = machine.start_run().finish(1_800)
    halt, kept = result.halted("iteration_cap", 3), [one == "progress" for one in results(result)]
    assert halt["checks"][0]["passed"], halt
    spread, gain = halt["spread"], halt["gain"] and Comparison.model_validate(halt["gain"])
    yield Row(
        "cachetools: the baseline, and its spread",
        f"{spread['centre'] * 1000:.0f} ms, {spread['deviation'] / spread['centre']:.1%}",
    )
    optimised = kept.pop(no_ops)
    yield Row("cachetools: no-op edits kept", f"{sum(kept)} of {len(kept)}", "none", not any(kept))
    yield Row("cachetools: its own optimisation", gain.in_words if gain else "lost", "kept", optimised)
