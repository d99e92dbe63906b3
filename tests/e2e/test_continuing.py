"""Continuing as new, with agents at work, and among newer peers."""

import asyncio
import json

import pytest
from temporalio import activity
from temporalio.client import Client, WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Worker

from tests.core.judging import prd_of, state_of
from tests.e2e.scripted import BUILT_IN, cases, gated, hand_off, task
from tests.fakes.messages import FakeMessages, bash, steps
from tests.support import wait_for
from treadle.host.worker import RUNNER, WORKFLOWS
from treadle.protocol.request import TURN_WORKFLOW
from treadle.protocol.standing import Standing


def continue_as_new(treadle, *, by_size=False):
    """Fills the run's history with signals that do nothing, until it has a new one. Big ones are quicker."""
    batch = ["x" * 450_000] if by_size else ["none"] * 50

    async def fill():
        handle = (await Client.connect(treadle.address)).get_workflow_handle(treadle.id)
        first = (await handle.describe()).run_id
        async with asyncio.timeout(120):
            while (await handle.describe()).run_id == first:
                await asyncio.gather(*(handle.signal("approval_over", one) for one in batch))

    asyncio.run(fill())


def test_a_worker_a_reviewer_and_an_approval_all_outlast_a_continue_as_new(treadle):
    gate, wait = gated(treadle)
    agent = cases(
        "TREADLE_TASK_ID", {"slow": f"echo once >> {gate}/log; {wait}; touch slow", "*": "touch quick"}
    )
    reviewer = cases("TREADLE_TASK_ID", {"quick": f"echo once >> {gate}/log; {wait}"}) + f"\n{hand_off()}"
    treadle.project(
        agent=agent,
        checks=["true"],
        tasks=[
            task("slow", "cat slow"),
            task("quick", "cat quick"),
            task("asks", "cat risky", agent=BUILT_IN),
        ],
        parallel=3,
        review={"command": reviewer},
        policy={"confirm": ["touch risky"]},
        sandbox={"write": [str(gate)]},
    )
    with FakeMessages(steps(bash("touch risky"))) as fake:
        run = treadle.start_run(env={"ANTHROPIC_BASE_URL": fake.url})
        wait_for(lambda: (gate / "log").exists() and (gate / "log").read_text() == "once\n" * 2)
        wait_for(lambda: treadle.status()["approvals"])
        continue_as_new(treadle)
        assert treadle("approve", treadle.id).code == 0
        wait_for(lambda: treadle.events("iter_completed"))
        (gate / "open").touch()
        halt = run.finish().halted("accepted", 0)

    assert (halt["iter"], halt["tasks"]["verified"], halt["cost_usd"]) == (3, 3, float(fake.billed_cost))
    assert (gate / "log").read_text() == "once\n" * 2


@pytest.mark.parametrize("how", ["kill", "terminate", "crash"])
def test_a_turn_that_was_carried_over_still_ends_with_its_run(treadle, how):
    run = treadle.project(agent="echo a >> count.txt; test $TREADLE_ITERATION != 1 || sleep 600").start_run()
    wait_for(treadle.sleepers)
    continue_as_new(treadle)
    if how == "crash":
        run.crash()
    if how == "kill":
        treadle.temporal("workflow", "signal", "-w", treadle.id, "--name", "kill")
    else:
        treadle.temporal("workflow", "terminate", "-w", treadle.id)
    run.finish()
    wait_for(lambda: not treadle.sleepers())

    assert treadle.resume().halted("accepted", 0)["iter"] == 2
    assert treadle.delivered("count.txt") == "a\na"
    turn = treadle.temporal("workflow", "describe", "-w", f"{treadle.id}/iteration-1", "-o", "json").out
    assert "RUNNING" not in json.loads(turn)["workflowExecutionInfo"]["status"]


async def test_a_newer_peers_events_and_fields_do_not_fail_the_run(treadle):
    state = state_of(prd_of(), Standing(head="commit", accepted=True)).model_dump(mode="json")
    state["host"]["queue"] = treadle.id
    state["cap_changes"]["max_lanes"] = "3"

    @activity.defn
    async def watch_run(watch: dict) -> dict:
        return {"weather": "fine"}

    @activity.defn
    async def close_run(call: dict) -> dict:
        return {"state": call["state"] | {"pool": "nightly"}, "events": [{"event": "plan_made"}]}

    client = await Client.connect(treadle.address, data_converter=pydantic_data_converter)

    def execute(request):
        return client.execute_workflow("AutonomousAgentLoop", request, id=treadle.id, task_queue=treadle.id)

    activities = [watch_run, close_run]
    async with Worker(
        client, task_queue=treadle.id, workflows=WORKFLOWS, activities=activities, workflow_runner=RUNNER
    ):
        assert (await execute({"state": state, "plan": True}))["reason"] == "accepted"
        for first in ({"prd": "a", "plna": 1}, {"caps": {"plna": 1}}, {"resume": {"caps": {"plna": 1}}}):
            with pytest.raises(WorkflowFailureError) as refusal:
                await execute(first)
            assert "plna" in str(refusal.value.cause)


def test_the_turn_of_a_run_that_temporal_has_deleted_is_ended_and_the_worker_starts(treadle_alone):
    treadle, turn = treadle_alone.project(), "deleted/iteration-1"
    worker = treadle.start_worker()
    treadle("submit", "prd.md", "--id", treadle.id)
    queue = wait_for(lambda: treadle.status().get("queue"))
    worker.crash()
    # A real deletion takes Temporal a minute or more, and leaves just this.
    treadle.temporal("workflow", "start", "--type", TURN_WORKFLOW, "--task-queue", queue, "-w", turn)
    wait_for(lambda: turn in treadle.temporal("workflow", "list").out)

    treadle.start_worker()
    assert "TERMINATED" in treadle.temporal("workflow", "describe", "-w", turn, "-o", "json").out
