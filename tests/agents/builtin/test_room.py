"""An agent has room to work, within caps that stay a wall."""

from decimal import Decimal

import pytest

from tests.agents.builtin.rig import AGENTS, drive, first_allowance
from tests.fakes.messages import bash, greedy, http_error, say, steps, stopping, think, tool
from treadle.agents.session import handoff_of
from treadle.protocol.ending import How
from treadle.storage.meter import spend_of

NOTE = tool("handoff", status="done", summary="Mended.")
CUT = stopping(think("Hm."), "max_tokens")


def wordy(request):
    """Some 10,000 tokens, which count once as output and once as input. It hands off when it is warned."""
    if "nearly out of" in request.last_text:
        return NOTE
    return (
        say("Done.") if "Noted" in request.last_result else think("Hm.") + say("word " * 8_000) + tool("none")
    )


@pytest.mark.parametrize("api", ["messages", "chat"])
async def test_it_gets_three_quarters_of_its_tokens_and_hands_off_through_two_cache_misses(serve, begin, api):
    def script(request):
        if request.step in (6, 7):
            fake.expire_cache()
        return wordy(request)

    fake = serve(script, api)
    session = await begin({"agent": AGENTS[api]}, allowance=first_allowance(agent=AGENTS[api]))
    assert (await drive(session)).how == How.FINISHED
    assert handoff_of(session.journal).summary == "Mended."
    assert 150_000 <= session.meter.used <= 200_000
    assert spend_of(session.journal).tokens == fake.billed_tokens > 250_000


async def test_a_greedy_model_is_held_to_the_iterations_limit_which_is_no_cap_of_the_run(serve, begin):
    fake = serve(lambda request: greedy(tool("none")), bytes_per_token=1)
    ending = await drive(await begin(allowance=first_allowance()))
    assert (ending.how, ending.short_of) == (How.ALLOWANCE, None)
    assert 195_000 < fake.billed_tokens <= 200_000


async def test_the_runs_cap_holds_though_every_call_misses_the_cache(serve, begin):
    def script(request):
        fake.expire_cache()
        return say("word " * 8_000) + tool("none")

    fake = serve(script)
    ending = await drive(await begin(allowance=first_allowance(budget={"max_tokens_total": 300_000})))
    assert (ending.how, ending.short_of) == (How.ALLOWANCE, "tokens")
    assert 200_000 < fake.billed_tokens <= 300_000


async def test_a_cut_doubles_the_room_and_three_in_a_row_end_the_turn(serve, begin):
    fake = serve(steps(CUT, tool("none"), CUT, CUT, CUT))
    ending = await drive(await begin())
    assert [request.max_tokens for request in fake.requests] == [32_000, 64_000, 64_000, 128_000, 128_000]
    assert (ending.how, "agent.effort" in ending.detail) == (How.ERRORED, True)


@pytest.mark.parametrize(
    ("message", "next_step"),
    [
        ("Invalid max_tokens value, the valid range is [1, 8192]", [8_000]),
        (
            "The maximum context length is 12000, and you requested 32000 in the completion",
            [32_000, 16_000, 8_000],
        ),
    ],
    ids=["for the model", "for the context"],
)
async def test_a_limit_that_the_server_refuses_is_halved_at_no_cost(serve, begin, message, next_step):
    too_much = http_error(400, message=message)
    fake = serve(lambda request: too_much if request.max_tokens > 8_192 else steps(NOTE)(request), "chat")
    session = await begin({"agent": AGENTS["chat"]})
    assert (await drive(session)).how == How.FINISHED
    assert [request.max_tokens for request in fake.requests] == [32_000, 16_000, 8_000, *next_step]
    assert spend_of(session.journal).cost == fake.billed_cost


@pytest.mark.parametrize(
    ("replies", "reminded_at", "summary"),
    [
        ([say("I will now edit it."), tool("none"), NOTE], [1], "Mended."),
        ([say("Counted one."), say("As I said.")], [1], "Counted one."),
        ([say("Next."), tool("none"), say("Counted.")], [1], "Counted."),
        ([tool("handoff", status="unknown"), say("So."), NOTE], [2], "Mended."),
        ([NOTE], [], "Mended."),
    ],
)
async def test_a_turn_that_ends_with_no_handoff_gets_one_reminder(
    serve, begin, replies, reminded_at, summary
):
    fake = serve(steps(*replies))
    fake.heeds_reminders = True
    session = await begin()
    assert (await drive(session)).how == How.FINISHED
    assert [
        request.step for request in fake.requests if "without a handoff" in request.last_text
    ] == reminded_at
    assert handoff_of(session.journal).summary == summary


@pytest.mark.parametrize(("cache", "kept"), [("auto", [None, "1h", "1h"]), ("short", [None] * 3)])
async def test_a_slow_command_turns_the_long_cache_on(serve, begin, monkeypatch, cache, kept):
    monkeypatch.setattr("treadle.storage.slow_commands.SLOW_SECONDS", 0)
    fake = serve(steps(bash("true"), NOTE))
    session = await begin({"agent": {"cache": cache}})
    await drive(session)
    assert [{mark.get("ttl") for mark in one.breakpoints.values()} for one in fake.requests] == [
        {k} for k in kept
    ]
    assert spend_of(session.journal).cost == fake.billed_cost


@pytest.mark.parametrize("cache", ["short", "long"])
async def test_claude_behind_a_proxy_is_charged_for_its_cache_and_warned_in_time(serve, begin, cache):
    fake = serve(wordy, "chat")
    agent = AGENTS["chat"] | {"model": "anthropic/claude-sonnet-5.5", "cache": cache}
    session = await begin({"agent": agent}, cost="0.9")
    await drive(session)
    assert spend_of(session.journal).cost == fake.billed_cost <= Decimal("0.9")
    assert handoff_of(session.journal).summary == "Mended."


@pytest.mark.parametrize(
    ("model", "effort", "budget"), [("claude-sonnet-5-5", "high", None), ("claude-haiku-4-5", None, 16_000)]
)
async def test_effort_is_asked_for_in_the_models_own_form(serve, begin, model, effort, budget):
    fake = serve(steps(NOTE))
    await drive(await begin({"agent": {"model": model, "effort": "high"}}))
    body = fake.requests[0].body
    assert (body.get("output_config", {}).get("effort"), body["thinking"].get("budget_tokens")) == (
        effort,
        budget,
    )
