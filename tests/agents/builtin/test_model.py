import pytest

from tests.agents.builtin.rig import drive, events
from tests.fakes.messages import bash, say, steps, stopping, think, tool
from treadle.agents.builtin.model import call_model
from treadle.agents.session import handoff_of
from treadle.agents.transcripts import transcript
from treadle.protocol.ending import How
from treadle.storage.meter import spend_of


def note(summary):
    return tool("handoff", status="continue", summary=summary)


async def test_an_iteration_thinks_calls_tools_and_ends_with_its_summary(serve, begin):
    fake = serve(steps(think("Look.") + say("Editing.") + bash("echo three >> app.py") + bash("cat app.py")))
    session = await begin()
    assert (await drive(session)).how == How.FINISHED
    assert fake.requests[1].last_result == "<tool_output>\none\ntwo\nthree\n</tool_output>\nExit code 0."
    assert handoff_of(session.journal).summary == "Done."
    spend = spend_of(session.journal)
    assert (spend.tokens, spend.cost, spend.cost_status) == (fake.billed_tokens, fake.billed_cost, "exact")
    assert [call.label for call in events(session, "tool_call")] == ["$ echo three >> app.py", "$ cat app.py"]
    speakers = [passage.speaker for passage in transcript(session.journal)]
    assert speakers == ["thinking", "agent", *["tool_call", "tool_result"] * 2, "agent", "user", "agent"]


async def test_an_answered_step_is_never_asked_again(serve, begin):
    fake = serve(steps(bash("true")))
    session = await begin()
    assert (
        await call_model(session, 0, 0) == await call_model(session, 0, 0) == await call_model(session, 0, 3)
    )
    assert len(fake.requests) == len(events(session, "model_call")) == 1


async def test_a_handoff_is_kept_and_the_model_ends_its_own_turn(serve, begin):
    decisions = [{"topic": "dates", "decision": "UTC"}]
    gave_up = tool(
        "handoff", status="blocked", summary="No schema.", questions=["Which?"], decisions=decisions
    )
    fake = serve(steps(note("Early."), gave_up))
    session = await begin()
    assert (await drive(session)).how == How.FINISHED
    kept = handoff_of(session.journal)
    assert (kept.status, kept.summary, kept.questions) == ("blocked", "No schema.", ("Which?",))
    assert kept.decisions[0].decision == "UTC"
    assert len(fake.requests) == 3


@pytest.mark.parametrize(
    ("model", "thinking", "sent"),
    [
        ("claude-sonnet-5-5", True, "adaptive"),
        ("claude-opus-4-6", True, "adaptive"),
        ("claude-haiku-4-5-20251001", True, "enabled"),
        ("claude-sonnet-4-20250514", True, "enabled"),
        ("claude-sonnet-5-5", False, None),
        ("qwen3-coder", True, None),
    ],
)
async def test_thinking_is_asked_for_in_the_models_own_form(serve, begin, model, thinking, sent):
    fake = serve(steps())
    await drive(await begin({"agent": {"model": model, "thinking": thinking}}, cost=None))
    assert fake.requests[0].body.get("thinking", {}).get("type") == sent


@pytest.mark.parametrize(
    ("reply", "how", "calls"),
    [
        (stopping(say("So."), "stop_sequence"), How.FINISHED, 1),
        (stopping(say("So."), "tool_use"), How.FINISHED, 1),
        (stopping(say("So."), "a_reason_yet_to_come"), How.FINISHED, 1),
        (stopping(say("So."), "pause_turn"), How.FINISHED, 2),
        (stopping(think("Hm."), "max_tokens"), How.FINISHED, 2),
        (stopping(say("\n"), "max_tokens"), How.FINISHED, 2),
        (stopping(say("") + bash("true"), "end_turn"), How.FINISHED, 2),
        (stopping(bash("touch ran"), "max_tokens"), How.FINISHED, 2),
        (stopping(bash("touch ran"), "schema_enforcement_failed"), How.FINISHED, 2),
        (stopping(bash("touch ran"), "refusal"), How.ERRORED, 1),
        (stopping(bash("touch ran"), "model_context_window_exceeded"), How.LIMIT, 1),
    ],
    ids=lambda value: getattr(value, "stop_reason", None),
)
async def test_every_stop_reason_has_its_outcome(serve, begin, reply, how, calls):
    fake = serve(steps(reply))
    session = await begin()
    assert ((await drive(session)).how, len(fake.requests)) == (how, calls)
    assert not (session.copy.root / "ran").exists()


async def test_a_call_cut_off_with_input_that_looks_whole_never_runs(serve, begin):
    cut = tool("bash", command="touch ran", padding="x" * 200_000)
    fake = serve(steps(bash("touch whole") + cut))
    session = await begin()
    await drive(session)
    assert fake.requests[1].messages[1]["content"][1]["input"] == {"command": "touch ran"}
    assert "cut this call off" in fake.requests[1].last_result
    assert {"whole", "ran"} & {path.name for path in session.copy.root.iterdir()} == {"whole"}


async def test_three_identical_steps_get_a_nudge(serve, begin):
    fake = serve(steps(note("a"), note("a"), note("b"), note("b"), note("b"), note("c")))
    await drive(await begin())
    assert [request.step for request in fake.requests if "3 times in a row" in request.last_text] == [5]


async def test_nine_tenths_of_the_input_of_thirty_steps_comes_from_the_cache(serve, begin):
    wide = sum((note(f"Part {n}.") for n in range(12)), think("More blocks than the cache looks back over."))
    replies = [wide if n == 20 else think("Hm. " * 50) + note(f"Step {n}. " * 60) for n in range(29)]
    fake = serve(steps(*replies))
    await drive(await begin())
    usages = [request.usage for request in fake.requests]
    fresh = sum(usage["input_tokens"] + usage["cache_creation_input_tokens"] for usage in usages)
    assert len(usages) == 30
    assert fake.billed_cache_reads / (fake.billed_cache_reads + fresh) > 0.9


async def test_the_journal_holds_each_message_once(serve, begin):
    serve(steps(say("A rare phrase.") + note("a"), note("b"), note("c")))
    session = await begin()
    await drive(session)
    written = (session.journal.directory / "journal.jsonl").read_text()
    assert written.count("A rare phrase.") == 2  # the answer, and the summary so far
    assert "Two tests fail" not in written


async def test_a_local_server_needs_no_key_and_costs_nothing(serve, begin, monkeypatch):
    fake = serve(steps(bash("true")), key=None)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    session = await begin(
        {"agent": {"model": "local", "base_url": fake.url, "prices": {"input": 0, "output": 0}}}
    )
    assert (await drive(session)).how == How.FINISHED
    spend = spend_of(session.journal)
    assert (spend.tokens, spend.cost_usd) == (fake.billed_tokens, 0)


async def test_secrets_and_escapes_in_the_models_words_reach_no_reader(serve, begin, environment):
    key = environment["ANTHROPIC_API_KEY"]
    serve(steps(say(f"\x1b[2J{key}") + bash(f"echo {key}") + note(f"\x1b[2J{key}")))
    session = await begin()
    labels = (await call_model(session, 0, 0)).tool_calls
    await drive(session)
    shown = [*labels, handoff_of(session.journal).summary, *(p.text for p in transcript(session.journal))]
    assert not [text for text in shown if key in text or "\x1b" in text]


async def test_a_result_that_holds_the_mask_explains_it(serve, begin):
    fake = serve(steps(bash("echo plain"), bash("echo postgres://app:dev@db/x")))
    await drive(await begin())
    assert ["never write the mask" in str(request.body) for request in fake.requests] == [False, False, True]
