"""Histories that earlier releases recorded still replay."""

import gzip
import json

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from tests.support import need_python_311
from tests.workflows.record import HISTORIES
from treadle.host.worker import RUNNER, WORKFLOWS
from treadle.workflows import clock
from treadle.workflows.pool import StandingPool

RECORDINGS = sorted(HISTORIES.glob("*.json.gz"))


def histories_in(path):
    recorded = json.loads(gzip.decompress(path.read_bytes()))
    return [WorkflowHistory.from_json(one["id"], one["history"]) for one in recorded]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
async def test_a_recorded_run_replays(path):
    if path.name.startswith(("v1-paused", "v2-paused")):
        need_python_311()
    # Debug mode only lifts the two-second limit on a step, which a busy machine can pass.
    replayer = Replayer(
        workflows=[*WORKFLOWS, StandingPool],
        workflow_runner=RUNNER,
        data_converter=pydantic_data_converter,
        debug_mode=True,
    )
    for history in histories_in(path):
        assert (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure is None


def test_the_recordings_end_in_every_way_that_a_run_can():
    endings = {h.events[-1].WhichOneof("attributes") for path in RECORDINGS for h in histories_in(path)}
    ways = ("completed", "failed", "continued_as_new")
    assert endings >= {f"workflow_execution_{way}_event_attributes" for way in ways}


async def test_replay_notices_a_change_that_is_not_behind_a_patch(monkeypatch):
    async def keep_no_time(run, cap):
        await workflow.wait_condition(lambda: False)

    monkeypatch.setattr(clock, "_runs_out", keep_no_time)
    replayer = Replayer(
        workflows=WORKFLOWS,
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=pydantic_data_converter,
    )
    with pytest.raises(workflow.NondeterminismError):
        await replayer.replay_workflow(histories_in(RECORDINGS[0])[0])
