"""What is offered in the states that the browser tests do not reach."""

import asyncio

import pytest

from tests.support import wait_for
from treadle.client.control import Control
from treadle.client.offers import offers_for
from treadle.client.resuming import spent_caps
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.request import RunRequest
from treadle.protocol.status import Status

CAPS = {"max_iterations": 5, "max_tokens_total": 1_000, "max_cost_usd": 2, "max_wall_clock_hours": 1}


@pytest.mark.parametrize(
    ("status", "given", "floors"),
    [
        ({"reason": "killed", "iter": 4, "cost_usd": 1.99}, {}, {}),
        ({"reason": "killed", "max_cost_usd": 0}, {}, {}),
        ({"reason": "killed", "cost_usd": 1.5}, {"max_cost_usd": "1"}, {"cost": "$1.50"}),
        ({"reason": "blocked", "iter": 5}, {}, {"iterations": "5"}),
        ({"reason": "cost_cap", "cost_usd": 1.9, "iter": 5}, {}, {"cost": "$2.00", "iterations": "5"}),
        ({"reason": "cost_cap", "cost_usd": 1.9}, {"max_cost_usd": "$2"}, {"cost": "$2.00"}),
        ({"reason": "cost_cap", "cost_usd": 1.9}, {"max_cost_usd": "null"}, {}),
        ({"reason": "cost_cap", "max_cost_usd": 0}, {}, {"cost": "$0.00"}),
        ({"reason": "token_cap", "tokens_used": 900}, {"max_iterations": "9"}, {"tokens": "1,000"}),
        ({"reason": "token_cap", "tokens_used": 900}, {"max_tokens_total": "2k"}, {}),
        ({"reason": "time_cap", "elapsed_s": 3_601}, {}, {"hours": "1.01"}),
    ],
)
def test_a_cap_is_spent_until_it_is_raised_past_what_halted_the_run(status, given, floors):
    halted = Status(loop_id="r", state="halted", **CAPS | status)
    assert {cap.noun: cap.floor for cap in spent_caps(halted, CapChanges(**given))} == floors


def test_a_run_whose_host_elsewhere_is_gone_can_be_killed_but_not_resumed(treadle, monkeypatch):
    async def start():
        await (await Control.open()).start(
            RunRequest(), Status(loop_id=treadle.id, queue="treadle-elsewhere")
        )

    async def offers_once_orphaned():
        control = await Control.open()
        status = await control.status(treadle.id)
        return status.state == "orphaned" and await offers_for(control, status)

    monkeypatch.setenv("TEMPORAL_ADDRESS", treadle.address)
    asyncio.run(start())
    offers = wait_for(lambda: asyncio.run(offers_once_orphaned()))
    assert set(offers.actions) == {"steer", "answer", "kill"} and "when a worker takes it" in offers.obstacle
    treadle.temporal("workflow", "terminate", "-w", treadle.id)
