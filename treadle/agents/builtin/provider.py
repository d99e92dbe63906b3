"""The client by which the built-in agent reaches a server of OpenAI's APIs. It is shared, to keep
connections open."""

import asyncio
from functools import lru_cache

import httpx2

from treadle.agents.models.providers import OPENAI
from treadle.prd.schema import Agent


def openai_client(agent: Agent) -> httpx2.AsyncClient:
    """Plain HTTP: the servers that follow these APIs each depart from the SDK's types somewhere."""
    return _http_client(tuple(OPENAI.credentials(agent).items()), asyncio.get_running_loop())


@lru_cache(maxsize=16)
def _http_client(
    headers: tuple[tuple[str, str], ...], _loop: asyncio.AbstractEventLoop
) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers=[(name.encode(), value.encode(errors="replace")) for name, value in headers]
    )
