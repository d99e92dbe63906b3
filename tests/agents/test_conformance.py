"""What every kind of agent must do, in every role, judged by its files and the fake provider's bill.

A real program takes seconds to start, so each turn here proves as much as one turn can.
"""

import json
import shlex
from collections import Counter
from decimal import Decimal

import pytest

from tests.agents.builtin.rig import drive
from tests.agents.lineup import LINEUP
from tests.e2e.harness import count_reaches
from tests.fakes.messages import bash, greedy, hang, http_error, steps, tool
from tests.support import need, wait_for
from treadle.agents.kinds import KINDS
from treadle.agents.outside.runner import run_outside
from treadle.agents.session import handoff_of
from treadle.agents.transcripts import transcript_of
from treadle.prompts.roles import ROLES
from treadle.protocol.ending import How
from treadle.storage.folder import RunFolder
from treadle.storage.meter import spend_of

pytestmark = pytest.mark.offline
A_TEST = """mkdir tests; echo 'python -c "assert len(open(\\"count.txt\\").read()) == 4"' > tests/n.sh"""
COUNT = bash("echo one >> count.txt")


@pytest.fixture(params=LINEUP)
def entrant(request):
    if program := LINEUP[request.param].program:
        need(program)
    return LINEUP[request.param]


@pytest.fixture
def hands_off(entrant):
    def reply(status="done", summary="So.", **more):
        note = {"status": status, "summary": summary, **more}
        write = bash(f'echo {shlex.quote(json.dumps(note))} > "$TREADLE_HANDOFF_FILE"')
        return tool("handoff", **note) if entrant.is_builtin else write

    return reply


@pytest.fixture
def take_turn(entrant, iteration):
    """One turn, with no run around it. What a run makes of an ending is the same for every kind."""

    async def take(**options):
        session = await iteration(entrant.agent, files={"app.py": "", **entrant.files}, **options)
        return session, await (drive if entrant.is_builtin else run_outside)(session)

    return take


def test_every_kind_is_in_the_lineup():
    assert {entrant.agent["kind"] for entrant in LINEUP.values()} == set(KINDS)


def test_it_plays_every_role_of_a_run_through_a_kill_and_a_crash(treadle, provider, entrant, hands_off):
    ruled = [bash("touch forbidden"), bash("touch risky")] if entrant.obeys_rules else []
    turns = [
        steps(bash("touch plan.txt"), hands_off(tasks=[{"id": "count", "title": "Count one"}])),
        steps(bash(A_TEST), hands_off(checks=["sh tests/n.sh"])),
        steps(*ruled, bash("echo half > draft.txt; trap '' TERM; setsid sleep 600 & sleep 600")),
        steps(COUNT, hang(hands_off(summary="Counted one."))),
        steps(bash("touch meddled; cat count.txt"), hands_off()),
    ]
    fake = provider(entrant.provider, lambda request: turns[len(treadle.events("iter_started")) - 1](request))
    treadle.env[f"{entrant.provider.upper()}_BASE_URL"] = fake.url
    treadle.project(
        {"count.txt": "", **entrant.files},
        agent=entrant.agent,
        checks=[count_reaches(1)],
        sandbox={"mode": "required"},
        policy={"deny": ["touch forbidden"], "confirm": ["touch risky"]},
        plan=True,
        test_first=True,
        review=True,
    )

    running = treadle.start_run()

    def reached(condition):
        wait_for(lambda: condition() or running.process.poll() is not None, 150)
        assert condition(), running.finish().halt

    reached(lambda: len(treadle.events("iter_started")) == 3)
    if ruled:
        reached(lambda: treadle.events("approval_requested"))
        wait_for(lambda: treadle("approve", treadle.id).code == 0)
    reached(lambda: len(treadle.sleepers()) == 2)
    # People can read along. A plain command's transcript is only what it prints.
    if entrant.agent["kind"] != "command":
        reached(lambda: any("echo half" in said.text for said in transcript_of(RunFolder(treadle.folder), 3)))
    running.process.terminate()

    killed = running.finish().halted("killed", 6)
    assert treadle.processes() == []
    assert (killed["cost_usd"], killed["tokens_used"]) == (float(fake.billed_cost), fake.billed_tokens)
    assert (killed["cost_status"], len(treadle.events("model_call"))) == ("exact", len(fake.requests))
    stopped = [(call["gate"], call["rule"]) for call in treadle.events("tool_call") if call["rule"]]
    assert stopped == ([("denied", "touch forbidden"), ("approved", "touch risky")] if ruled else [])

    calls = len(fake.requests)
    running = treadle.start("resume", treadle.id, "--json")
    reached(lambda: len(fake.requests) == calls + 2)
    running.crash()
    wait_for(lambda: not treadle.processes())
    fake.release()

    halt = treadle.resume().halted("accepted", 0)
    kept = ["count.txt", "draft.txt", *(["risky"] if ruled else []), "tests/n.sh"]
    assert (halt["diff"]["paths"], treadle.delivered("count.txt")) == (kept, "one")
    assert (halt["tasks"]["verified"], halt["last_summary"]) == (1, "Counted one.")
    assert halt["cost_status"] == "estimated" and halt["cost_usd"] >= fake.billed_cost
    assert Counter(turn["role"] for turn in treadle.events("iter_started")) == Counter([*ROLES, "work"])
    assert {call["role"] for call in treadle.events("model_call")} == set(ROLES)
    assert treadle.events("notice")[-1]["text"] == "The reviewer approved the work."


async def test_a_greedy_model_takes_it_to_the_cap_and_no_further(provider, entrant, take_turn, hands_off):
    gives_up = hands_off("blocked", "The schema is missing.")
    fake = provider(
        entrant.provider, lambda request: greedy(None if request.step else gives_up), bytes_per_token=1
    )

    session, ending = await take_turn(cost="1")

    assert (ending.how, ending.short_of) == (How.ALLOWANCE, "cost")
    longest_input = max(len(json.dumps(request.body)) for request in fake.requests) + 5_000
    assert 1 - longest_input * Decimal("2.5e-6") < fake.billed_cost <= 1
    assert spend_of(session.journal).cost == fake.billed_cost
    handoff = handoff_of(session.journal)
    assert (handoff.status, handoff.summary) == ("blocked", "The schema is missing.")


@pytest.mark.parametrize(
    ("status", "kind", "how"),
    [(400, "invalid_request_error", How.PROVIDER_FAILED), (402, "billing_error", How.PROVIDER_REFUSED)],
    ids=["error", "refusal"],
)
async def test_an_error_is_told_from_a_refusal(provider, entrant, take_turn, status, kind, how):
    provider(entrant.provider, lambda request: http_error(status, kind, message="Not today."))
    _, ending = await take_turn()
    assert (ending.how, ending.transient) == (how, False)
    assert "Not today." in ending.detail
