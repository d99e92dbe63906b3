"""The one test that talks to a real provider. It costs at most $1, and runs only when given a key."""

import os

import pytest

from tests.demo.support import halt_of, run_demo
from tests.support import need

# Read now, since each test starts from a cleared environment.
KEY = os.environ.get("TREADLE_LIVE_KEY", "").strip()


@pytest.mark.skipif(not KEY, reason="it spends money: set TREADLE_LIVE_KEY to an Anthropic API key to run it")
@pytest.mark.timeout(20 * 60)
def test_the_real_model_mends_the_demo_within_a_dollar(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.delenv("ANTHROPIC_BASE_URL")

    halt = halt_of(run_demo(need("treadle"), "--live", "--json", cwd=tmp_path))

    assert halt["reason"] == "accepted", halt["detail"]
    assert 0 < halt["cost_usd"] <= 1
