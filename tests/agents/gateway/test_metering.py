import asyncio
from decimal import Decimal

import pytest

from tests.agents.gateway.calls import PATHS, every_api, request, streamed_or_not
from tests.agents.seen import events
from tests.fakes.messages import greedy, hang, say, stopping, uncounted
from tests.support import DUMMY_KEY, wait_for
from treadle.agents.models.api import Reading
from treadle.agents.models.openai import ChatCompletions
from treadle.protocol.ending import How


@every_api
@streamed_or_not
async def test_a_call_is_forwarded_with_the_real_key_and_settled_at_the_bill(rig, api, stream):
    at = await rig(api, lambda request: say("Hi"))
    for turns in (["é" * 5_000], ["é" * 5_000, "Hi", "Again"]):
        response = await at.call(turns=turns, stream=stream, cache_control={"type": "ephemeral", "ttl": "1h"})
        assert response.status_code == 200

    assert (at.spend.cost, at.spend.tokens) == (at.fake.billed_cost, at.fake.billed_tokens)
    assert at.spend.cache_read > 0
    assert at.spend.cost_status == "exact"
    sent = str(at.fake.requests[0].headers)
    assert DUMMY_KEY in sent
    assert at.gateway.token not in sent
    calls = events(at.session, "model_call")
    assert [(call.iter, call.error) for call in calls] == [(3, None), (3, None)]
    assert sum(call.usage.tokens for call in calls) == at.fake.billed_tokens


async def test_claudes_long_cache_is_reserved_and_charged_behind_a_proxy_too(rig):
    agent = {"prices": {"input": 2, "output": 10, "cache_read": "0.1"}}
    at = await rig("chat", lambda request: greedy(), agent=agent, fake={"bytes_per_token": 1}, cost="0.3")
    mark = {"type": "ephemeral", "ttl": "1h"}
    await at.call(turns=["x" * 50_000], limit=None, model="anthropic/claude-sonnet-5.5", cache_control=mark)
    assert Decimal("0.29") < at.fake.billed_cost == at.spend.cost <= Decimal("0.3")


@every_api
@pytest.mark.parametrize("cap", [{"cost": "0.5"}, {"tokens": 50_000}], ids=["cost", "tokens"])
async def test_a_greedy_model_comes_within_one_input_of_the_cap_and_never_passes_it(rig, api, cap):
    at = await rig(api, lambda request: greedy(say("More")), fake={"bytes_per_token": 1}, **cap)
    turns = ["x" * 500]
    while (response := await at.call(turns=turns, limit=None, stream=True)).status_code == 200:
        turns += ["More", "y" * 100]

    assert response.status_code == (402 if api == "messages" else 429)
    assert response.headers["x-should-retry"] == "false"
    assert (at.ending.how, at.ending.short_of) == (How.ALLOWANCE, *cap)
    if "cost" in cap:
        assert Decimal("0.497") < at.fake.billed_cost <= Decimal("0.5")
    else:
        assert 49_000 < at.fake.billed_tokens <= 50_000


async def test_a_thinking_budget_is_lowered_with_the_output_limit(rig):
    at = await rig("messages", lambda request: say("Hi"), tokens=3_000)
    thinking = {"type": "enabled", "budget_tokens": 8_000}
    assert (await at.call(model="claude-haiku-4-5", limit=16_000, thinking=thinking)).status_code == 200
    assert at.fake.requests[0].body["thinking"]["budget_tokens"] < at.fake.requests[0].max_tokens < 3_000


@every_api
async def test_a_long_conversation_is_not_refused_for_its_size_in_bytes(rig, api):
    at = await rig(api, lambda request: say("Hi"), tokens=60_000)
    turns = ["x" * 40_000]
    for _ in range(3):
        assert (await at.call(turns=turns, cache_control={"type": "ephemeral"})).status_code == 200
        turns += ["Hi", "y" * 20_000]


@every_api
async def test_calls_at_once_wait_for_each_other_and_none_is_cut_short(rig, api):
    at = await rig(api, lambda request: hang(say("Hi")), tokens=25_000)
    calls = asyncio.gather(*(at.call(limit=10_000, stream=True) for _ in range(20)))
    await asyncio.to_thread(wait_for, lambda: len(at.fake.requests) == 2)
    at.fake.release()
    assert [response.status_code for response in await calls] == [200] * 20
    assert {request.max_tokens for request in at.fake.requests} == {10_000}


@every_api
async def test_greedy_calls_at_once_share_the_allowance(rig, api):
    at = await rig(api, lambda request: greedy(say("More")), cost="0.35")
    responses = await asyncio.gather(*(at.call(limit=10_000) for _ in range(12)))
    assert sum(response.status_code == 200 for response in responses) >= 4
    assert Decimal("0.349") < at.fake.billed_cost <= Decimal("0.35")


@every_api
async def test_a_stream_is_passed_on_as_it_comes_and_settled_though_the_agent_hangs_up(rig, api):
    at = await rig(api, lambda request: hang(say("Hi"), mid_stream=True))
    async with at.client.stream("POST", PATHS[api], json=request(api, stream=True)) as response:
        assert b"data: " in await anext(response.aiter_bytes())
    assert at.spend.estimated
    at.fake.release()
    await asyncio.to_thread(wait_for, lambda: events(at.session, "model_call"))
    assert (at.spend.cost, at.spend.cost_status) == (at.fake.billed_cost, "exact")


@pytest.mark.parametrize("asked", [True, False])
async def test_a_chat_stream_has_a_usage_chunk_only_if_the_agent_asked_for_one(rig, asked):
    at = await rig("chat", lambda request: say("Hi"))
    response = await at.call(stream=True, stream_options={"include_usage": asked})
    assert ("prompt_tokens" in response.text) == asked
    assert response.text.endswith("data: [DONE]\n\n")
    assert at.spend.cost_status == "exact"


async def test_an_endpoint_of_the_users_own_needs_no_key_and_can_be_free(rig, provider, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    local = provider("openai", lambda request: say("Hi"), key=None)
    agent = {"base_url": local.url.removesuffix("v1"), "prices": {"input": 0, "output": 0}}
    at = await rig("chat", lambda request: say("Wrong endpoint"), agent=agent)
    assert "Hi" in (await at.call(model="my-model")).text
    assert "authorization" not in local.requests[0].headers
    assert (at.spend.cost_usd, at.spend.tokens) == (0, local.billed_tokens)


@pytest.mark.parametrize(("total", "output"), [(910, 900), (15, 5), (0, 5), (None, 5)])
def test_reasoning_that_only_the_total_counts_is_output(total, output):
    reading, counts = Reading(), {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": total}
    ChatCompletions().read(reading, {"usage": counts})
    assert (reading.usage.input, reading.usage.output) == (10, output)


async def test_a_server_that_reports_no_usage_stays_charged(rig):
    at = await rig("messages", lambda request: uncounted(say("Hi")))
    assert (await at.call()).status_code == 200
    assert at.spend.cost > at.fake.billed_cost
    assert at.spend.cost_status == "estimated"


@pytest.mark.parametrize(("api", "rewrites"), [("messages", False), ("responses", False), ("chat", True)])
async def test_an_agent_gets_three_quarters_of_its_limit_through_two_cache_misses(rig, api, rewrites):
    gateway = await rig(api, lambda request: say("So."), tokens=800_000, limit=200_000)
    turns, cached = ["Hello"], {"cache_control": {"type": "ephemeral"}} if api == "messages" else {}
    for step in range(20):
        if step in (6, 7):
            gateway.fake.expire_cache()
        # An agent may change an early message, which no cache survives either.
        turns[0] += "!" * (rewrites and step == 6)
        if (await gateway.call(turns=turns, limit=32_000, **cached)).status_code != 200:
            break
        turns += ["So.", f"{step} {'word ' * 16_000}"]
    assert (gateway.ending.how, gateway.ending.short_of) == (How.ALLOWANCE, None)
    assert 150_000 <= gateway.session.meter.used <= 200_000
    assert gateway.spend.tokens == gateway.fake.billed_tokens > 350_000


@pytest.mark.parametrize(
    ("kind", "api", "asked"), [("claude-code", "messages", 128_000), ("codex", "responses", None)]
)
async def test_a_program_gets_32000_tokens_an_answer_and_twice_that_after_a_cut(rig, kind, api, asked):
    gateway = await rig(
        api, lambda request: stopping(say("So"), "max_tokens"), agent={"kind": kind, "command": None}
    )
    for _ in range(2):
        await gateway.call(limit=asked)
    assert [request.max_tokens for request in gateway.fake.requests] == [32_000, 64_000]
