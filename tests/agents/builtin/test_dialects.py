"""`kind: openai` behaves as `kind: anthropic` does, over both of its APIs."""

import pytest

from tests.agents.builtin.rig import AGENTS, drive, events
from tests.fakes.messages import (
    bash,
    cut_stream,
    error_mid_stream,
    greedy,
    http_error,
    say,
    steps,
    stopping,
    think,
    tool,
)
from treadle.agents.builtin.dialects import chat
from treadle.agents.builtin.dialects.choice import dialect_of
from treadle.agents.builtin.model import call_model
from treadle.agents.session import handoff_of
from treadle.agents.transcripts import transcript
from treadle.prd.schema import Agent
from treadle.protocol.ending import How
from treadle.storage.meter import spend_of

both = pytest.mark.parametrize("api", ["chat", "responses"])
NOTE = tool("handoff", status="done", summary="Mended.")


@both
async def test_it_thinks_calls_tools_survives_bad_calls_and_is_billed_exactly(serve, begin, api):
    script = steps(
        think("Look.") + say("Editing.") + bash("echo “three” >> app.py") + bash("cat app.py"),
        tool("bash", raw_arguments='{"command": "\\ud800"}')
        + tool("bash", raw_arguments="{command: touch ran}"),
        stopping(bash("touch ran"), "max_tokens"),
        stopping(think("Hm."), "max_tokens"),
        NOTE,
    )
    fake = serve(script, api)
    session = await begin({"agent": {**AGENTS[api], "effort": "High"}})
    assert (await drive(session)).how == How.FINISHED

    told = [request.last_result for request in fake.requests]
    assert told[1] == "<tool_output>\none\ntwo\n“three”\n</tool_output>\nExit code 0."
    assert "not a valid JSON object" in told[2]
    assert "cut this call off" in told[3]
    assert not (session.copy.root / "ran").exists()
    assert handoff_of(session.journal).summary == "Mended."
    spend, body = spend_of(session.journal), fake.requests[0].body
    assert (spend.tokens, spend.cost, spend.cost_status) == (fake.billed_tokens, fake.billed_cost, "exact")
    assert spend.cache_read > 0
    assert (body["reasoning_effort"] if api == "chat" else body["reasoning"]["effort"]) == "high"
    assert {call.provider for call in events(session, "model_call")} == {"openai"}
    assert [passage.text for passage in transcript(session.journal)[:2]] == ["Look.", "Editing."]


@both
async def test_each_fault_has_the_outcome_that_it_has_over_messages(serve, begin, api):
    touch = bash("touch ran")
    faults = [
        (http_error(429, "rate_limit_exceeded", 7), 7, None, False),
        (http_error(429, "insufficient_quota"), None, How.PROVIDER_REFUSED, False),
        (http_error(400, "context_length_exceeded"), None, How.LIMIT, False),
        (cut_stream(touch), 0, None, True),
        (error_mid_stream(touch, "server_error"), 0, None, True),
        (stopping(touch, "refusal"), None, How.ERRORED, True),
    ]
    fake = serve(lambda request: faults[len(fake.requests) - 1][0], api)
    session = await begin({"agent": AGENTS[api]})
    for attempt, (_, wait, how, charged) in enumerate(faults):
        before = spend_of(session.journal).cost
        taken = await call_model(session, 0, attempt)
        assert (taken.retry_after, taken.ending and taken.ending.how, taken.tool_calls) == (wait, how, ())
        assert (spend_of(session.journal).cost > before) == charged
    assert spend_of(session.journal).cost >= fake.billed_cost


@both
async def test_the_cap_holds_against_a_greedy_model_at_a_token_a_byte(serve, begin, api):
    reply = greedy(think("Hm.") + tool("handoff", status="continue", summary='"é😀\\' * 100))
    fake = serve(lambda request: reply, api, bytes_per_token=1)
    ending = await drive(await begin({"agent": AGENTS[api]}, tokens=150_000))
    assert (ending.how, ending.short_of) == (How.ALLOWANCE, "tokens")
    assert 100_000 < fake.billed_tokens <= 150_000


async def test_another_server_gets_neither_the_key_nor_the_users_account(serve, begin, monkeypatch):
    fake = serve(steps(NOTE), "chat", key=None)
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-mine")
    agent = {**AGENTS["chat"], "base_url": fake.url.removesuffix("/v1")}
    assert (await drive(await begin({"agent": agent}))).how == How.FINISHED
    assert not {"authorization", "openai-organization"} & set(fake.requests[0].headers)
    assert fake.requests[0].body["max_tokens"] == 32_000


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({}, "/responses"),
        ({"model": "o3"}, "/responses"),
        ({"model": "gpt-oss:20b"}, "/chat/completions"),
        ({"model": "openai/gpt-5"}, "/chat/completions"),
        ({"model": "gpt-5", "api": "Chat"}, "/chat/completions"),
        ({"model": "my-deployment", "api": "responses"}, "/responses"),
    ],
)
def test_openais_own_models_are_asked_through_responses(keys, path):
    assert dialect_of(Agent(kind="openai", **keys)).api.path == path


def answer_of(*deltas):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    return chat._answer([*events, {"choices": [{"finish_reason": "stop"}]}])


@pytest.mark.parametrize(
    "marks",
    [
        ({"index": 0, "id": "a"}, {"index": 0, "id": "b"}),
        ({"id": "a"}, {"id": "b"}),
        ({"index": 0}, {"index": 1}),
    ],
)
def test_calls_are_told_apart_however_a_server_marks_them(marks):
    pieces = [
        {**mark, "function": {"name": "bash", "arguments": f'{{"n": {n}}}'}} for n, mark in enumerate(marks)
    ]
    calls = answer_of(*({"tool_calls": [piece]} for piece in pieces)).calls
    assert [call.input for call in calls] == [{"n": 0}, {"n": 1}]
    assert len({call.id for call in calls}) == 2


def test_signed_thinking_that_comes_in_pieces_is_kept_whole():
    block = {"type": "reasoning.text", "index": 0}
    pieces = [{"text": "Lo", "signature": ""}, {"text": "ok."}, {"signature": "s"}]
    deltas = [{"reasoning": one.get("text"), "reasoning_details": [block | one]} for one in pieces]
    (thinking,) = answer_of(*deltas).blocks
    assert thinking.thinking == "Look."
    assert thinking.echo == {"reasoning_details": [block | {"text": "Look.", "signature": "s"}]}
