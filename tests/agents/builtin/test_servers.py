"""What the agent runs in the background, and the images that it looks at."""

import asyncio
import base64
import json

import pytest

from tests.agents.builtin.rig import AGENTS, crash_at, drive, events
from tests.fakes.messages import bash, http_error, steps, tool
from tests.process.boxes import alive_in
from tests.support import wait_for
from treadle.activities import turn
from treadle.agents.builtin.model import call_model
from treadle.agents.builtin.tools import call_tool
from treadle.protocol.activities import StepCall
from treadle.protocol.ending import How

SANDBOXED = {"sandbox": {"mode": "required"}}
NOTE = tool("handoff", status="done", summary="Seen.")
START = tool("bash", command="echo $$ > $TMPDIR/pid; exec sleep 600", background=True, timeout=0.01)
LOOK = bash("until kill -0 $(cat $TMPDIR/pid); do sleep 0.02; done; echo found")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def view(path):
    return tool("str_replace_based_edit_tool", command="view", path=path)


def told_it_is_gone(fake):
    return [request.step for request in fake.requests if "background is gone" in request.last_text]


async def test_a_server_is_there_for_the_next_calls_and_ends_with_the_turn(serve, begin):
    fake = serve(steps(START, LOOK + view("app.py"), NOTE))
    session = await begin(SANDBOXED)
    for step, calls in enumerate([1, 2, 1]):
        await call_model(session, step, 0)
        for index in range(calls):
            await call_tool(session, step, index, None)
    assert alive_in(session.copy.root)

    session.journal.put("assignment", session.assignment)
    last = StepCall(run_id="test-run", iteration=1, role="work", step=3, deadline=session.deadline)
    no_pools = None
    assert (await turn.call_model(no_pools, session.folder, last)).ending.how == How.FINISHED

    assert not alive_in(session.copy.root)
    found, viewed = fake.requests[2].results
    assert "found" in found["content"] and "1\tone" in viewed["content"]
    assert "$TMPDIR/server-0-0.log" in fake.requests[1].last_result
    assert events(session, "tool_call")[0].label == "$ echo $$ > $TMPDIR/pid; exec sleep 600 &"
    assert told_it_is_gone(fake) == []


async def test_a_server_dies_with_the_worker_and_the_agent_is_told_once(serve, begin):
    fake = serve(steps(START, LOOK, bash("true"), NOTE))
    session = await begin(SANDBOXED)
    crash_at("tool:recorded@2")
    await asyncio.to_thread(wait_for, lambda: not alive_in(session.copy.root))
    assert (await drive(session)).how == How.FINISHED
    assert told_it_is_gone(fake) == [2]


@pytest.mark.parametrize("api", AGENTS)
async def test_the_model_is_shown_an_image_by_its_content_and_not_its_name(serve, begin, api):
    fake = serve(steps(view("shot.txt") + view("huge.png") + view("app.py"), NOTE), api)
    session = await begin({"agent": AGENTS[api], **SANDBOXED})
    (session.copy.root / "shot.txt").write_bytes(base64.b64decode(PIXEL))
    (session.copy.root / "huge.png").write_bytes(base64.b64decode(PIXEL).ljust(4_000_000))
    assert (await drive(session)).how == How.FINISHED
    sent = json.dumps(fake.requests[-1].body)
    assert (sent.count(PIXEL), sent.count("image/png"), "Make a smaller copy" in sent) == (1, 1, True)


async def test_a_model_with_no_eyes_goes_on_without_the_image(serve, begin):
    def script(request):
        if PIXEL in json.dumps(request.body):
            return http_error(404, message="No endpoints found that support image input")
        return steps(view("shot.png"), NOTE)(request)

    fake = serve(script, "chat")
    session = await begin({"agent": AGENTS["chat"]})
    (session.copy.root / "shot.png").write_bytes(base64.b64decode(PIXEL))
    assert (await drive(session)).how == How.FINISHED
    assert [request.step for request in fake.requests] == [0, 1, 1, 2]
    assert "not shown" in fake.requests[2].last_result
