"""The clients by which the built-in agent reaches a provider.

They are shared, to keep connections open. None may retry: every attempt needs a reservation of its own.
"""

import asyncio
from functools import lru_cache
from typing import TYPE_CHECKING

import httpx2

from treadle.agents.models.providers import ANTHROPIC, OPENAI
from treadle.prd.schema import Agent

if TYPE_CHECKING:
    import anthropic


def anthropic_client(agent: Agent) -> "anthropic.AsyncAnthropic":
    # A local server needs no key. Given none at all, the SDK would look for other credentials.
    url, key = ANTHROPIC.url_for(agent), ANTHROPIC.key_for(agent) or "none"
    return _anthropic_client(url, key, asyncio.get_running_loop())


def openai_client(agent: Agent) -> httpx2.AsyncClient:
    """Plain HTTP: the servers that follow these APIs each depart from the SDK's types somewhere."""
    return _http_client(tuple(OPENAI.credentials(agent).items()), asyncio.get_running_loop())


@lru_cache(maxsize=16)
def _anthropic_client(url: str, key: str, _loop: asyncio.AbstractEventLoop) -> "anthropic.AsyncAnthropic":
    import anthropic

    return anthropic.AsyncAnthropic(base_url=url, api_key=key, max_retries=0, open_telemetry=False)


@lru_cache(maxsize=16)
def _http_client(
    headers: tuple[tuple[str, str], ...], _loop: asyncio.AbstractEventLoop
) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers=[(name.encode(), value.encode(errors="replace")) for name, value in headers]
    )
