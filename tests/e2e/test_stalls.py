"""A server or a machine that stands still, and a provider that is down."""

import asyncio
import json
import sys
from contextlib import suppress
from datetime import datetime

import pytest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from tests.e2e.harness import COUNTING_AGENT, count_reaches, stalled
from tests.e2e.scripted import BUILT_IN, gated, notices
from tests.fakes.messages import FakeMessages, bash, http_error, say, steps
from tests.support import wait_for

# Longer than Temporal waits for a heartbeat.
STALL_SECONDS = 12
ONE_CALL = f"""{sys.executable} - <<'END' && {COUNTING_AGENT}
import json, os, urllib.request as http
body = {{"model": "claude-sonnet-4-5", "max_tokens": 99, "messages": [{{"role": "user", "content": "Hi."}}]}}
headers = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}}
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
http.urlopen(http.Request(url, json.dumps(body).encode(), headers))
END"""


@pytest.mark.long
def test_an_agent_works_on_through_a_stalled_server_and_is_rejoined(treadle_alone):
    treadle, (gate, wait) = treadle_alone, gated(treadle_alone)
    agent = f"echo start >> {gate}/log; {COUNTING_AGENT}; {wait}"
    run = treadle.project(agent=agent, checks=[count_reaches(1)], sandbox={"write": [str(gate)]}).start_run()
    wait_for((gate / "log").exists)

    turn = f"{treadle.id}/iteration-1"

    def attempt():
        described = treadle.temporal("workflow", "describe", "-w", turn, "-o", "json")
        [pending] = json.loads(described.out)["pendingActivities"]
        return pending

    async def give_up_on(activity_id):
        client = await Client.connect(treadle.address)
        handle = client.get_async_activity_handle(workflow_id=turn, run_id=None, activity_id=activity_id)
        with suppress(RPCError):
            await handle.fail(ApplicationError("No heartbeat."))

    stalled(treadle.processes("start-dev"), STALL_SECONDS)
    # A waking server may read a heartbeat before its timer, so make sure that an attempt is lost.
    asyncio.run(give_up_on(attempt()["activityId"]))
    wait_for(lambda: (now := attempt())["attempt"] > 1 and now["state"].endswith("STARTED"))
    (gate / "open").touch()

    run.finish().halted("accepted", 0)
    assert (gate / "log").read_text() == "start\n" and not notices(treadle, "crash")


@pytest.mark.long
def test_the_time_that_a_machine_sleeps_counts_against_no_cap(treadle_alone):
    budget = {"max_wall_clock_hours": "10s", "max_minutes_per_iteration": "11s"}
    treadle = treadle_alone.project(agent="sleep 600", budget=budget)
    run = treadle.start_run()
    wait_for(treadle.sleepers)
    stalled(treadle.processes(), STALL_SECONDS)

    result = run.finish()
    halt = result.halted("time_cap", 3)
    began, ended = (datetime.fromisoformat(time) for time in (halt["started_at"], halt["time"]))
    assert (ended - began).total_seconds() - STALL_SECONDS >= halt["elapsed_s"] - 0.5 >= 9.5
    assert [event["ending"] for event in result.of("iter_completed")] == ["stopped"]


@pytest.mark.parametrize("agent", [BUILT_IN, {"command": ONE_CALL}], ids=["built-in", "outside"])
def test_an_outage_is_waited_out_through_a_crash_within_one_iteration(treadle, agent):
    work, down = steps(bash("echo 1 >> count.txt"), say("Done.")), [True]

    def script(request):
        has_worked = request.step or agent is not BUILT_IN
        return http_error(529, "overloaded_error") if down and has_worked else work(request)

    treadle.project(agent=agent | {"retries": 0, "patience": "10m"}, checks=[count_reaches(1)])
    with FakeMessages(script) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        run = treadle.start_run("--max-iterations=1")
        wait_for(lambda: len(fake.requests) > 4 and "529" in treadle.status()["detail"])
        run.crash()
        down.clear()
        treadle.resume().halted("accepted", 0)

    assert treadle.delivered("count.txt") == "1" and len(notices(treadle, "Waiting up to 10m")) == 1


def test_an_outage_that_outlasts_the_patience_halts_the_run_and_a_lower_rung_does_not_wait(treadle):
    lower, top = BUILT_IN | {"retries": 0, "patience": "1h"}, BUILT_IN | {"retries": 0, "patience": "2s"}
    treadle.project(agent=lower, escalation={"agents": [top]})
    with FakeMessages(lambda request: http_error(503)) as fake:
        halt = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url}).halted("provider_error", 7)

    assert halt["iter"] == 2 and "all of agent.patience (2s)" in halt["detail"]


def test_an_outage_gives_the_turn_no_fresh_time(treadle):
    def script(request):
        if request.step == 1 and len(fake.requests) == 2:
            return http_error(503)
        return bash("sleep 3; echo step >> count.txt")

    budget = {"max_minutes_per_iteration": "5.9s", "max_iterations": 1}
    treadle.project(agent=BUILT_IN | {"retries": 0, "patience": "1m"}, checks=["false"], budget=budget)
    with FakeMessages(script) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})

    [completed] = result.of("iter_completed")
    assert completed["ending"] == "limit" and completed["diff"]["insertions"] < 2
