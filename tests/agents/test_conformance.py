"""What every kind of agent must do, through the real `treadle run`, judged by the fake provider's bill."""

import json
import shlex
from decimal import Decimal
from pathlib import Path

import pytest

from tests.e2e.harness import count_reaches
from tests.fakes.messages import bash, greedy, hang, http_error, say, steps, tool
from tests.support import need, wait_for
from treadle.agents.kinds import KINDS
from treadle.agents.outside.products import product_of

pytestmark = pytest.mark.offline
COUNT = bash("echo one >> count.txt")


@pytest.fixture(params=list(KINDS))
def kind(request):
    if product := product_of(KINDS[request.param]):
        need(product.program)
    return request.param


@pytest.fixture
def project(treadle, provider, kind):
    """Sets up a PRD that one line in count.txt meets, and gives the fake that answers with `script`."""

    def set_up(script, *, bytes_per_token=4, **keys):
        name = KINDS[kind].provider or "anthropic"
        fake = provider(name, script, bytes_per_token=bytes_per_token)
        treadle.env[f"{name.upper()}_BASE_URL"] = fake.url
        files = {"count.txt": "", "agent.py": Path(__file__).with_name("tiny_agent.py").read_text()}
        agent = "python -I agent.py" if kind == "command" else {"kind": kind}
        treadle.project(files, agent=agent, checks=[count_reaches(1)], sandbox={"mode": "required"}, **keys)
        return fake

    return set_up


def test_it_edits_a_file_and_is_accepted(treadle, project):
    fake = project(steps(COUNT, say("Counted one.")))
    result = treadle.run()

    halt = result.halted("accepted", 0)
    assert treadle.delivered("count.txt") == "one"
    assert (halt["iter"], halt["last_summary"], halt["cost_status"]) == (1, "Counted one.", "exact")
    assert (halt["cost_usd"], halt["tokens_used"]) == (float(fake.billed_cost), fake.billed_tokens)
    assert len(result.of("model_call")) - len(fake.reminders) == len(fake.requests) == 2


def test_a_greedy_model_takes_it_to_the_cap_and_no_further(treadle, project):
    budget = {"max_cost_usd": 1, "max_tokens_per_iteration": 1_000_000}
    fake = project(lambda request: greedy(), bytes_per_token=1, budget=budget)

    halt = treadle.run().halted("cost_cap", 3)

    longest_input = max(len(json.dumps(request.body)) for request in fake.requests) + 5_000
    assert 1 - longest_input * Decimal("2.5e-6") < fake.billed_cost <= 1
    assert halt["cost_usd"] == float(fake.billed_cost)


def test_a_kill_ends_its_processes_and_keeps_its_work(treadle, project):
    fake = project(steps(bash("echo half > draft.txt; trap '' TERM; setsid sleep 600 & sleep 600")))
    running = treadle.start_run()
    wait_for(lambda: len(treadle.sleepers()) == 2)

    running.process.terminate()

    running.finish().halted("killed", 6)
    assert treadle.processes() == []
    assert treadle.delivered("draft.txt") == "half"
    assert len(fake.requests) == 1


def test_after_a_crash_it_resumes_with_no_edit_doubled_and_no_spend_forgotten(treadle, project):
    fake = project(steps(COUNT, hang(say("Counted one."))))
    running = treadle.start_run()
    wait_for(lambda: len(fake.requests) == 2)

    running.crash()
    wait_for(lambda: not treadle.processes())
    fake.release()

    halt = treadle.resume().halted("accepted", 0)
    assert treadle.delivered("count.txt") == "one"
    assert (halt["iter"], halt["cost_status"]) == (1, "estimated")
    assert halt["cost_usd"] >= fake.billed_cost


def test_an_error_ends_one_iteration_and_a_refusal_the_run(treadle, project):
    def script(request):
        if len(treadle.events("iter_started")) == 1:
            return http_error(400, "invalid_request_error", message="Not today.")
        return http_error(402, "billing_error", message="No credit left.")

    project(script)
    result = treadle.run()

    assert "No credit left." in result.halted("provider_error", 7)["detail"]
    first = result.of("iter_completed")[0]
    assert first["ending"] == "provider_failed"
    assert "Not today." in first["detail"]


def test_it_gives_up_and_says_why(treadle, project, kind):
    note = {"status": "blocked", "summary": "The schema is missing."}
    write = bash(f'echo {shlex.quote(json.dumps(note))} > "$TREADLE_HANDOFF_FILE"')
    project(steps(tool("handoff", **note) if KINDS[kind].builtin else write))

    assert "The schema is missing." in treadle.run().halted("blocked", 8)["detail"]


def test_it_plans_writes_tests_and_works_under_one_budget(treadle, project, kind):
    def hands_off(**note):
        note = {"status": "done", "summary": "So.", **note}
        write = bash(f'echo {shlex.quote(json.dumps(note))} > "$TREADLE_HANDOFF_FILE"')
        return tool("handoff", **note) if KINDS[kind].builtin else write

    a_test = (
        'mkdir tests; echo \'test $(python -c "print(len(open(\\"count.txt\\").read()))") = 4\' > tests/n.sh'
    )
    turns = {
        "You plan": [bash("touch plan.txt"), hands_off(tasks=[{"id": "count", "title": "Count one"}])],
        "You write the tests": [bash(a_test), hands_off(checks=["sh tests/n.sh"])],
        "You are one iteration": [COUNT, hands_off()],
    }

    def script(request):
        return steps(*next(turn for words, turn in turns.items() if words in json.dumps(request.body)))(
            request
        )

    fake = project(script, plan=True, test_first=True)
    result = treadle.run()

    halt = result.halted("accepted", 0)
    assert {call["role"] for call in result.of("model_call")} == {"plan", "test", "work"}
    assert (halt["tasks"]["verified"], halt["cost_usd"]) == (1, float(fake.billed_cost))
    assert halt["diff"]["paths"] == ["count.txt", "tests/n.sh"]
