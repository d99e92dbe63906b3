"""Real projects, beside a script that sets up once and runs the suite once an iteration.

Both use the commands that `treadle init` finds, and start from an empty home, so with no package cache.
"""

import shlex
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.bench import accepted
from benchmarks.rows import Row, duration, growth, megabytes
from benchmarks.tasks import TASK_AGENT, tasks
from treadle.prd.loader import load_prd
from treadle.storage.deep_folders import size_of

_TIMEOUT_SECONDS = 3_600


class Project:
    """A clone on a new machine, with commands that note each time they run."""

    def __init__(self, bench, source):
        self.machine = machine = bench.machine_with(source)
        assert (started := machine("init")).code == 0, started.err
        prd = load_prd(machine.repo / "prd.md").prd
        self.log = machine.path / "counts/log"
        self.log.parent.mkdir()
        log, suite = shlex.quote(str(self.log)), prd.acceptance_criteria[0]
        self.setup = f"echo setup >> {log}\n{prd.setup}"
        self.suite = {"run": f"echo suite >> {log}\n{suite.run}", "junit": suite.junit}

    def counts(self):
        counted = Counter(self.log.read_text().split())
        return counted["setup"], counted["suite"]

    def run_bare(self, iterations):
        """Its time, and the size of its clone and its package cache."""
        steps = [
            self.setup,
            *(f"TREADLE_TASK_ID=t{n}; {TASK_AGENT}\n{self.suite['run']}" for n in range(iterations)),
        ]
        copy = self.machine.path / "bare"
        script = "\n".join(
            ['git clone -q "$0" "$1"; cd "$1"; PATH=$1/.venv/bin:$1/node_modules/.bin:$PATH', *steps]
        )
        start = time.perf_counter()
        done = subprocess.run(
            ["bash", "-ec", script, self.machine.repo, copy],
            env=self.machine.env,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
        assert done.returncode == 0, done.stdout + done.stderr
        # The home holds both, so a file that is linked from the cache counts once.
        return seconds, size_of(self.machine.path) - size_of(self.machine.repo)

    def start(self, count, lanes):
        self.machine.prd(
            agent=TASK_AGENT,
            checks=[self.suite],
            setup=self.setup,
            tasks=tasks(count, chained=False),
            parallel=lanes,
            sandbox={"mode": "required", "write": [str(self.log.parent)]},
        )
        return self.machine.start_run()

    def finish(self, run, count):
        halt = accepted(run, _TIMEOUT_SECONDS)
        assert (halt["tasks"]["verified"], halt["iter"]) == (count, count), halt


def measure(bench):
    if not bench.projects:
        yield Row("`projects`", "not run: give `--project PATH_OR_URL`")
    for source in bench.projects:
        yield from _compare(bench, source, Path(source).stem, bench.size(5, quick=2))


def _compare(bench, source, name, count):
    bare_seconds, bare_size = Project(bench, source).run_bare(count)

    alone, start = Project(bench, source), time.perf_counter()
    alone.finish(alone.start(count, lanes=1), count)
    seconds = time.perf_counter() - start
    yield growth(f"{name}: {count} iterations, against the script", bare_seconds, seconds, 1.5, duration)

    lanes, peak = Project(bench, source), 0
    run = lanes.start(count, lanes=4)
    while run.process.poll() is None:
        peak = max(peak, size_of(lanes.machine.folder))
        time.sleep(3)  # each look is dear, and the peak lasts as long as the suite
    lanes.finish(run, count)
    left = size_of(lanes.machine.folder)
    yield growth(f"{name}: disk with four lanes, at the end", bare_size, left, 2, megabytes)
    yield growth(f"{name}: the same, at its peak", bare_size, max(peak, left), 2, megabytes)

    setups, suites = zip(alone.counts(), lanes.counts(), strict=True)
    yield Row(f"{name}: setups, with one lane and four", "{} and {}".format(*setups), "2", max(setups) <= 2)
    yield Row(
        f"{name}: runs of the suite, with one lane and four",
        "{} and {}".format(*suites),
        f"{count}, the baseline and the confirmation",
        max(suites) <= count + 2,
    )
