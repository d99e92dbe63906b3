import sys

import pytest

from tests.support import write_files
from treadle.agents.preflight import cautions, describe_agent, preflight
from treadle.errors import TreadleError
from treadle.prd.schema import Agent, Prd


def prd(**keys):
    return Prd(goal="Mend it.", acceptance_criteria=(), **keys)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    write_files(tmp_path, {"claude": "#!/bin/sh\n", "codex": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("kind", "variable"),
    [("anthropic", "ANTHROPIC_API_KEY"), ("claude-code", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")],
)
def test_a_missing_key_is_refused_unless_the_prd_names_an_endpoint(installed, monkeypatch, kind, variable):
    assert preflight(prd(agent={"kind": kind})) == ()
    monkeypatch.setenv(variable, " ")
    with pytest.raises(TreadleError, match=f"export {variable}"):
        preflight(prd(agent={"kind": kind}))
    assert preflight(prd(agent={"kind": kind, "base_url": "http://model.invalid"})) == ()


def test_a_command_needs_no_key(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert preflight(prd(agent={"kind": "command", "command": "true"})) == ()


@pytest.mark.parametrize(
    "keys",
    [
        {"agent": {"kind": "codex"}},
        {"escalation": {"agents": [{"kind": "codex"}]}},
        {"review": {"agent": {"kind": "codex"}}},
        {"tasks": [{"id": "1", "title": "One", "agent": {"kind": "codex"}}]},
    ],
)
def test_a_missing_program_is_refused_wherever_it_is_named(tmp_path, monkeypatch, keys):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TreadleError, match="npm install -g @openai/codex"):
        preflight(prd(**keys))


def test_a_model_with_no_price_needs_prices_or_no_cost_cap():
    with pytest.raises(TreadleError, match="my-model has no known price"):
        preflight(prd(agent={"model": "my-model"}))
    assert preflight(prd(agent={"model": "my-model", "prices": {"input": 0, "output": 0}})) == ()
    assert "unpriced" in preflight(prd(agent={"model": "my-model"}, budget={"max_cost_usd": None}))[0]


@pytest.mark.parametrize("text", ["X-Team: a\nno colon", "X-Team: a\nX-Name: Zoë", "X-Team: a\\nX Y: z"])
def test_a_line_that_is_no_header_is_named(monkeypatch, text):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", text)
    with pytest.raises(TreadleError, match="Line 2 of ANTHROPIC_CUSTOM_HEADERS"):
        preflight(prd())


@pytest.mark.parametrize(
    ("cloud", "library", "variable"),
    [
        ("bedrock", "boto3", "AWS_REGION"),
        ("vertex", "google.auth.transport.requests", "ANTHROPIC_VERTEX_PROJECT_ID"),
    ],
)
def test_a_cloud_needs_its_extra_and_its_settings(monkeypatch, cloud, library, variable):
    with pytest.raises(TreadleError, match=f"export {variable}="):
        preflight(prd(agent={"provider": cloud}))
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(TreadleError, match=rf"treadle\[{cloud}\]"):
        preflight(prd(agent={"provider": cloud}))


@pytest.mark.parametrize(
    ("sandbox", "words"), [({"network": True}, "metadata service"), ({"env": ["AWS_*"]}, "sandbox.env")]
)
def test_a_way_to_the_clouds_credentials_is_warned_about(sandbox, words):
    assert words in cautions(prd(agent={"provider": "bedrock"}, sandbox=sandbox))[0]
    assert cautions(prd(sandbox=sandbox)) == ()


def test_a_login_needs_a_sign_in_and_is_warned_about(installed, monkeypatch):
    signed_in = prd(agent={"kind": "claude-code", "auth": "login"})
    with pytest.raises(TreadleError, match="claude auth login"):
        preflight(signed_in)
    [warning] = cautions(signed_in)
    assert "overshot by a call" in warning
    assert "read its own sign-in" in warning
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy")
    assert preflight(signed_in) == (warning,)


def test_an_agent_is_described_in_one_line():
    assert (
        describe_agent(Agent(kind="command", command="./agent.sh \\\n  -v\n")) == "command (./agent.sh \\ -v)"
    )
    assert describe_agent(Agent(kind="codex", model="gpt-5", auth="login")) == "codex (gpt-5, login)"


@pytest.mark.parametrize("agent", [{"base_url": "http://model.invalid"}, {"command": "true"}])
def test_key_env_must_be_set_and_be_a_name_that_is_masked(monkeypatch, agent):
    with pytest.raises(TreadleError, match="export OTHER_KEY"):
        preflight(prd(agent=agent | {"key_env": "OTHER_KEY"}))
    monkeypatch.setenv("OTHER_KEY", "another-dummy")
    monkeypatch.setenv("OTHER", "another-dummy")
    assert preflight(prd(agent=agent | {"key_env": "OTHER_KEY"})) == ()
    with pytest.raises(TreadleError, match="ends in _KEY"):
        preflight(prd(agent=agent | {"key_env": "OTHER"}))
