from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.agents.pricing import rates_of
from treadle.core.prices import Terms, model_of, rates_for
from treadle.prd.schema import Agent, Prices
from treadle.protocol.spend import Usage

MODELS = ["claude-sonnet-5-5", "claude-sonnet-4-5", "claude-haiku-4-5-20251001", "gpt-5.4", "gpt-6.2-sol"]
GIVEN = Prices(input=3, output=15)
counts = st.integers(0, 150_000)


@st.composite
def usages(draw):
    written = draw(counts)
    return Usage(
        input=draw(counts),
        output=draw(counts),
        cache_read=draw(counts),
        cache_write=written,
        cache_write_1h=draw(st.integers(0, written)),
    )


@given(st.sampled_from(MODELS), usages())
def test_the_cost_is_the_one_that_the_price_table_gives(model, usage):
    theirs = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_write + usage.cache_read,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
    )
    assert rates_for(model, None).cost(usage) == genai_prices.calc_price(theirs, model).total_price


@given(st.sampled_from(MODELS), usages(), counts)
def test_no_call_costs_more_than_its_bounds_at_the_dearest_rates(model, usage, slack):
    rates, bound = rates_for(model, None), usage.input + usage.cache_write + usage.cache_read + slack
    per_input, per_output = rates.dearest(bound, hour_cache=usage.cache_write_1h > 0)
    assert rates.cost(usage) <= bound * per_input + usage.output * per_output


def test_the_long_context_rate_applies_only_past_its_threshold():
    rates = rates_for("claude-sonnet-4-5", None)
    assert rates.cost(Usage(input=200_000)) == Decimal("0.6")
    assert rates.cost(Usage(input=200_000, cache_read=1)) == Decimal("1.2000006")
    assert rates.dearest(200_000) == (Decimal("3.75e-6"), Decimal("15e-6"))
    assert rates.dearest(200_001) == (Decimal("7.5e-6"), Decimal("22.5e-6"))


@pytest.mark.parametrize(("model", "read"), [("claude-next", "0.3"), ("my-model", "3")])
def test_cache_prices_that_are_not_given_err_on_the_high_side(model, read):
    rates = rates_for(model, GIVEN)
    assert rates.cost(Usage(cache_write=1_000_000)) == Decimal("3.75")
    assert rates.cost(Usage(cache_read=1_000_000)) == Decimal(read)


def test_an_unlisted_model_has_no_rates():
    assert rates_for("my-model", None) is None


def test_given_prices_are_for_the_named_model_and_for_unlisted_ones():
    agent = Agent(kind="claude-code", model="claude-sonnet-5-5", prices=GIVEN)
    million = Usage(input=1_000_000)
    assert rates_of(agent, "claude-sonnet-5-5").cost(million) == 3
    assert rates_of(agent, "my-model").cost(million) == 3
    assert rates_of(agent, "claude-haiku-4-5").cost(million) == 1


@pytest.mark.parametrize(
    ("agent", "start"),
    [
        (Agent(), "claude-sonnet-"),
        (Agent(kind="claude-code", model="Opus"), "claude-opus-"),
        (Agent(kind="codex"), "gpt-"),
    ],
)
def test_a_default_or_a_family_is_a_recent_model_with_a_price(agent, start):
    model = model_of(agent)
    assert model.startswith(start)
    assert model.removeprefix(start) >= "5-5"
    assert rates_for(model, None)


def test_a_command_chooses_its_own_model():
    assert model_of(Agent(kind="command", command="true")) is None


@pytest.mark.parametrize("kind", ["command", "claude-code"])
def test_given_prices_replace_another_listed_models_only_at_a_base_url(kind):
    million = Usage(input=1_000_000)
    assert rates_of(Agent(kind=kind, prices=GIVEN), "claude-haiku-4-5").cost(million) == 1
    elsewhere = Agent(kind=kind, prices=GIVEN, base_url="http://model.invalid")
    assert rates_of(elsewhere, "claude-haiku-4-5").cost(million) == 3


@pytest.mark.parametrize(
    ("model", "given", "terms", "factor", "guessed"),
    [
        ("gpt-4.1", None, Terms(service_tier="priority"), "1.75", False),
        ("gpt-5", None, Terms(service_tier="flex"), "0.5", False),
        ("claude-opus-5-5", None, Terms(speed="fast", region="us"), "2.2", False),
        ("gpt-4.1", None, Terms(service_tier="flex"), "1", True),
        ("gpt-4.1", None, Terms(service_tier="scale"), "2.5", True),
        ("gpt-4.1", GIVEN, Terms(service_tier="priority"), "2.5", True),
    ],
)
def test_terms_have_their_listed_price_or_a_guess_on_the_dear_side(model, given, terms, factor, guessed):
    usage, rates = Usage(input=1_000, output=100, cache_read=10), rates_for(model, given, terms)
    assert (rates.cost(usage), rates.guessed) == (
        rates_for(model, given).cost(usage) * Decimal(factor),
        guessed,
    )


@pytest.mark.parametrize(
    ("cloud", "region", "model", "served", "price"),
    [
        ("bedrock", "", "claude-sonnet-5-5", "global.anthropic.claude-sonnet-5-5", "2"),
        ("bedrock", "", "claude-haiku-4-5-20251001", "global.anthropic.claude-haiku-4-5-20251001-v1:0", "1"),
        ("bedrock", "", "us.anthropic.claude-sonnet-5-5", "us.anthropic.claude-sonnet-5-5", "2.2"),
        ("vertex", "global", "claude-haiku-4-5-20251001", "claude-haiku-4-5@20251001", "1"),
        ("vertex", "us-east5", "claude-sonnet-5-5", "claude-sonnet-5-5", "2.2"),
    ],
)
def test_a_cloud_has_its_own_names_and_prices(monkeypatch, cloud, region, model, served, price):
    monkeypatch.setenv("CLOUD_ML_REGION", region)
    agent = Agent(provider=cloud, model=model)
    rates = rates_of(agent, model_of(agent))
    assert (model_of(agent), rates.tiers[0].input, rates.guessed) == (served, Decimal(price), False)
