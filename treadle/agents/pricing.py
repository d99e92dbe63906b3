"""An agent's rates on this machine: by its newest price table, and in the region of its cloud."""

from treadle.agents.models.clouds import CLOUDS
from treadle.core.prices import Rates, Terms, model_of, rates_for
from treadle.prd.schema import Agent
from treadle.storage.price_table import refreshed_table


def rates_of(agent: Agent, model: str, terms: Terms | None = None) -> Rates | None:
    """For any model that an agent calls.

    `prices` is for the agent's own model, for all that its `base_url` serves, and for unlisted ones.
    """
    # A command may call OpenAI's models beside a cloud's Claude.
    cloud = CLOUDS.get(agent.provider) if agent.traits.provider or "claude" in model else None
    if cloud:
        terms = (terms or Terms()).but(region=cloud.dearer_region())
    given = rates_for(model, agent.prices, terms) if agent.prices else None
    if given and (agent.base_url or model == model_of(agent)):
        return given
    return rates_for(model, None, terms, cloud.name if cloud else None, refreshed_table()) or given


def own_rates(agent: Agent) -> Rates | None:
    """A command that names no model has only its `prices`."""
    model = model_of(agent)
    return rates_of(agent, model) if model else rates_for(None, agent.prices)
