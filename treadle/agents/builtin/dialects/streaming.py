"""One call, in any dialect: a body goes out, and a stream of JSON events comes back."""

import httpx2

from treadle.agents.builtin.record import Answer
from treadle.agents.builtin.request import Dialect
from treadle.agents.models.api import Json, Reading, object_in
from treadle.agents.models.failures import CUT_SHORT, Failure, broken_connection, refusal, unreadable
from treadle.agents.models.upstream import Upstream
from treadle.prd.schema import Agent

_LONGEST_EVENT = 32 * 2**20


async def send(dialect: Dialect, agent: Agent, body: Json, reading: Reading) -> Answer | Failure:
    """`reading` is filled as the answer comes, so that it is known even of a call that was cut short."""
    api, events = dialect.api, []
    try:
        async with Upstream(agent, agent.silence).call(api.provider, api.path, body, api.headers) as response:
            if not response.is_success:
                text = (await response.aread()).decode(errors="replace")
                wait = response.headers.get("retry-after", "")
                return refusal(api.provider, agent, response.status_code, text, wait)
            async for event in httpx2.EventSource(response, _LONGEST_EVENT):
                if event.event != "ping" and event.data not in ("", "[DONE]"):
                    events.append(object_in(event.data))
                    api.read(reading, events[-1])
                if reading.error or event.event == "error":
                    return refusal(api.provider, agent, 200, reading.error or event.data, begun=reading.begun)
        return dialect.answer(events) if reading.ended else CUT_SHORT
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return broken_connection(error, api.provider.url_for(agent), agent.silence)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        return unreadable(error)
