"""A pool has no worker of its own. Each process that uses one serves its workflow, from then on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from treadle.activities.pools import Pools
from treadle.host.runner import RUNNER
from treadle.protocol.pool import pool_id
from treadle.workflows.pool import StandingPool


@asynccontextmanager
async def serving_pools(client: Client) -> AsyncIterator[Pools]:
    workers: dict[str, tuple[Worker, asyncio.Task[None]]] = {}

    def serve(name: str) -> None:
        if name not in workers or workers[name][1].done():
            worker = Worker(
                client,
                task_queue=pool_id(name),
                workflows=[StandingPool],
                workflow_runner=RUNNER,
                build_id="treadle",
                # Each poll of a suspended worker swallows a task, until that times out.
                workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            )
            workers[name] = worker, asyncio.create_task(worker.run())

    try:
        yield Pools(client, serve)
    finally:
        await asyncio.gather(*(worker.shutdown() for worker, task in workers.values() if not task.done()))
