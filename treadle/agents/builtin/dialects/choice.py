"""Which API an agent is spoken to in."""

from treadle.agents.builtin.dialects.chat import ChatDialect
from treadle.agents.builtin.dialects.messages import MessagesDialect
from treadle.agents.builtin.dialects.responses import ResponsesDialect
from treadle.agents.builtin.request import Dialect
from treadle.agents.models.names import is_openais
from treadle.core.prices import model_of
from treadle.prd.schema import Agent


def dialect_of(agent: Agent) -> Dialect:
    if agent.traits.provider == "anthropic":
        return MessagesDialect()
    # Only Responses hands the reasoning of OpenAI's models from one step to the next.
    api = agent.api or ("responses" if is_openais(model_of(agent) or "") else "chat")
    return ResponsesDialect() if api == "responses" else ChatDialect()
