"""What Chat Completions and Responses share: a stream of JSON events, and a tool's input given as text."""

import asyncio
import json
import uuid
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from treadle.agents.builtin.record import Answer, ToolUse
from treadle.agents.models.api import Api, Json, Reading, object_in
from treadle.agents.models.failures import CUT_SHORT, Failure, broken_connection, refusal, unreadable
from treadle.prd.schema import Agent

if TYPE_CHECKING:
    import httpx2

IMPORTS = ("httpx2",)
_LONGEST_EVENT = 32 * 2**20


async def stream(
    api: Api, agent: Agent, body: Json, reading: Reading, answer_in: Callable[[list[Json]], Answer]
) -> Answer | Failure:
    import httpx2

    url, events = api.provider.url_for(agent), []
    try:
        client = _client(tuple(api.provider.credentials(agent).items()), asyncio.get_running_loop())
        async with client.stream(
            "POST",
            url + api.path,
            headers={"content-type": "application/json"},
            content=json.dumps(body),
            timeout=httpx2.Timeout(agent.silence, connect=10),
        ) as response:
            if not response.is_success:
                text = (await response.aread()).decode(errors="replace")
                wait = response.headers.get("retry-after", "")
                return refusal(api.provider, agent, response.status_code, text, wait)
            async for event in httpx2.EventSource(response, _LONGEST_EVENT):
                events.append(object_in(event.data))
                api.read(reading, events[-1])
        if reading.error:
            return refusal(api.provider, agent, 200, reading.error, begun=reading.begun)
        return answer_in(events) if reading.ended else CUT_SHORT
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return broken_connection(error, url, agent.silence)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        return unreadable(error)


@lru_cache(maxsize=16)
def _client(headers: tuple[tuple[str, str], ...], _loop: asyncio.AbstractEventLoop) -> "httpx2.AsyncClient":
    """Shared, to keep connections open. Plain HTTP, since each server departs from the SDK's types."""
    import httpx2

    return httpx2.AsyncClient(
        headers=[(name.encode(), value.encode(errors="replace")) for name, value in headers]
    )


def tool_use(call_id: str | None, name: str, arguments: str, echo: Json) -> ToolUse:
    """Nothing holds a model to JSON here, and some servers give a call no id."""
    call = ToolUse(id=call_id or f"call_{uuid.uuid4().hex[:24]}", name=name, input={}, echo=echo)
    try:
        given = json.loads(arguments or "{}", strict=False)
        # Python also reads NaN and half a character, which no server would take back.
        json.dumps(given, ensure_ascii=False, allow_nan=False).encode()
        return ToolUse.model_validate({**dict(call), "input": given})
    except (ValueError, RecursionError):
        return call.but(garbled=arguments)


def arguments_of(call: ToolUse) -> str:
    """Never what was garbled: a server that parses the conversation would refuse all of it."""
    return json.dumps(call.input, ensure_ascii=False)
