"""What the real ACP agents of the conformance suite cannot be made to do."""

import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from acp.schema import ToolCallUpdate

from tests.agents.seen import events, passages
from tests.support import DUMMY_KEY, wait_for
from treadle.agents.approvals import Approvals, hand_over
from treadle.agents.gate import ruling_on
from treadle.agents.outside.acp.calls import Call
from treadle.agents.outside.runner import run_outside
from treadle.agents.session import handoff_of
from treadle.prd.schema import Policy
from treadle.protocol.ending import OUT_OF_TIME, How
from treadle.protocol.steps import Decision

FILES = {"agent.py": Path(__file__).with_name("scripted_acp.py").read_text()}


def agent(*acts, **keys):
    return {"kind": "acp", "command": "python -I -S agent.py", "args": [json.dumps(acts)], **keys}


def shell(command):
    return {"toolCallId": command, "title": "Run", "kind": "execute", "rawInput": {"command": command}}


def done(call):
    return {"update": {**call, "sessionUpdate": "tool_call", "status": "completed", "rawOutput": "It ran."}}


def chunk(kind, text):
    return {"update": {"sessionUpdate": f"agent_{kind}_chunk", "content": {"type": "text", "text": text}}}


def under(session, **policy):
    return replace(session, prd=session.prd.but(policy=Policy(**policy)))


@pytest.fixture
def take_turn(iteration):
    async def take(agent, policy=None, **options):
        session = await iteration(agent, files=FILES, sandbox="off", **options)
        session = under(session, **policy or {})
        return session, await run_outside(session)

    return take


def heard(session):
    return [json.loads(line) for line in (session.copy.root / "heard.jsonl").read_text().splitlines()]


async def test_its_steps_are_on_record_its_requests_are_judged_and_it_gets_no_services(take_turn, capfd):
    acts = [
        chunk("thought", "Hm."),
        *(chunk("message", half) for half in (f"The key is {DUMMY_KEY[:9]}", f"{DUMMY_KEY[9:]}.")),
        {"update": {"sessionUpdate": "from_the_future"}},
        {"call": "fs/write_text_file", "path": "/tmp/x", "content": ""},
        {"call": "terminal/create", "command": "ls"},
        *({"ask": shell("ls")}, done(shell("ls"))),
        *({"ask": shell("/bin/git push")}, {"result": {"stopReason": "cancelled"}}),
        done(shell("git push origin")),
        chunk("message", "Went on."),
    ]
    session, ending = await take_turn(agent(*acts, model="claude-sonnet-5-5"), {"deny": ["git push"]})

    assert ending.how is How.FINISHED
    prompt, *answers, explanation = heard(session)
    assert "Two tests fail: “é”." in prompt
    assert answers == [-32601, None, "allow_once", "reject_once"]
    assert "The rule `git push` forbids it." in explanation and not explanation.startswith("/")
    assert [(call.label, call.gate, call.failed) for call in events(session, "tool_call")] == [
        ("ls", "allowed", False),
        ("/bin/git push", "denied", True),
        ("git push origin", "allowed", False),
    ]
    other_model, unasked = (notice.text for notice in events(session, "notice"))
    assert other_model == "The agent does not offer claude-sonnet-5-5, and uses own."
    assert "did not ask before `git push origin`" in unasked
    assert [step.text for step in events(session, "step")][:2] == ["The key is [redacted].", "execute: ls"]
    assert (passages(session, "thinking"), handoff_of(session.journal).summary) == (["Hm."], "Went on.")
    assert capfd.readouterr().err == ""


DIFF = {"type": "diff", "path": "db/1.sql", "oldText": "a\n" * 900 + "b", "newText": "a\n" * 900 + "c"}


@pytest.mark.parametrize(
    ("call", "rule", "shown"),
    [
        ({"kind": "execute", "title": "git push"}, "git push", "git push"),
        ({"kind": "execute", "rawInput": {"command": ["git", "push", "a b"]}}, "git push", "git push 'a b'"),
        ({"kind": "read", "rawInput": {"command": ["/bin/bash", "-lc", "git push"]}}, "git push", "git push"),
        ({"kind": "edit", "content": [DIFF]}, "edit db/*", " a\n-b\n+c"),
        ({"kind": "edit", "rawInput": {"command": "create", "path": "x/../db/2"}}, "edit db/*", '"create"'),
        ({"kind": "move", "locations": [{"path": "a"}, {"path": "db/a"}]}, "edit db/*", "move a, db/a"),
        ({"kind": "read", "rawInput": {"filePath": "a.pem"}}, "view *.pem", "view a.pem"),
        (
            {"kind": "fetch", "title": "Get", "rawInput": {"url": "http://a.test/"}},
            "fetch *a.test*",
            "a.test",
        ),
        ({"title": "query", "rawInput": {"sql": "drop table a"}}, "*DROP TABLE*", "drop table a"),
    ],
)
async def test_a_request_is_put_in_the_terms_of_the_rules(iteration, call, rule, shown):
    session = under(await iteration(agent(), sandbox="off"), confirm=[rule], allow=["ls"])
    known = Call("1")
    known.take(ToolCallUpdate.model_validate({"toolCallId": "1", **call}))
    assert ruling_on(session, known.wish).rule == rule
    assert shown in known.wish.text and len(known.wish.text) < 200


async def test_a_reviewer_may_edit_only_its_handoff(take_turn):
    edit = {"toolCallId": "1", "kind": "edit", "locations": [{"path": "HANDOFF"}]}
    acts = json.dumps([{"ask": edit}, {"ask": edit | {"toolCallId": "2", "locations": [{"path": "a"}]}}])
    command = f"""acts='{acts}'; python -I -S agent.py "${{acts/HANDOFF/$TREADLE_HANDOFF_FILE}}" """
    session, _ = await take_turn({"kind": "acp", "command": command}, role="review")
    assert heard(session)[1:3] == ["allow_once", "reject_once"]


@pytest.mark.parametrize(
    ("started", "how", "detail"),
    [
        (agent({"result": {"stopReason": "max_turn_requests"}}), How.LIMIT, "its own limit on steps"),
        (agent({"result": {"stopReason": "bored"}}), How.ERRORED, "not valid ACP"),
        (agent({"error": {"code": -32000, "message": "Log in."}}), How.PROVIDER_REFUSED, "a sign-in.*Log in"),
        (agent({"exit": "Out of memory"}), How.ERRORED, "with 1: Welcome! Out of memory. It had not ended"),
        ({"kind": "acp", "command": "no-such-agent"}, How.ERRORED, "127.*not found.*as an ACP server"),
    ],
    ids=range(5),
)
async def test_an_ending_says_why(take_turn, started, how, detail):
    _, ending = await take_turn(started)
    assert ending.how is how and re.search(detail, ending.detail), ending


async def test_a_silent_agent_runs_out_of_time(take_turn):
    _, ending = await take_turn({"kind": "acp", "command": "sleep 600"}, seconds=0.3)
    assert ending == OUT_OF_TIME


async def test_the_iterations_time_stands_still_while_a_person_decides(iteration):
    async def decide_slowly(signal, request):
        left.append(session.seconds_left)
        await asyncio.sleep(0.4)
        left.append(session.seconds_left)
        hand_over(session.journal, Decision(request=request.id, approved=True, actor="Ann"))

    left, asks = [], {"ask": shell("touch risky")}
    session = await iteration(agent(asks, asks, done(shell("touch risky"))), files=FILES, sandbox="off")
    session = replace(under(session, confirm=["touch"]), approvals=Approvals(session.journal, decide_slowly))
    assert (await run_outside(session)).how is How.FINISHED
    assert [(call.gate, call.actor) for call in events(session, "tool_call")] == [("approved", "Ann")]
    before, after = left
    assert after == pytest.approx(before, abs=0.2)


def test_a_crash_withdraws_a_request_and_it_is_asked_anew(treadle):
    def waiting():
        return [request["id"] for request in treadle.status()["approvals"]]

    acts = {"ask": shell("touch risky")}, {"run": "touch done"}
    treadle.project(
        FILES,
        agent=agent(*acts),
        checks=["cat done"],
        policy={"confirm": ["touch risky"]},
        budget={"max_iterations": 1},
    )
    running = treadle.start_run()
    wait_for(lambda: treadle.events("approval_requested") and waiting() == ["1.1"])
    running.crash()

    running = treadle.start("resume", treadle.id, "--json")
    wait_for(lambda: treadle.events("approval_requested")[1:] and waiting() == ["1.2"])
    assert treadle("deny", treadle.id).code == 0

    running.finish().halted("accepted", 0)
    assert '"reject_once"' in treadle.delivered("heard.jsonl")
    decided = [
        (one["action"], one["text"], one["actor"] == "a restart") for one in treadle.events("intervention")
    ]
    assert [one for one in decided if one[0] == "deny"] == [("deny", "1.1", True), ("deny", "1.2", False)]
