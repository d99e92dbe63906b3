"""What a model's tokens cost, from the PRD's `prices` or a table of genai-prices."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from treadle.prd.schema import Agent, Prices
from treadle.protocol.spend import Usage
from treadle.protocol.value import Value

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelPrice

MILLION = 1_000_000

# A family's name stands for its newest model in the shipped table, so that a refresh changes no run's model.
_FAMILIES = {
    **{name: rf"claude-{name}-(\d+)(?:-(\d))?" for name in ("haiku", "sonnet", "opus")},
    "sol": r"gpt-(\d+)(?:\.(\d+))?-sol",
}
_ANTHROPICS_NAME = re.compile(r"(claude-[a-z0-9-]+?)(?:-(\d{8}))?")
_SELLERS: dict[str | None, str] = {"bedrock": "aws", "vertex": "google"}

# Inference that is kept within a region costs a tenth more. The table does not hold that.
_IN_A_REGION = Decimal("1.1")
# For a tier or speed that the table lacks: the most by which it has any priority tier dearer.
_UNLISTED = Decimal("2.5")
_NEVER_DEARER = ("flex", "batch")


class Terms(Value):
    """How a call was served, as far as that changes its price. None stands for the default."""

    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self if value)


class Tier(Value):
    """USD per million tokens, for every token of a call whose input is longer than `above`."""

    above: int = 0
    input: Decimal
    output: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    cache_read: Decimal


class Rates(Value):
    tiers: tuple[Tier, ...]
    """In rising order of `above`, from 0."""
    guessed: bool = False
    """The call's terms have no known price."""

    def times(self, factor: Decimal, *, guessed: bool) -> "Rates":
        tiers = [
            tier.but(**{kind: rate * factor for kind, rate in tier if kind != "above"}) for tier in self.tiers
        ]
        return Rates(tiers=tuple(tiers), guessed=self.guessed or guessed)

    def cost(self, usage: Usage) -> Decimal:
        tier = self._reached(usage.whole_input)[-1]
        return (
            usage.input * tier.input
            + usage.output * tier.output
            + (usage.cache_write - usage.cache_write_1h) * tier.cache_write
            + usage.cache_write_1h * tier.cache_write_1h
            + usage.cache_read * tier.cache_read
        ) / MILLION

    def dearest(self, input_bound: int, *, hour_cache: bool = False) -> tuple[Decimal, Decimal]:
        """The most that one token of input, and one of output, can cost in a call of at most this length."""
        tiers = self._reached(input_bound)
        inputs = [rate for tier in tiers for rate in (tier.input, tier.cache_write, tier.cache_read)]
        inputs += [tier.cache_write_1h for tier in tiers if hour_cache]
        return max(inputs) / MILLION, max(tier.output for tier in tiers) / MILLION

    def _reached(self, length: int) -> list[Tier]:
        return [self.tiers[0], *(tier for tier in self.tiers[1:] if length > tier.above)]


@dataclass(frozen=True, eq=False)
class Table:
    snapshot: "DataSnapshot"


@lru_cache(maxsize=256)
def rates_for(
    model: str | None,
    given: Prices | None,
    terms: Terms | None = None,
    cloud: str | None = None,
    newer: Table | None = None,
) -> Rates | None:
    """None where the model has no known price. The shipped table answers for what a `newer` one lacks."""
    terms, look_up = terms or Terms(), partial(_look_up, model, cloud, newer)
    rates = Rates(tiers=(_given_tier(model or "", given),)) if given else look_up({})
    for name, value in ("service_tier", terms.service_tier), ("speed", terms.speed):
        if rates and value:
            # The table answers with the default price for terms that it lacks, and prices only one at a time.
            listed = None if given or (terms.service_tier and terms.speed) else look_up({name: value})
            factor = Decimal(1) if value in _NEVER_DEARER else _UNLISTED
            rates = listed if listed and listed != rates else rates.times(factor, guessed=True)
    published = terms.region == "us" or cloud == "vertex"
    return rates.times(_IN_A_REGION, guessed=not published) if rates and terms.region else rates


def model_of(agent: Agent) -> str | None:
    """None for a `command` agent that names no model: it chooses its own."""
    name = agent.model or agent.traits.default_model
    family = _FAMILIES.get((name or "").lower())
    return name and served_name(agent, _newest(family) if family else name)


def served_name(agent: Agent, model: str) -> str:
    """Anthropic's name for a model, as the agent's cloud spells it. Any other name stays."""
    if not (agent.provider and (found := _ANTHROPICS_NAME.fullmatch(model))):
        return model
    if agent.provider == "vertex":
        return f"{found[1]}@{found[2]}" if found[2] else model
    # A user who keeps the agent's own model within a region means that for every call.
    routing = re.match(r"[a-z-]+\.anthropic\.", agent.model or "")
    return f"{routing[0] if routing else 'global.anthropic.'}{model}{'-v1:0' if found[2] else ''}"


def _given_tier(model: str, given: Prices) -> Tier:
    # Claude's cache reads cost a tenth at most. Others' discounts vary, so none is assumed.
    read = given.input / 10 if "claude" in model.lower() else given.input
    write = given.input * Decimal("1.25") if given.cache_write is None else given.cache_write
    return Tier(
        input=given.input,
        output=given.output,
        cache_write=write,
        cache_write_1h=max(write, given.input * 2),
        cache_read=read if given.cache_read is None else given.cache_read,
    )


def _look_up(
    model: str | None, cloud: str | None, newer: Table | None, context: dict[str, str]
) -> Rates | None:
    if not model:
        return None

    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    for snapshot in [newer.snapshot, get_snapshot()] if newer else [get_snapshot()]:
        with suppress(LookupError):
            listed = snapshot.calc(genai_prices.Usage(), model, _SELLERS.get(cloud), None, None, context)
            return _listed_rates(listed.model_price)
    return None


def _listed_rates(listed: "ModelPrice") -> Rates | None:
    from genai_prices.types import TieredPrices

    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    write = listed.cache_write_mtok or listed.input_mtok
    prices = {
        "input": listed.input_mtok,
        "output": listed.output_mtok,
        "cache_write": write,
        "cache_write_1h": listed.cache_write_1h_mtok or write,
        "cache_read": listed.input_mtok if listed.cache_read_mtok is None else listed.cache_read_mtok,
    }

    def rate(price: Decimal | TieredPrices, above: int) -> Decimal:
        if isinstance(price, Decimal):
            return price
        return [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]

    starts = {t.start for price in prices.values() if isinstance(price, TieredPrices) for t in price.tiers}
    return Rates(
        tiers=tuple(
            Tier(above=above, **{kind: rate(price, above) for kind, price in prices.items()})
            for above in sorted({0, *starts})
        )
    )


@cache
def _newest(family: str) -> str:
    from genai_prices.data_snapshot import get_snapshot

    makers = [provider for provider in get_snapshot().providers if provider.id in ("anthropic", "openai")]
    matches = [match for maker in makers for m in maker.models if (match := re.fullmatch(family, m.id))]
    return max(matches, key=lambda match: [int(part or 0) for part in match.groups()]).string
