"""`treadle demo --live`. The demo with no model is run from the wheel, in test_packaging.py."""

import pytest

from tests.demo.support import halt_of, run_demo
from tests.fakes.messages import FakeMessages, bash, greedy, steps
from tests.support import need

MEND = (
    "sed -i.old -e 's/price + q/price * q/; s/min(/max(/; s/amount > F/amount >= F/; s/ or not/ and not/' "
    "invoice.py && rm invoice.py.old"
)


@pytest.fixture
def demo(tmp_path, monkeypatch):
    def run(fake, *arguments):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
        return run_demo(need("treadle"), *arguments, cwd=tmp_path)

    return run


def test_the_live_demo_is_mended_by_the_model(demo):
    with FakeMessages(steps(bash(MEND))) as fake:
        halt = halt_of(demo(fake, "--live", "--json"))

    assert (halt["reason"], halt["iter"]) == ("accepted", 1)
    assert halt["cost_usd"] == pytest.approx(float(fake.billed_cost))


def test_the_live_demo_never_spends_more_than_a_dollar(demo):
    with FakeMessages(lambda request: greedy()) as fake:
        halt = halt_of(demo(fake, "--live", "--json"))

    assert halt["reason"] == "cost_cap"
    assert 0 < fake.billed_cost <= 1


def test_the_live_demo_asks_for_a_key(tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    done = run_demo(need("treadle"), "--live", cwd=tmp_path)

    assert done.returncode == 2
    assert "ANTHROPIC_API_KEY" in done.stderr
