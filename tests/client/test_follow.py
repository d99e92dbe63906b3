"""Following a run whose folder is on another host. Its history is made here, by a stand-in for the loop."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from treadle.client.approvals import Inputs
from treadle.client.control import Control
from treadle.client.follow import _Feed
from treadle.protocol.request import WORKFLOW
from treadle.protocol.status import MEMO_KEY, Status

PER_EXECUTION = 20


@activity.defn
async def land(number: int) -> dict:
    time = datetime.now(UTC).isoformat()
    notice = {"event": "notice", "text": str(number), "time": time}
    return {"events": [{"event": "from_the_future", "time": time}, notice], "standing": "x" * 2_000}


@workflow.defn(name=WORKFLOW)
class Landing:
    def __init__(self):
        self.wanted = 0

    @workflow.run
    async def run(self, done: int, wanted: int):
        self.wanted = max(self.wanted, wanted)
        for number in range(done, done + PER_EXECUTION):
            await workflow.wait_condition(lambda: self.wanted > number)  # noqa: B023
            await workflow.execute_activity(land, number, start_to_close_timeout=timedelta(minutes=1))
        workflow.continue_as_new(args=[done + PER_EXECUTION, self.wanted])

    @workflow.signal
    def up_to(self, wanted: int):
        self.wanted = wanted


@asynccontextmanager
async def counting_proxy(address):
    """Yields its own address, and the sizes of what the server sent."""
    sizes, writers = [], []

    async def pipe(reader, writer, counted):
        while data := await reader.read(65536):
            counted.append(len(data))
            writer.write(data)

    async def relay(reader, writer):
        answers, asks = await asyncio.open_connection(*address.split(":"))
        writers.extend([writer, asks])
        await asyncio.gather(pipe(reader, asks, []), pipe(answers, writer, sizes), return_exceptions=True)

    async with await asyncio.start_server(relay, "127.0.0.1") as server:
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", sizes
        finally:
            for writer in writers:
                writer.close()


async def test_following_an_old_run_fetches_only_what_is_new_and_passes_over_unknown_events(shared_server):
    run_id, texts = f"far-{uuid.uuid4().hex}", []
    client = await Client.connect(shared_server, data_converter=pydantic_data_converter)
    runner = UnsandboxedWorkflowRunner()
    async with (
        Worker(client, task_queue=run_id, workflows=[Landing], activities=[land], workflow_runner=runner),
        counting_proxy(shared_server) as (address, sizes),
    ):
        memo = {MEMO_KEY: Status(loop_id=run_id, queue="another-host")}
        await client.start_workflow(WORKFLOW, args=[0, 0], id=run_id, task_queue=run_id, memo=memo)
        handle = client.get_workflow_handle(run_id)
        control = Control(await Client.connect(address, data_converter=pydantic_data_converter))
        feed = _Feed(control, run_id, None)

        async def dearest_read_up_to(wanted):
            await handle.signal("up_to", wanted)
            dearest = 0
            while len(texts) < wanted:
                sizes.clear()
                texts.extend(event.text for event in await feed.read())
                dearest = max(dearest, sum(sizes))
            return dearest

        await dearest_read_up_to(4)
        young = await dearest_read_up_to(5)
        await dearest_read_up_to(77)
        old = await dearest_read_up_to(78)
        assert texts == [str(number) for number in range(78)]
        assert old < 2 * young, (young, old)

        while len(await control.events(run_id)) < 78:  # Temporal's lists lag a moment behind.
            control = Control(control.client)
        sizes.clear()
        assert len(await control.events(run_id)) == 78 and sum(sizes) < 2 * young

        inputs = Inputs(control.client, run_id)
        assert (await inputs.read())[0] == ("start", [60, 77, None, None])
        await handle.signal("up_to", 0)
        sizes.clear()
        while (await inputs.read())[-1] != ("up_to", [0, None, None]):
            sizes.clear()
        assert sum(sizes) < 2 * young
        assert [given[0] for kind, given in await inputs.read() if kind == "activity"] == [*range(60, 78)]
        await handle.terminate()
