import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from genai_prices.data_units import unit_data

from tests.fakes.messages import FakeMessages
from tests.support import DUMMY_KEY, make_repo
from treadle.agents.preflight import cautions
from treadle.agents.pricing import own_rates
from treadle.client.accounts import examine_keys, examine_prices
from treadle.errors import TreadleError
from treadle.prd.schema import Agent, Prd


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY")


@pytest.fixture
def site():
    """Answers a GET with its `page`, to anyone or to the holder of its `key`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.server.key in self.headers.get("authorization", "") else 401)
            self.end_headers()
            self.wfile.write(self.server.page.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.key, server.page = f"http://127.0.0.1:{server.server_port}", "", "{}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("key", "level"), [(DUMMY_KEY, "ok"), ("another-dummy", "problem"), (None, "note")])
async def test_a_key_is_proved_for_nothing_by_a_server_that_asks_for_one(monkeypatch, key, level):
    with FakeMessages(None, key=key) as fake:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
        finding = await examine_keys(None, offline=False)
    assert (finding.level, fake.billed_cost) == (level, 0)
    assert "ANTHROPIC_API_KEY" in finding.found


async def test_key_env_is_known_and_sent_to_a_files_own_server_only_if_the_file_is_named(site, monkeypatch):
    settings = (
        f"agent: {{kind: openai, base_url: '{site.url}', key_env: OTHER_KEY}}\nacceptance_criteria: 'true'"
    )
    make_repo(Path(), {"treadle.yaml": settings})
    assert "OTHER_KEY is not set" in (await examine_keys(None, offline=False)).found
    monkeypatch.setenv("OTHER_KEY", "another-dummy")
    assert "was not called" in (await examine_keys(None, offline=False)).found
    for site.key, level in ("another-dummy", "ok"), ("a-third-dummy", "problem"):
        assert (await examine_keys(Path("treadle.yaml"), offline=False)).level == level


async def test_a_refresh_prices_a_new_model_and_a_bad_one_loses_nothing(site, monkeypatch):
    monkeypatch.setenv("TREADLE_PRICES_URL", site.url)
    agent = Agent(model="claude-sonnet-9")
    prd = Prd(goal="Mend it.", acceptance_criteria=(), agent=agent)
    with pytest.raises(TreadleError, match=r"--refresh-prices.*input: …"):
        cautions(prd)
    model = {
        "id": agent.model,
        "match": {"equals": agent.model},
        "prices": {"input_mtok": 7, "output_mtok": 9},
    }
    maker = {"id": "anthropic", "name": "A", "api_pattern": "a", "model_match": {"contains": "claude"}}
    site.page = json.dumps({"units": unit_data, "providers": [maker | {"models": [model]}]})

    assert "1 model " in (await examine_prices(None, refresh=True)).found

    for site.page in ("<html>Sign in", "[]", json.dumps({"units": unit_data, "providers": []})):
        with pytest.raises(TreadleError, match="stay as they were"):
            await examine_prices(None, refresh=True)
    assert (cautions(prd), own_rates(agent).tiers[0].output) == ((), 9)
    assert own_rates(Agent()), "the shipped table still has the rest"
