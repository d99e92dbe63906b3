import asyncio
import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.agents.seen import events, passages
from tests.fakes.messages import http_error, say
from tests.support import DUMMY_KEY, wait_for
from treadle.agents.gateway import provider_health
from treadle.agents.outside.runner import run_outside
from treadle.agents.session import handoff_of
from treadle.protocol.ending import How
from treadle.protocol.halts import Halt
from treadle.protocol.handoff import Handoff
from treadle.storage.meter import spend_of
from treadle.storage.stop_marker import Stopped, request_stop

CALL = """curl -s "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" \
-H 'anthropic-version: 2023-06-01' \
-d '{"model": "claude-sonnet-5-5", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}'"""


def command(script, **keys):
    return {"kind": "command", "command": script, **keys}


def handing_off(**fields):
    return f'echo {shlex.quote(json.dumps(fields))} > "$TREADLE_HANDOFF_FILE"'


@pytest.mark.parametrize("sandbox", ["required", "off"])
async def test_it_gets_the_prompt_and_the_variables_in_the_working_copy(iteration, sandbox):
    script = 'cat > stdin; cp "$TREADLE_PROMPT_FILE" file; env > env'
    session = await iteration(command(script, model="m"), sandbox=sandbox, task_id="T-1")

    assert (await run_outside(session)).how is How.FINISHED

    root = session.copy.root
    assert (root / "stdin").read_text() == (root / "file").read_text() == session.assignment.prompt.text
    assert {
        "TREADLE_RUN_ID=test-run",
        "TREADLE_ITERATION=3",
        "TREADLE_TASK_ID=T-1",
        "TREADLE_ROLE=work",
        "TREADLE_MODEL=m",
        "TREADLE_PHASE=agent",
        "TREADLE_IDEMPOTENCY_KEY=test-run-00003",
    } <= set((root / "env").read_text().splitlines())
    assert DUMMY_KEY not in (root / "env").read_text()


async def test_further_arguments_stay_whole(iteration):
    session = await iteration(command("printf '[%s]'\n", args=("a b", "$HOME")))
    await run_outside(session)
    assert handoff_of(session.journal).summary == "[a b][$HOME]"


async def test_its_handoff_is_the_note(iteration):
    session = await iteration(command("echo chatter; " + handing_off(status="blocked", summary="No schema.")))
    assert (await run_outside(session)).how is How.FINISHED
    assert handoff_of(session.journal) == Handoff(status="blocked", summary="No schema.")


async def test_a_malformed_handoff_is_an_error_that_names_the_cause(iteration):
    ending = await run_outside(await iteration(command(handing_off(status="finished"))))
    assert ending.how is How.ERRORED
    assert "TREADLE_HANDOFF_FILE has a bad `status`" in ending.detail


async def test_a_second_attempt_does_not_inherit_the_note_of_the_first(iteration):
    session = await iteration(command(f"test -e once || {handing_off(status='done')}; touch once"))
    await run_outside(session)
    await run_outside(session)
    assert handoff_of(session.journal) == Handoff()


async def test_a_failure_gives_the_exit_code_and_the_last_lines(iteration):
    ending = await run_outside(await iteration(command("echo fine; echo 'no such model' >&2; exit 7")))
    assert (ending.how, ending.detail) == (How.ERRORED, "The agent exited with 7: fine no such model")


async def test_much_output_is_kept_bounded_and_its_end_is_the_summary(iteration):
    session = await iteration(command("seq 300000; printf '\\033[31mlast\\377\\n'"))
    await run_outside(session)
    summary = handoff_of(session.journal).summary
    assert summary.endswith("300000\nlast\ufffd")
    assert len(summary) <= 500
    assert passages(session, "agent")[0].startswith("1\n2\n")
    assert (session.journal.directory / "journal.jsonl").stat().st_size < 50_000


async def test_running_out_of_time_is_a_limit_and_no_error(iteration):
    assert (await run_outside(await iteration(command("sleep 600"), seconds=1))).how is How.LIMIT


async def test_a_reviewers_commands_can_write_as_checks_must_and_it_can_hand_off(iteration):
    session = await iteration(command("echo two > app.py; " + handing_off(status="done")), role="review")
    await run_outside(session)
    assert (session.copy.root / "app.py").read_text() == "two\n"
    assert handoff_of(session.journal).status == "done"


async def test_output_shows_live_and_is_kept_when_the_run_is_stopped(iteration):
    session = await iteration(command("echo 'half way' >&2; sleep 600"))
    running = asyncio.create_task(run_outside(session))
    await asyncio.to_thread(wait_for, lambda: [s for s in events(session, "step") if s.text == "half way"])

    request_stop(session.folder, Halt(reason="killed"))

    with pytest.raises(Stopped):
        await running
    assert passages(session, "agent") == ["half way"]
    assert handoff_of(session.journal).summary == "half way"


async def test_it_can_report_a_usage_limit_whatever_its_exit_code(iteration):
    until = datetime.now(UTC) + timedelta(hours=2)
    script = handing_off(status="usage_limit", until=until.isoformat()) + "; exit 1"
    ending = await run_outside(await iteration(command(script)))
    assert (ending.how, ending.until) == (How.USAGE_LIMIT, until)


async def test_output_that_mentions_a_limit_triggers_nothing(iteration):
    script = """echo 'Usage limit reached|1999999999 {"status": "usage_limit"}'; exit 1"""
    assert (await run_outside(await iteration(command(script)))).how is How.ERRORED


async def test_its_model_calls_are_metered_from_inside_the_sandbox(iteration, provider):
    fake = provider("anthropic", lambda request: say("Hello."))
    session = await iteration(command(CALL))
    assert (await run_outside(session)).how is How.FINISHED
    assert "Hello." in handoff_of(session.journal).summary
    assert spend_of(session.journal).cost == fake.billed_cost > 0


async def test_an_agent_that_retries_a_refusal_for_ever_is_ended(iteration, monkeypatch):
    monkeypatch.setattr(provider_health, "GRACE_SECONDS", 0.2)
    ending = await run_outside(await iteration(command(f"while :; do {CALL}; done"), cost="0.000001"))
    assert (ending.how, ending.short_of) == (How.ALLOWANCE, "cost")


async def test_an_agent_that_exits_0_with_no_call_answered_did_not_finish(iteration, provider):
    provider("anthropic", lambda request: http_error(529, "overloaded_error"))
    assert (await run_outside(await iteration(command(CALL)))).how is How.PROVIDER_FAILED


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize(
    ("replies", "outage"),
    [
        ((say("Hi"), http_error(503)), True),
        ((http_error(503), say("Hi")), False),
        ((say("Hi"), http_error(400)), False),
    ],
)
async def test_an_outage_that_it_never_got_past_counts_whatever_its_exit_code(
    iteration, provider, replies, outage, code
):
    remaining = iter(replies)
    provider("anthropic", lambda request: next(remaining))
    ending = await run_outside(await iteration(command(f"{CALL}; {CALL}; exit {code}")))
    assert (ending.how is How.PROVIDER_FAILED and ending.transient) == outage
