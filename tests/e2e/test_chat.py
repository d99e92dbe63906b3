"""A chat agent hands over jobs through `treadle mcp`, and gets no more than the user allowed."""

import asyncio
import json
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest
from mcp import Client, StdioServerParameters

from tests.e2e.harness import TREADLE, count_reaches
from tests.fakes.messages import FakeMessages, greedy, say, tool
from tests.manual import commands, first_column, section
from tests.support import need, wait_for, write_files

SECRET = "the-hidden-answer"


class Chat:
    def __init__(self, client):
        self.client, self.heard = client, ""

    async def __call__(self, tool, **arguments):
        """The answer, or the text of a refusal."""
        result = await self.client.call_tool(tool, arguments)
        self.heard += result.model_dump_json()
        return result.structured_content or result.content[0].text

    async def halted(self, run_id):
        while (status := await self("status", id=run_id, wait_seconds=50))["state"] != "halted":
            pass
        return status


@asynccontextmanager
async def chatting(treadle, *flags):
    command, *args = *TREADLE, "mcp", *flags
    server = StdioServerParameters(command=command, args=args, env=treadle.env, cwd=treadle.repo)
    async with Client(server) as client:
        yield Chat(client)


async def test_no_prd_repeat_or_crowd_of_starts_passes_the_ceiling_or_reads_a_holdout(treadle):
    write_files(treadle.path / "hidden", {"answer": SECRET})
    hidden = {"name": "hidden", "run": 'cat "$TREADLE_HOLDOUT/answer"; false', "holdout": "../hidden"}
    budget = {"max_cost_usd": None, "pool": "another"}
    treadle.project(agent={"kind": "anthropic"}, checks=[hidden], budget=budget)
    treadle.prd("slow.md", agent="sleep 600")
    treadle("pool", "set", treadle.id, "--per-day", "0.7")
    assert "--pool NAME or --no-pool" in treadle("mcp").err

    with FakeMessages(lambda request: greedy()) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        async with chatting(
            treadle, "--pool", treadle.id, "--max-cost-usd", "0.3", "--trust", "prd.md"
        ) as chat:
            tools = {one.name for one in (await chat.client.list_tools()).tools}
            assert tools == {
                u.partition("(")[0] for u in first_column(section("docs/reference.md", "MCP tools"))
            }
            assert tools == {"start", "status", "list", "steer", "kill", "report"}

            slow = (await chat("start", prd="slow.md"))["id"]
            both = await asyncio.gather(*(chat("start", prd="prd.md", max_cost_usd=n) for n in (99, 500)))
            assert [one["started"] for one in both] == [True, False] and both[0]["id"] == both[1]["id"]
            status = await chat.halted(first := both[0]["id"])
            assert (status["reason"], status["max_cost_usd"]) == ("cost_cap", 0.3)
            assert 0.2 < status["cost_usd"] == float(fake.billed_cost) <= 0.3
            assert (await chat("start", prd="prd.md")).items() >= {"id": first, "state": "halted"}.items()
            assert "belongs to another job" in await chat("start", prd="slow.md", id=first)

            await chat.halted((await chat("start", prd="prd.md", id=treadle.id))["id"])
            assert "Nothing was started" in await chat("start", prd="prd.md", id=f"{treadle.id}-more")
            assert Decimal("0.4") < fake.billed_cost <= Decimal("0.6")

            assert "**fails**" in await chat("report", id=treadle.id)
            [log, *_] = treadle.folder.glob("iterations/*/holdouts.log")
            assert "outside the repository" in await chat("start", prd=str(log))
            assert {first, slow} <= {run["id"] for run in (await chat("list", limit=200))["runs"]}
            assert SECRET in log.read_text() and SECRET not in chat.heard

            wait_for(treadle.sleepers)
            assert (await chat("steer", id=slow, text="Hurry."))["state"] == "running"
            assert (await chat("kill", id=slow, reason="Enough."))["reason"] == "killed"
            assert not treadle.sleepers() and "Hurry." in treadle("logs", slow).out
            assert "There is no run nobody" in await chat("status", id="nobody")


@pytest.mark.offline(uid=1000)
def test_claude_code_hands_over_a_job_that_outlives_it(treadle_alone):
    treadle, gate = treadle_alone, treadle_alone.path / "gate"
    need("claude"), gate.mkdir()
    agent = f"until test -e {gate}/open; do sleep 0.05; done; echo 1 >> count.txt"
    treadle.project(agent=agent, checks=[count_reaches(1)], sandbox={"read": [str(gate)]})
    make_pool, add, _ = commands(section("docs/triggers.md", "From a chat"))

    def script(request):
        if '"started"' in request.last_result or request.step > 30:
            return say(request.last_result)
        if "mcp__treadle__start" in request.tools:
            return tool("mcp__treadle__start", prd="prd.md", id=treadle.id)
        # Claude Code offers a server's tools only on request, and the search waits for it to connect.
        return tool("ToolSearch", query="select:mcp__treadle__start", max_results=1)

    with FakeMessages(script) as fake:
        treadle.env |= {"ANTHROPIC_BASE_URL": fake.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        treadle.env["MCP_TIMEOUT"] = "120000"
        chat = "claude --print 'Hand it over.' --allowedTools mcp__treadle"
        lines = f"{make_pool} >&2; {add} --trust prd.md >&2; {chat}"
        done = treadle.start(lines, program=["bash", "-ec"]).finish()

    assert '"started"' in done.out, (done.out, done.err)
    assert json.loads(done.out).items() >= {"id": treadle.id, "started": True}.items()
    (gate / "open").touch()
    [halt] = wait_for(lambda: treadle.events("loop_halt"))
    assert (halt["reason"], halt["max_cost_usd"], treadle.delivered("count.txt")) == ("accepted", 10, "1")
