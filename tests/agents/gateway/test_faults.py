import asyncio
import socket

import pytest

from tests.agents.gateway.calls import every_api, streamed_or_not
from tests.agents.seen import events
from tests.fakes.messages import cut_stream, error_before_content, error_mid_stream, hang, http_error, say
from tests.support import DUMMY_KEY, wait_for
from treadle.protocol.ending import Ending, How
from treadle.protocol.spend import Spend


@every_api
async def test_a_passing_refusal_reaches_the_agent_as_it_is_and_costs_nothing(rig, api):
    replies = iter(
        [http_error(429, "rate_limit_error", retry_after=7, message="Over your usage limits."), say("Hi")]
    )
    at = await rig(api, lambda request: next(replies))
    response = await at.call()
    assert (response.status_code, response.headers["retry-after"], at.spend) == (429, "7", Spend())
    assert at.ending.how is How.PROVIDER_FAILED
    await at.call()
    assert at.ending.how is How.ERRORED


@every_api
async def test_a_fault_that_outlasts_the_retries_is_refused_for_good(rig, api):
    at = await rig(api, lambda request: http_error(503), agent={"retries": 2})
    statuses = [(await at.call()).status_code for _ in range(3)]
    assert statuses == [503, 503, 402 if api == "messages" else 429]
    assert at.gateway.health.overrule(Ending(how=How.FINISHED)).how is How.PROVIDER_FAILED


async def test_calls_that_fail_side_by_side_are_one_fault(rig):
    at = await rig("messages", lambda request: hang(http_error(503)), agent={"retries": 1})
    calls = asyncio.gather(*(at.call() for _ in range(4)))
    await asyncio.to_thread(wait_for, lambda: len(at.fake.requests) == 4)
    at.fake.release()
    assert [response.status_code for response in await calls] == [503] * 4


@pytest.mark.parametrize(
    ("api", "refusal"),
    [
        ("messages", http_error(401, "authentication_error", message=f"Bad key {DUMMY_KEY}")),
        ("messages", http_error(400, "invalid_request_error", message="Your credit balance is too low.")),
        ("messages", http_error(404, "not_found_error", message="model: claude-sonnet-5-5")),
        ("responses", http_error(429, "insufficient_quota")),
        ("chat", http_error(403, "permission_error")),
    ],
)
async def test_a_bad_key_no_credit_or_an_unknown_model_is_the_providers_refusal(rig, api, refusal):
    at = await rig(api, lambda request: refusal)
    response = await at.call()
    assert (at.ending.how, at.spend) == (How.PROVIDER_REFUSED, Spend())
    assert refusal.error["message"][:7] in at.ending.detail
    assert DUMMY_KEY not in response.text + at.ending.detail


@every_api
@streamed_or_not
async def test_an_answer_cut_short_stays_charged(rig, api, stream):
    at = await rig(api, lambda request: cut_stream(say("Half an answer")))
    await at.call(stream=stream)
    assert at.spend.cost > at.fake.billed_cost
    assert (at.spend.cost_status, at.ending.how) == ("estimated", How.PROVIDER_FAILED)


@every_api
async def test_an_error_in_mid_stream_is_passed_on_and_stays_charged(rig, api):
    at = await rig(api, lambda request: error_mid_stream(say("Half an answer")))
    assert "overloaded_error" in (await at.call(stream=True)).text
    assert at.spend.cost > at.fake.billed_cost
    assert "overloaded_error" in events(at.session, "model_call")[0].error


@pytest.mark.parametrize(
    ("api", "refusal"),
    [
        ("messages", http_error(400, "invalid_request_error", message="prompt is too long: 1000001 tokens")),
        ("chat", http_error(400, "context_length_exceeded")),
    ],
)
async def test_a_full_context_is_a_limit_and_no_error(rig, api, refusal):
    at = await rig(api, lambda request: refusal)
    assert (await at.call()).status_code == 400
    assert at.ending.how is How.LIMIT


async def test_a_provider_that_cannot_be_reached_costs_nothing(rig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        at = await rig("messages", None, agent={"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        assert (await at.call()).status_code == 502
    assert (at.spend, at.ending.how, at.ending.transient) == (Spend(), How.PROVIDER_FAILED, True)


@every_api
async def test_only_a_fault_that_waiting_can_mend_is_transient(rig, api):
    outages = [*map(http_error, (408, 429, 500, 529)), cut_stream(say("Half")), error_before_content()]
    faults = [http_error(400), http_error(422), error_before_content("invalid_request_error")]
    replies = iter(outages + faults)
    at = await rig(api, lambda request: next(replies), agent={"retries": 20})
    for reply in outages + faults:
        await at.call(stream=True)
        assert (at.ending.how, at.ending.transient) == (How.PROVIDER_FAILED, reply in outages), reply


async def test_an_address_that_is_no_url_is_named_and_costs_nothing(rig):
    at = await rig("chat", lambda request: say("Hi"), agent={"base_url": "http://127.0.0.1:PORT/v1"})
    await at.call()
    assert (at.ending.how, at.spend) == (How.PROVIDER_REFUSED, Spend())
    assert "http://127.0.0.1:PORT/v1 is not a URL" in at.ending.detail
