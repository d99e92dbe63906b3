"""What every benchmark is given, and the stand-ins that they share."""

import os
import subprocess
import sys
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median

from tests.e2e.harness import Treadle
from tests.support import clean_environment, git

BUILT_IN = {"kind": "anthropic"}
# The least that an agent can do and still leave something to commit. It is its own stopwatch.
STAMPING_AGENT = "date +%s.%N >> count.txt"
# A lost call is charged at its reservation, and no cap may end a benchmark early.
AMPLE = {
    "max_iterations": 100_000,
    "max_cost_usd": 1_000_000,
    "max_tokens_total": 10**10,
    "max_tokens_per_iteration": 10**8,
}


class Bench:
    """Clears this process's environment too, for git and the Python API. `close` ends all that began."""

    def __init__(self, folder, quick, projects=(), check=None):
        self.folder, self._quick, self.projects, self.check = folder, quick, projects, check
        self.outer_environment = dict(os.environ)
        self._machines = []
        _set_environment(clean_environment(folder))

    def size(self, full, *, quick):
        return quick if self._quick else full

    def machine(self, **env):
        """A fresh HOME, with no server yet. The Python API sees the newest one."""
        path = self.folder / f"machine-{len(self._machines)}"
        path.mkdir()
        self._machines.append(Treadle(path, clean_environment(path) | env))
        _set_environment(self._machines[-1].env)
        return self._machines[-1]

    def machine_with(self, project):
        """A fresh one, whose repository is a clone of this path or URL."""
        machine = self.machine()
        git(
            self.folder,
            "clone",
            "-q",
            Path(project).resolve() if Path(project).exists() else project,
            machine.repo,
        )
        return machine

    def close(self):
        for machine in self._machines:
            shut_down(machine)
        _set_environment(self.outer_environment)


def _set_environment(env):
    os.environ.clear()
    os.environ.update(env)


def shut_down(machine):
    machine.close()
    # A worker may have started a server between the listing and its death.
    while machine.processes():
        machine.close()


def accepted(run, timeout=600):
    return run.finish(timeout).halted("accepted", 0)


def stamps(machine):
    """When the stamping agent ran, from the delivered branch."""
    return [float(line) for line in machine.delivered("count.txt").split()]


def pace(times):
    """The median gap."""
    return median(later - earlier for earlier, later in pairwise(times))


def time_of(event):
    return datetime.fromisoformat(event["time"]).timestamp()


def seconds_of(command, cwd):
    start = time.perf_counter()
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - start


def command_seconds(machine, *args, rounds):
    """The median time of a `treadle` command, after one that fills the caches."""
    command = [sys.executable, "-P", "-m", "treadle", *args]
    return median([seconds_of(command, machine.repo) for _ in range(rounds + 1)][1:])
