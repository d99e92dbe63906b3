"""From a kill to the death of the run's last process. A command's own start-up counts."""

import signal
import time
from contextlib import suppress
from statistics import median

import psutil

from benchmarks.bench import BUILT_IN
from benchmarks.rows import Row, duration
from tests.fakes.messages import FakeMessages, bash, steps
from tests.support import wait_for

STUBBORN = "trap '' TERM INT HUP; (setsid sleep 600 &); sleep 600"
PHASES = (
    {"agent": STUBBORN},
    {"agent": STUBBORN, "sandbox": {"mode": "off"}},
    {"agent": BUILT_IN},
    {"setup": STUBBORN},
    {"checks": [f"test -s count.txt; {STUBBORN}"]},
)


def temporal(machine, address, *args):
    machine.start("workflow", *args, "-w", machine.id, "--address", address, program=["temporal"])


def ways(machine, address):
    """Each takes the running `treadle run`, and returns without waiting."""
    return {
        "`temporal workflow signal`": lambda run: temporal(machine, address, "signal", "--name", "kill"),
        "`temporal workflow cancel`": lambda run: temporal(machine, address, "cancel"),
        "`treadle kill`": lambda run: machine.start("kill", machine.id),
        "`treadle kill --all`": lambda run: machine.start("kill", "--all"),
        "`LOOP_KILL`": lambda run: (machine.repo / "LOOP_KILL").touch(),
        "Ctrl-C": lambda run: run.process.send_signal(signal.SIGINT),
        "SIGTERM": lambda run: run.process.terminate(),
        "kill -9 of treadle": lambda run: run.process.kill(),
    }


def seconds_to_die(processes, kill, *args):
    start = time.perf_counter()
    kill(*args)
    while any(map(_lives, processes)):
        assert time.perf_counter() - start < 60, f"still alive: {list(filter(_lives, processes))}"
        time.sleep(0.002)
    return time.perf_counter() - start


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def measure(bench):
    with FakeMessages(steps(bash(STUBBORN))) as fake:
        machine = bench.machine(ANTHROPIC_BASE_URL=fake.url).project()
        machine("server", "start")
        address = machine.json("server", "status")["address"]
        for number, (way, kill) in enumerate(ways(machine, address).items()):
            taken = []
            for phase in bench.size(PHASES, quick=[PHASES[number % len(PHASES)]]):
                machine.id = f"run-{number}-{len(taken)}"
                run = machine.prd(**phase).start_run()
                wait_for(lambda: len(machine.sleepers()) == 2)
                processes = [*machine.sleepers(), *psutil.Process(run.process.pid).children(recursive=True)]
                taken.append(seconds_to_die(processes, kill, run))
                if (result := run.finish()).code != -signal.SIGKILL:
                    result.halted("killed", 6)
                (machine.repo / "LOOP_KILL").unlink(missing_ok=True)
            measured = f"{duration(median(taken))}; the slowest of {len(taken)}, {duration(max(taken))}"
            yield Row(f"{way} to the last process dead", measured, "always under 1 s", max(taken) < 1)
