import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.agents.builtin.rig import drive
from tests.fakes.messages import bash, greedy, hang, say, steps, think, tool, uncounted
from tests.support import wait_for
from treadle.agents.builtin.dialects.choice import dialect_of
from treadle.agents.builtin.model import call_model
from treadle.agents.builtin.record import steps_of
from treadle.agents.builtin.request import request_for, size_of_request
from treadle.agents.builtin.tools import call_tool
from treadle.agents.session import handoff_of
from treadle.process.quiet import alone
from treadle.protocol.ending import How
from treadle.storage.meter import spend_of


def busy(request):
    return tool("handoff", status="continue", summary=f"Step {request.step}: {'é😀' * 100}")


def input_of(request):
    return sum(count for kind, count in request.usage.items() if kind.endswith("input_tokens"))


def with_seconds_left(session, seconds):
    return replace(session, deadline=datetime.now(UTC) + timedelta(seconds=seconds))


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "claude-haiku-4-5"])
@pytest.mark.parametrize("bytes_per_token", [1, 4])
async def test_a_greedy_model_ends_within_a_call_of_the_token_cap(serve, begin, model, bytes_per_token):
    fake = serve(lambda request: greedy(busy(request)), bytes_per_token=bytes_per_token)
    ending = await drive(await begin({"agent": {"model": model}}, tokens=64_000))
    assert (ending.how, ending.short_of) == (How.ALLOWANCE, "tokens")
    assert 0 <= 64_000 - fake.billed_tokens <= input_of(fake.requests[-1]) + 1_500


@pytest.mark.parametrize("bytes_per_token", [1, 4])
async def test_a_greedy_model_ends_within_a_call_of_the_cost_cap(serve, begin, bytes_per_token):
    fake = serve(lambda request: greedy(busy(request)), bytes_per_token=bytes_per_token)
    ending = await drive(await begin({"agent": {"model": "claude-sonnet-5-5"}}, cost="0.75"))
    assert (ending.how, ending.short_of) == (How.ALLOWANCE, "cost")
    one_input = (input_of(fake.requests[-1]) + 1_500) * Decimal("2.5") / 1_000_000
    assert 0 <= Decimal("0.75") - fake.billed_cost <= one_input


async def test_the_cap_holds_against_a_server_that_reports_no_usage(serve, begin):
    fake = serve(lambda request: uncounted(greedy(think("Hm.") + busy(request))), bytes_per_token=1)
    session = await begin(tokens=64_000)
    assert (await drive(session)).how == How.ALLOWANCE
    spend = spend_of(session.journal)
    assert 0 < fake.billed_tokens <= spend.tokens <= 64_000
    assert spend.cost_status == "estimated"


async def test_the_input_bound_holds_even_at_a_token_a_byte(serve, begin):
    odd = bash(r"printf '\"\\\t%.0s' $(seq 500); echo 語")
    fake = serve(
        steps(think("Hm. " * 900) + odd, say("語" * 900) + odd + odd, odd, odd, odd), bytes_per_token=1
    )
    session = await begin()
    await drive(session)
    turns = steps_of(session.journal)
    for step, request in enumerate(fake.requests):
        asked = request_for(session, turns[:step], turns[step].sent.notice)
        bound = size_of_request(dialect_of(session.assignment.agent), asked, turns[:step]).bound
        assert input_of(request) <= bound <= input_of(request) + 1_500


@pytest.mark.parametrize(
    ("prd", "allowance", "short_of", "how"),
    [
        ({"agent": {"context_tokens": 5_000}}, {}, "context", How.LIMIT),
        ({}, {"tokens": 14_000}, "tokens", How.ALLOWANCE),
        ({"agent": {"model": "claude-sonnet-5-5"}}, {"cost": "0.06"}, "money", How.ALLOWANCE),
    ],
)
async def test_one_warning_comes_before_a_clean_end(serve, begin, prd, allowance, short_of, how):
    fake = serve(busy)
    session = await begin(prd, **allowance)
    assert (await drive(session)).how == how
    assert sum(f"nearly out of {short_of}" in request.last_text for request in fake.requests) == 1
    assert handoff_of(session.journal).summary.startswith("Step")


async def test_time_running_out_warns_then_ends_the_iteration_but_keeps_a_note(serve, begin):
    fake = serve(
        steps(bash("true"), tool("handoff", status="continue", summary="Half.") + bash("touch late"))
    )
    session = await begin(seconds=100)
    await call_model(session, 0, 0)
    await call_tool(session, 0, 0, None)
    await call_model(session, 1, 0)
    assert ["nearly out of time" in request.last_text for request in fake.requests] == [False, True]
    assert (await drive(with_seconds_left(session, 0))).how == How.LIMIT
    assert handoff_of(session.journal).summary == "Half."
    assert not (session.copy.root / "late").exists()


async def test_no_call_starts_after_the_deadline(serve, begin):
    fake = serve(steps())
    assert (await drive(await begin(seconds=0))).how == How.LIMIT
    assert not fake.requests


async def test_the_deadline_ends_a_model_call_which_stays_charged(serve, begin):
    fake = serve(steps(bash("true"), hang()))
    session = await begin()
    await call_model(session, 0, 0)
    await call_tool(session, 0, 0, None)
    assert (await call_model(with_seconds_left(session, 0.3), 1, 0)).ending.how == How.LIMIT
    assert spend_of(session.journal).cost >= fake.billed_cost


async def test_a_pause_for_samples_puts_off_the_end_of_a_model_call_in_flight(serve, begin):
    fake = serve(steps(hang()))
    session = await begin()
    async with alone(session.folder):
        session = replace(with_seconds_left(session, 0.3), started_at=datetime.now(UTC))
        call = asyncio.create_task(call_model(session, 0, 0))
        await asyncio.to_thread(wait_for, lambda: fake.requests)
        # Longer than the time that was left.
        assert not (await asyncio.wait([call], timeout=0.5))[0]
    assert (await call).ending.how == How.LIMIT


async def test_the_deadline_ends_a_command(serve, begin):
    serve(steps(bash("sleep 1000")))
    session = await begin()
    await call_model(session, 0, 0)
    assert (await drive(with_seconds_left(session, 0.3))).how == How.LIMIT


async def test_a_prompt_that_the_provider_finds_too_long_is_a_clean_end(serve, begin):
    fake = serve(busy, context=3_000)
    session = await begin()
    assert (await drive(session)).how == How.LIMIT
    assert spend_of(session.journal).cost == fake.billed_cost > 0
