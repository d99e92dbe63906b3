import asyncio
import socket
import time
from email.utils import formatdate

import pytest

from tests.agents.builtin.rig import AGENTS, drive, events
from tests.fakes.messages import (
    bash,
    cut_stream,
    error_before_content,
    error_mid_stream,
    hang,
    http_error,
    say,
    steps,
    stopping,
)
from tests.support import DUMMY_KEY, wait_for
from treadle.agents.builtin.model import call_model
from treadle.protocol.ending import How
from treadle.protocol.halts import Halt, Reason
from treadle.storage.meter import spend_of
from treadle.storage.stop_marker import Stopped, request_stop


def in_turn(*replies):
    remaining = iter(replies)
    return lambda request: next(remaining)


async def test_a_passing_refusal_is_free_and_says_how_long_to_wait(serve, begin):
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    refusals = [
        (http_error(429, "rate_limit_error", 7), 7),
        (http_error(429, "rate_limit_error", in_an_hour), pytest.approx(3600, abs=300)),
        (http_error(429, "rate_limit_error", "soon"), 0),
        (http_error(429, "rate_limit_error", message="Too fast. See the billing page for higher limits."), 0),
        (http_error(529, "overloaded_error"), 0),
        (http_error(500), 0),
        (http_error(408), 0),
    ]
    fake = serve(in_turn(*(reply for reply, _ in refusals)))
    session = await begin()
    for attempt, (reply, wait) in enumerate(refusals):
        taken = await call_model(session, 0, attempt)
        assert (taken.retry_after, taken.ending) == (wait, None)
        assert str(reply.status) in taken.failure
    assert len(fake.requests) == len(events(session, "model_call")) == len(refusals)
    assert spend_of(session.journal).tokens == 0


@pytest.mark.parametrize("broken", [cut_stream, error_before_content, error_mid_stream])
async def test_a_broken_stream_runs_nothing_stays_charged_and_is_tried_again(serve, begin, broken):
    fake = serve(in_turn(broken(bash("touch ran") + bash("true")), say("Done.")))
    session = await begin()
    assert (await drive(session)).how == How.FINISHED
    assert not (session.copy.root / "ran").exists()
    spend = spend_of(session.journal)
    assert spend.cost > fake.billed_cost
    assert spend.cost_status == "estimated"


@pytest.mark.parametrize(("api", "mid_stream"), [("messages", False), ("messages", True), ("chat", True)])
async def test_a_silent_provider_is_given_up_on(serve, begin, api, mid_stream):
    serve(steps(hang(mid_stream=mid_stream)), api)
    session = await begin({"agent": {**AGENTS[api], "silence": 0.2}})
    taken = await call_model(session, 0, 0)
    assert (taken.retry_after, taken.failure) == (
        0,
        "The provider was silent for 0.2 s, which is agent.silence.",
    )
    assert spend_of(session.journal).estimated


async def test_a_server_that_is_down_costs_nothing(begin):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}"
        session = await begin({"agent": {"base_url": url}})
        taken = await call_model(session, 0, 0)
    assert taken.retry_after == 0
    assert f"Could not reach {url}" in taken.failure
    assert spend_of(session.journal).tokens == 0


async def test_a_lasting_refusal_ends_the_iteration_with_its_cause(serve, begin):
    no_credit = "Your credit balance is too low to access the Anthropic API."
    refusals = [
        (http_error(402, "billing_error"), How.PROVIDER_REFUSED, "credit"),
        (http_error(400, "invalid_request_error", message=no_credit), How.PROVIDER_REFUSED, "credit balance"),
        (http_error(429, message="You have reached your spend limit."), How.PROVIDER_REFUSED, "spend limit"),
        (http_error(403, "permission_error"), How.PROVIDER_REFUSED, "ANTHROPIC_API_KEY"),
        (http_error(404, "not_found_error", message="model: claude-x"), How.PROVIDER_REFUSED, "agent.model"),
        (http_error(413, "request_too_large"), How.LIMIT, "context"),
        (http_error(400, message="Output blocked by a filter"), How.PROVIDER_FAILED, "filter"),
    ]
    serve(in_turn(*(reply for reply, _, _ in refusals)))
    session = await begin()
    for attempt, (_, how, cause) in enumerate(refusals):
        taken = await call_model(session, 0, attempt)
        assert (taken.ending.how, taken.retry_after) == (how, None)
        assert cause in taken.ending.detail
    assert spend_of(session.journal).tokens == 0


@pytest.mark.parametrize("key", ["not-the-right-one", "“pasted-with-quotes”"])
async def test_a_bad_key_is_named(serve, begin, monkeypatch, key):
    serve(steps())
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    ending = await drive(await begin())
    assert ending.how == How.PROVIDER_REFUSED
    assert "ANTHROPIC_API_KEY" in ending.detail


async def test_an_address_with_no_scheme_is_named(serve, begin):
    address = serve(steps()).url.removeprefix("http://")
    ending = await drive(await begin({"agent": {"base_url": address}}))
    assert ending.how == How.PROVIDER_REFUSED
    assert f"{address} is not a URL" in ending.detail


async def test_a_stop_ends_a_call_in_flight_and_lets_no_other_start(serve, begin):
    fake = serve(steps(hang(mid_stream=True)))
    session = await begin()
    call = asyncio.create_task(call_model(session, 0, 0))
    await asyncio.to_thread(wait_for, lambda: fake.billed_tokens)
    request_stop(session.folder, Halt(reason=Reason.KILLED))
    with pytest.raises(Stopped):
        await call
    with pytest.raises(Stopped):
        await call_model(session, 0, 1)
    assert len(fake.requests) == 1
    assert spend_of(session.journal).cost >= fake.billed_cost


async def test_another_server_gets_only_the_key_named_for_it(serve, begin, monkeypatch):
    fake = serve(steps())
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    ending = await drive(await begin({"agent": {"base_url": fake.url}}))
    assert ending.how == How.PROVIDER_REFUSED
    assert "Set agent.key_env" in ending.detail


@pytest.mark.parametrize("api", ["messages", "chat"])
async def test_the_users_headers_go_to_the_users_server_alone(serve, begin, monkeypatch, api):
    own, maker = (
        serve(lambda _: stopping(say("Hi"), "max_tokens"), api),
        "ANTHROPIC" if api == "messages" else "OPENAI",
    )
    monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "X-Team: billing")
    monkeypatch.setenv("OTHER_KEY", DUMMY_KEY)
    session = await begin({"agent": AGENTS[api] | {"base_url": own.url, "key_env": "OTHER_KEY"}})
    await call_model(session, 0, 0)
    monkeypatch.delenv(f"{maker}_BASE_URL")
    await call_model(session, 1, 0)

    assert [request.headers.get("x-team") for request in own.requests] == ["billing", None]
    assert own.requests[1].headers["authorization"] == f"Bearer {DUMMY_KEY}"
    assert own.requests[1].headers.get("x-api-key") == (DUMMY_KEY if api == "messages" else None)


async def test_key_env_takes_the_place_of_the_usual_key(serve, begin, monkeypatch):
    serve(steps(), key="another-dummy")
    monkeypatch.setenv("OTHER_KEY", "another-dummy")
    assert (await drive(await begin({"agent": {"key_env": "OTHER_KEY"}}))).how == How.FINISHED


async def test_a_bad_request_that_is_refused_inside_the_stream_is_not_tried_again(serve, begin):
    serve(steps(error_before_content("invalid_request_error")))
    ending = (await call_model(await begin(), 0, 0)).ending
    assert (ending.how, ending.transient) == (How.PROVIDER_FAILED, False)
