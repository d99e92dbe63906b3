"""What there is to compare with: Temporal as it comes, and a loop that keeps nothing."""

import asyncio
import socket
import subprocess
import sys
import time
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.bench import STAMPING_AGENT, pace, shut_down
from benchmarks.rows import Row, duration
from tests.e2e.harness import count_reaches
from tests.support import wait_for, write_files

RALPHIFY = "ralphify==0.3.0"
_PIP_SETTINGS = ("PIP_", "SSL_", "HOME", "PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


@activity.defn
async def empty() -> float:
    return time.time()


@workflow.defn
class EmptyActivities:
    @workflow.run
    async def run(self, count: int) -> list[float]:
        timeout = timedelta(minutes=1)
        return [await workflow.execute_activity(empty, start_to_close_timeout=timeout) for _ in range(count)]


def stock_activity(bench):
    """Seconds for one empty activity. The server has a database file, since ours must survive a crash."""
    machine = bench.machine(TEMPORAL_VERSION_CHECK_DISABLED="1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--headless", "--ip=127.0.0.1", f"--port={port}", "--db-filename=stock.db"]
    server = machine.start("server", "start-dev", *options, program=["temporal"])
    wait_for(lambda: f":{port}" in server.out)
    times = asyncio.run(_run_empty_activities(f"127.0.0.1:{port}", bench.size(150, quick=50)))
    shut_down(machine)
    # The server limits its own rate: a short burst is faster, and later gaps are uneven. Hence a mean.
    settled = times[25:]
    return (settled[-1] - settled[0]) / (len(settled) - 1)


async def _run_empty_activities(address, count):
    client = await Client.connect(address)
    async with Worker(
        client,
        task_queue="stock",
        workflows=[EmptyActivities],
        activities=[empty],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        return await client.execute_workflow(EmptyActivities.run, count, id="stock", task_queue="stock")


def in_activities(what, seconds, activity_seconds, limit):
    measured = f"{seconds / activity_seconds:.2f} ({duration(seconds)} against {duration(activity_seconds)})"
    return Row(what, measured, f"under {limit} empty activities", seconds < limit * activity_seconds)


def ralphify_iteration(bench):
    machine, count = bench.machine(), bench.size(200, quick=20)
    venv = machine.path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    # Only pip sees the user's own settings: they say where its index is.
    settings = {k: v for k, v in bench.outer_environment.items() if k.upper().startswith(_PIP_SETTINGS)}
    install = [venv / "bin/pip", "install", "--quiet", "--disable-pip-version-check", RALPHIFY]
    pip = subprocess.run(install, env=settings, capture_output=True, text=True)
    assert pip.returncode == 0, pip.stderr
    front = "agent: sh agent.sh\ncommands:\n  - name: check\n    run: sh check.sh"
    files = {
        "loop/RALPH.md": f"---\n{front}\n---\nCount up.\n\n{{{{ commands.check }}}}\n",
        "agent.sh": STAMPING_AGENT,
        "check.sh": count_reaches(count),
        "count.txt": "",
    }
    write_files(machine.repo, files)
    result = machine.start("run", "loop", "-n", count, program=[venv / "bin/ralph"]).finish()
    times = [float(line) for line in (machine.repo / "count.txt").read_text().split()]
    assert len(times) == count, result
    return pace(times)


def measure(bench):
    yield Row("an empty activity on a stock Temporal dev server", duration(stock_activity(bench)))
    yield Row(
        f"an iteration of `{RALPHIFY}`, same agent and check, no commit", duration(ralphify_iteration(bench))
    )
