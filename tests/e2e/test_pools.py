"""Runs that share a pool, judged by the provider's bill."""

import base64
import json
import signal
import sys
from decimal import Decimal

import pytest

from tests.e2e.harness import count_reaches
from tests.e2e.scripted import BUILT_IN
from tests.fakes.messages import FakeMessages, bash, greedy, steps
from tests.support import wait_for
from treadle.client.pools import read_pool, require_pool
from treadle.errors import TreadleError
from treadle.host.connect import connect
from treadle.prd.schema import Prd

# Eight calls at once through the gateway, and more until one is refused.
CALLER = """
import json, os, urllib.request
from concurrent.futures import ThreadPoolExecutor
body = {"model": "claude-sonnet-5-5", "max_tokens": 3000, "messages": [{"role": "user", "content": "Hi"}]}
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
call = urllib.request.Request(url, json.dumps(body).encode(), headers)
with ThreadPoolExecutor(8) as threads:
    while True:
        list(threads.map(lambda _: urllib.request.urlopen(call).read(), range(8)))
"""
CALLING = f"{sys.executable} caller.py"


def account(treadle, name):
    return next(pool for pool in treadle.json("pool", "list") if pool["name"] == name)


@pytest.mark.long
def test_the_wall_holds_through_crashes_a_raised_cap_and_the_end_of_the_pools_workflow(treadle):
    name = treadle.id
    treadle.project(agent=BUILT_IN, budget={"pool": name.upper(), "max_cost_usd": None})
    assert f"treadle pool set {name}" in treadle.run().err and not treadle.folder.exists()
    assert "$1.00" in treadle("pool", "set", name, "--per-day", "$1").out

    with FakeMessages(lambda request: greedy()) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        assert treadle.run(env={"TREADLE_FAULT": "borrow:done"}).code == -signal.SIGKILL
        assert account(treadle, name)["lent_usd"] > 0 == fake.billed_cost
        # The first repayment is of that loan, and the second of a call that was made.
        assert treadle.resume(env={"TREADLE_FAULT": "repay:done@2"}).code == -signal.SIGKILL
        halt = treadle.resume("--max-cost-usd", "500").halted("cost_cap", 3)

    pool = account(treadle, name)
    assert Decimal("0.9") < fake.billed_cost <= 1
    assert (pool["spent_usd"], pool["lent_usd"]) == (float(fake.billed_cost), 0)
    assert "There is room again at" in halt["detail"] and halt["shortfall"]["room_at"]
    assert [(one["cap"], one["pool"]) for one in treadle.events("budget_warning")] == [("pool", name)]
    refused = treadle.resume()
    assert refused.code == 3 and "left as it is" in refused.err and "--max-cost-usd" not in refused.err

    treadle.temporal("workflow", "terminate", "-w", f"pool:{name}")
    assert "was ended" in treadle.resume().err
    treadle("pool", "set", name, "--per-day", "2")
    assert account(treadle, name)["spent_usd"] == pool["spent_usd"]
    with FakeMessages(steps(bash("seq 2 > count.txt"))) as fake:
        halt = treadle.resume(env={"ANTHROPIC_BASE_URL": fake.url}).halted("accepted", 0)
    assert halt["shortfall"] is None


@pytest.mark.long
def test_triggered_runs_wait_without_a_host_and_then_race_for_a_sealed_pool(treadle_alone):
    treadle = treadle_alone
    treadle.env["TREADLE_ENCRYPTION_KEYS"] = base64.b64encode(bytes(32)).decode()
    # The reviewer does the spending.
    keys = {"checks": [count_reaches(1)], "review": {"command": CALLING}, "budget": {"pool": "nightly"}}
    treadle.project({"count.txt": "", "caller.py": CALLER}, **keys)
    treadle.prd("free.md", checks=[count_reaches(1)])
    treadle("pool", "set", "nightly", "--per-day", "0")

    def state_of(run_id):
        return treadle.json("status", run_id)

    with FakeMessages(lambda request: greedy()) as fake:
        treadle.start_worker("--max-runs", "2", env={"ANTHROPIC_BASE_URL": fake.url})
        request = json.dumps({"prd": str(treadle.repo / "prd.md"), "triggered": True})
        for run_id in ("dropped", "first", "second"):
            start = ("--type", "AutonomousAgentLoop", "-t", "treadle", "-w", run_id, "-i", request)
            treadle.temporal("workflow", "start", *start)
        wait_for(lambda: sum(bool(run["shortfall"]) for run in treadle.json("list")) == 3)
        assert "Waiting to start. The pool nightly" in state_of("first")["detail"]
        # They hold up no other run.
        treadle("submit", "free.md", "--id", "free")
        treadle("logs", "free", "-f", "--json").halted("accepted", 0)
        treadle("kill", "dropped")
        assert [path.name for path in (treadle.home / "runs").iterdir()] == ["free"]

        treadle("pool", "set", "nightly", "--per-day", "0.4")
        for run_id in ("first", "second"):
            assert treadle("logs", run_id, "-f", "--json").halted("cost_cap", 0)["shortfall"]

    assert Decimal("0.35") < fake.billed_cost <= Decimal("0.4")
    assert account(treadle, "nightly")["spent_usd"] == float(fake.billed_cost)
    assert state_of("dropped")["reason"] == "killed"
    stored = b"".join(file.read_bytes() for file in (treadle.home / "server").glob("temporal.db*"))
    assert b"pool:nightly" in stored and b"per_day" not in stored


async def test_nothing_starts_by_itself_without_a_pool_that_can_hold_its_agents(treadle, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", treadle.address)
    client, name = await connect(), treadle.id
    treadle("pool", "set", name, "--per-day", "5")

    def prd(**keys):
        return Prd.model_validate({"goal": "Go.", "acceptance_criteria": "true", **keys})

    assert await require_pool(client, prd(budget={"pool": "other"}), f" {name.upper()}") == name
    assert await require_pool(client, prd(), no_pool=True) is None
    login = {"kind": "codex", "auth": "login"}
    for words, keys, pool, no_pool in [
        ("--no-pool", {}, None, False),
        ("Leave one out", {"budget": {"pool": name}}, None, True),
        ("There is no pool", {}, "missing", False),
        ("`review.agent`: with `auth: login`", {"review": login}, name, False),
        ("no known price", {"agent": {"model": "mine"}, "budget": {"max_cost_usd": None}}, name, False),
        ("unmetered", {"sandbox": {"env": "OPENAI_API_KEY"}}, name, False),
    ]:
        with pytest.raises(TreadleError, match=words):
            await require_pool(client, prd(**keys), pool, no_pool=no_pool)


@pytest.mark.parametrize(
    "name, per_day", [("a b", "1"), ("", "1"), *(("a", x) for x in ("-1", "nan", "null", ""))]
)
def test_a_bad_name_or_limit_is_refused(name, per_day):
    with pytest.raises(TreadleError, match=r"cannot name a pool|--per-day takes"):
        read_pool(name, per_day)
