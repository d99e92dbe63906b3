"""Claude on Bedrock and Vertex, through their real libraries, where those can reach only the fakes."""

import contextlib
import json
import os

import httpx2
import pytest

from tests.agents.builtin.rig import drive
from tests.agents.gateway.calls import request
from tests.agents.seen import events
from tests.fakes.clouds import AWS_SECRET, AWS_SESSION, BEDROCK_KEY, GOOGLE_TOKEN, FakeCloud
from tests.fakes.messages import bash, error_mid_stream, say, steps, think, tool
from tests.support import need
from treadle.agents.gateway.server import Gateway
from treadle.agents.key_trial import try_key
from treadle.agents.models.providers import ANTHROPIC
from treadle.agents.outside.runner import run_outside
from treadle.prd.schema import Agent
from treadle.protocol.ending import Ending, How
from treadle.storage.meter import spend_of

pytestmark = pytest.mark.offline
MODELS = {"bedrock": "eu.anthropic.claude-sonnet-5-5", "vertex": "claude-sonnet-5-5"}
either = pytest.mark.parametrize("name", MODELS)
PDF = "%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:

        def start(name, script):
            fake = stack.enter_context(FakeCloud(name, script))
            for variable, value in fake.environment(tmp_path).items():
                monkeypatch.setenv(variable, value)
            return fake

        yield start


@either
async def test_claude_code_reads_a_pdf_at_the_clouds_price_and_sees_no_credential(
    cloud, iteration, tmp_path, name
):
    need("claude")
    script = []
    fake = cloud(name, lambda asked: steps(*script)(asked))
    key_file = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS", "")
    script += [tool("Read", file_path="spec.pdf"), bash(f"env; cat /dev/null {key_file}"), say("Done.")]
    agent = {"kind": "claude-code", "provider": name, "model": MODELS[name]}
    session = await iteration(agent, files={"spec.pdf": PDF}, read=[str(tmp_path)])

    assert (await run_outside(session)).how is How.FINISHED

    assert '"application/pdf"' in json.dumps(fake.requests[1].messages)
    seen = fake.requests[2].last_result
    assert "TREADLE_RUN_ID" in seen
    assert not [secret for secret in (AWS_SECRET, AWS_SESSION, GOOGLE_TOKEN, "PRIVATE KEY") if secret in seen]
    spend = spend_of(session.journal)
    assert (spend.cost, spend.cost_status) == (fake.billed_cost, "exact")


@either
async def test_the_built_in_agent_works_there_and_doctor_proves_the_sign_in(cloud, iteration, name):
    fake = cloud(name, steps(think("Look.") + bash("cat app.py"), say("Done.")))
    agent = Agent(provider=name)
    assert await try_key(ANTHROPIC, agent) == ("accepted", "")
    assert fake.billed_cost == 0
    session = await iteration(agent, sandbox="off")

    assert (await drive(session)).how is How.FINISHED

    assert "one" in fake.requests[1].last_result
    spend = spend_of(session.journal)
    assert (spend.cost, spend.cost_status) == (fake.billed_cost, "exact")


async def ask(session, **fields):
    """One call of a command's, and how the command ends if it then exits with an error."""
    gateway, body = Gateway(session), request("messages", **fields)
    async with gateway.serving(), httpx2.AsyncClient(headers={"x-api-key": gateway.token}) as client:
        response = await client.post(f"http://{gateway.address}/v1/messages", json=body)
    return response, gateway.health.overrule(Ending(how=How.ERRORED))


@either
async def test_a_command_asks_by_anthropics_name_and_gets_anthropics_answer(cloud, assign, name):
    fake = cloud(name, lambda _: say("Hi"))
    response, _ = await ask(assign({"command": "true", "provider": name, "model": MODELS[name]}))
    assert (response.json()["content"][0]["text"], fake.models) == ("Hi", [MODELS[name]])


@pytest.mark.parametrize(
    ("name", "variable", "value", "words"),
    [
        (
            "bedrock",
            "AWS_BEARER_TOKEN_BEDROCK",
            "wrong-key",
            "Missing Authentication Token. Check AWS_BEARER",
        ),
        ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID", "other", "Model was not found. Check agent.model"),
        ("vertex", "GOOGLE_APPLICATION_CREDENTIALS", "/gone.json", "not found. Run `gcloud auth"),
    ],
)
async def test_a_refusal_costs_nothing_and_names_its_remedy(
    cloud, assign, monkeypatch, name, variable, value, words
):
    cloud(name, None)
    monkeypatch.setenv(variable, value)
    session = assign({"command": "true", "provider": name})
    _, ending = await ask(session)
    assert (ending.how, spend_of(session.journal).cost) == (How.PROVIDER_REFUSED, 0)
    assert words in ending.detail


async def test_bedrock_takes_a_key_and_its_error_frames_are_read(cloud, assign, monkeypatch):
    cloud("bedrock", lambda _: error_mid_stream(say("Half")))
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", BEDROCK_KEY)
    session = assign({"command": "true", "provider": "bedrock"})
    response, ending = await ask(session, stream=True)
    assert "event: error" in response.text
    assert ending.transient and events(session, "model_call")[0].cost_usd > 0
