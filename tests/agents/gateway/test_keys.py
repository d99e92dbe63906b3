import pytest

from tests.agents.gateway.calls import every_api
from tests.fakes.messages import say
from tests.support import DUMMY_KEY
from treadle.agents.models.providers import ANTHROPIC, OPENAI
from treadle.prd.schema import Agent
from treadle.storage.secrets import redact


@every_api
@pytest.mark.parametrize("key_env", [None, "OTHER_KEY"])
async def test_another_server_gets_only_the_key_named_for_it(rig, provider, monkeypatch, api, key_env):
    monkeypatch.setenv("OTHER_KEY", "another-dummy")
    other = provider("anthropic" if api == "messages" else "openai", lambda _: say("Hi"), key="another-dummy")
    at = await rig(api, None, agent={"base_url": other.url, "key_env": key_env})
    assert (await at.call()).is_success == bool(key_env)
    assert DUMMY_KEY not in str([request.headers for request in other.requests])
    assert key_env or "Set agent.key_env" in at.ending.detail


@pytest.mark.parametrize(
    ("url", "variable", "headers"),
    [
        ("", "ANTHROPIC_API_KEY", {"authorization"}),
        ("http://localhost:8000", "ANTHROPIC_API_KEY", {"authorization", "x-api-key"}),
        ("https://shop.services.ai.azure.com/anthropic", "ANTHROPIC_API_KEY", {"x-api-key"}),
        ("https://shop.services.ai.azure.com/anthropic", "ANTHROPIC_AUTH_TOKEN", {"authorization"}),
    ],
)
def test_a_key_goes_where_its_server_looks_for_it(monkeypatch, url, variable, headers):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    monkeypatch.setenv(variable, "k")
    spelt = {"authorization": "Bearer k", "x-api-key": "k"}
    assert ANTHROPIC.credentials(Agent()) == {name: spelt[name] for name in headers}
    assert ANTHROPIC.missing_key(Agent()) is None


async def test_the_users_headers_outrank_the_agents_and_reach_only_the_users_server(rig, monkeypatch):
    at = await rig("messages", lambda _: say("Hi"))
    at.client.headers["anthropic-workspace-id"] = "the-agents"
    await at.call()
    monkeypatch.setenv(
        "ANTHROPIC_CUSTOM_HEADERS", "Anthropic-Workspace-Id: the-users\r\n\nX-Pass:open-sesame\n"
    )
    await at.call()

    sent = [(r.headers["anthropic-workspace-id"], r.headers.get("x-pass")) for r in at.fake.requests]
    assert sent == [("the-agents", None), ("the-users", "open-sesame")]
    assert ANTHROPIC.credentials(Agent(base_url="https://other.invalid")) == {}
    assert redact("x-pass: open-sesame") == "x-pass: [redacted]"


@pytest.mark.parametrize("provider", [ANTHROPIC, OPENAI])
def test_the_usual_key_is_for_the_provider_and_the_users_own_endpoint(monkeypatch, provider):
    monkeypatch.setenv(provider.url_variable, "https://own.invalid/v1")
    for url in (None, f"{provider.default_url}/", "https://own.invalid"):
        assert provider.key_for(Agent(base_url=url)) == DUMMY_KEY
    for url in ("https://other.invalid", "http://own.invalid", "https://own.invalid:8080"):
        assert provider.key_for(Agent(base_url=url)) == ""
