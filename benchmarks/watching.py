"""Watches a long run from outside, cheaply enough not to slow it."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from statistics import median

import psutil
from temporalio.client import Client

_STALL_SECONDS = 120


class Watch:
    """The worker's memory, by the number of iterations completed."""

    def __init__(self, machine):
        self._log, self._read = machine.folder / "events.jsonl", 0
        self._memory = defaultdict(list)
        self.completed = 0

    def follow(self, run, until=float("inf")):
        """Returns when the command has ended, or `until` iterations are complete."""
        worker, moved = psutil.Process(run.process.pid), time.monotonic()
        while run.process.poll() is None and self.completed < until:
            if news := self._newly_completed():
                self.completed, moved = self.completed + news, time.monotonic()
            assert time.monotonic() - moved < _STALL_SECONDS, f"stalled after iteration {self.completed}"
            with suppress(psutil.NoSuchProcess):
                self._memory[self.completed].append(worker.memory_info().rss)
            time.sleep(0.1)

    def memory(self, iterations):
        return median(size for iteration in iterations for size in self._memory[iteration])

    def _newly_completed(self):
        if not self._log.exists():
            return 0
        with self._log.open("rb") as log:
            log.seek(self._read)
            lines = [line for line in log if line.endswith(b"\n")]
        self._read += sum(map(len, lines))
        return sum(b'"iter_completed"' in line for line in lines)


def finished_histories(machine):
    """The bytes of each history that was continued as new, oldest first."""

    async def ask():
        client = await Client.connect(machine.json("server", "status")["address"])
        query = f"WorkflowId = '{machine.id}' AND ExecutionStatus = 'ContinuedAsNew'"
        return [execution async for execution in client.list_workflows(query)]

    executions = sorted(asyncio.run(ask()), key=lambda execution: execution.start_time)
    return [execution.raw_info.history_size_bytes for execution in executions]
