"""On a server that is not ours: a namespace that treadle did not make, and must not show its text to."""

import asyncio
import base64
import signal
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest, RegisterNamespaceRequest
from temporalio.client import Client

import treadle as api
from tests.e2e.harness import count_reaches
from tests.fakes.messages import FakeMessages, bash, say, steps
from tests.support import git, wait_for

OLD, NEW = (base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2))
KEYS = "TREADLE_ENCRYPTION_KEYS"
# In the goal, the agent's commands and words, a check, a steer and a halt's reason.
SECRET = "zebrafish"


@pytest.mark.long
async def test_sealed_runs_wait_in_line_for_free_start_in_order_and_stop_at_once(treadle_alone, monkeypatch):
    treadle = treadle_alone.project(agent=f"sleep 600 # {SECRET}", goal=f"{SECRET} count.")
    treadle.prd("quick.md", agent={"kind": "anthropic"}, checks=[f"{count_reaches(1)} # {SECRET}"])
    address = treadle.json("server", "start")["address"]
    client = await Client.connect(address, namespace="theirs")
    namespace = RegisterNamespaceRequest(namespace="theirs")
    namespace.workflow_execution_retention_period.FromTimedelta(timedelta(days=1))
    await client.workflow_service.register_namespace(namespace)
    treadle.env |= {"TEMPORAL_ADDRESS": address, "TEMPORAL_NAMESPACE": "theirs", KEYS: f"{NEW},{OLD}"}
    for name, value in (treadle.env | {KEYS: OLD}).items():
        monkeypatch.setenv(name, value)
    first, second, dropped, last = runs = [
        await api.submit(treadle.repo / prd, repo=treadle.repo, id=name)
        for prd, name in [("prd.md", None), ("quick.md", "z"), ("prd.md", "m"), ("prd.md", "a")]
    ]
    monkeypatch.setenv(KEYS, treadle.env[KEYS])

    async def pending(run):
        found = await client.get_workflow_handle(run.id).describe()
        return found.raw_description.pending_activities

    async def history(name):
        return (await client.get_workflow_handle(name).fetch_history()).events

    with FakeMessages(
        steps(bash("echo a >> count.txt"), bash(f"echo {SECRET} >> count.txt"), say(SECRET))
    ) as fake:
        env = {"ANTHROPIC_BASE_URL": fake.url}
        worker = treadle.start_worker("--max-runs", "1", env=env | {"TREADLE_FAULT": "tool:ran@2"})
        wait_for(treadle.sleepers)
        [watch] = await pending(first)
        assert watch.activity_options.heartbeat_timeout.seconds == 60
        # The second gives the current details, which the UI shows.
        for query in ("status", "__temporal_workflow_metadata"):
            asked = QueryWorkflowRequest(
                namespace="theirs", execution={"workflow_id": first.id}, query={"query_type": query}
            )
            [answer] = (await client.workflow_service.query_workflow(asked)).query_result.payloads
            assert answer.metadata["encoding"] == b"binary/encrypted"
        for run in runs[1:]:
            while await pending(run):
                await asyncio.sleep(0.05)
            assert not any(
                event.HasField("timer_started_event_attributes") for event in await history(run.id)
            )

        await dropped.kill(SECRET)
        assert (await dropped.wait()).detail == SECRET
        await first.steer(SECRET)
        await client.get_workflow_handle(first.id).signal("kill", "Said in plain words.")
        assert (await first.wait()).detail == "Said in plain words."

        # It dies within a series of steps, and the next worker waits for no heartbeat.
        assert worker.finish().code == -signal.SIGKILL
        treadle.start_worker("--max-runs", "1", env=env)
        assert (await asyncio.wait_for(second.wait(), 40)).reason == "accepted"
        assert git(treadle.repo, "show", "treadle/z:count.txt") == f"a\n{SECRET}"
        assert [request.step for request in fake.requests] == list(range(len(fake.requests)))
        turn = await history("z/iteration-1")
        names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in turn]
        assert list(filter(None, names)) == ["begin_iteration", "take_steps"]
        wait_for(treadle.sleepers)
        assert (await last.status()).started_at > (await second.status()).started_at

    # Far sooner than its next heartbeat.
    await client.get_workflow_handle(last.id).terminate()
    wait_for(lambda: not treadle.sleepers(), timeout=20)

    stored = b"".join(file.read_bytes() for file in (treadle.home / "server").glob("temporal.db*"))
    served = b"".join([run.raw_info.SerializeToString() async for run in client.list_workflows()])
    async for run in client.list_workflows():
        served += b"".join(event.SerializeToString() for event in await history(run.id))
    for seen in (stored, served):
        assert b"Said in plain words." in seen and b"z/iteration" in seen
        assert SECRET.encode() not in seen and str(treadle.repo).encode() not in seen

    lacking = treadle("kill", "z", env={KEYS: ""})
    assert lacking.code == 2 and f"Set {KEYS}" in lacking.err and "Traceback" not in lacking.err
    stranger = {KEYS: base64.b64encode(bytes(32)).decode()}
    assert "4 runs cannot be read" in treadle("list", env=stranger).err
