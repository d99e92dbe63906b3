"""Tries an agent's key with a call that costs nothing: a count of tokens, or the list of models."""

import re
from typing import Literal

import httpx2

from treadle.agents.models.failures import broken_connection, refusal
from treadle.agents.models.providers import ANTHROPIC, KEY_HEADERS, Provider
from treadle.agents.models.upstream import Upstream
from treadle.core.prices import model_of
from treadle.prd.schema import Agent
from treadle.protocol.ending import How

_SECONDS = 15
# The key is good, and may only not make this call.
_NOT_FOR_THIS_CALL = re.compile(r"Missing scopes|bedrock:CountTokens")

Outcome = Literal["accepted", "refused", "unreached", "unproved"]


async def try_key(provider: Provider, agent: Agent) -> tuple[Outcome, str]:
    """How it went, and why."""
    url = provider.url_for(agent)
    try:
        response = await _free_call(provider, agent)
        is_known = url == provider.default_url or provider.cloud_of(agent)
        if response.is_success and not is_known and await _answers_anyone(response.request):
            return "unproved", "It answers that call without a key too."
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        failure = broken_connection(error, url, _SECONDS)
        return "refused" if failure.ending else "unreached", failure.cause
    if response.is_success:
        return "accepted", ""
    failure = refusal(provider, agent, response.status_code, response.text)
    lacks_the_call = response.status_code in (400, 404) and url != provider.default_url
    if lacks_the_call or _NOT_FOR_THIS_CALL.search(response.text):
        return "unproved", failure.cause
    if failure.ending and failure.ending.how is How.PROVIDER_REFUSED:
        return "refused", failure.ending.detail
    return "unproved" if failure.ending else "unreached", failure.cause


async def _free_call(provider: Provider, agent: Agent) -> httpx2.Response:
    upstream = Upstream(agent, _SECONDS)
    if provider is ANTHROPIC:
        model = model_of(agent) or model_of(Agent(provider=agent.provider))
        return await upstream.count_tokens(model or "", "Hello")
    async with upstream.call(provider, "/models", None) as response:
        await response.aread()
    return response


async def _answers_anyone(sent: httpx2.Request) -> bool:
    headers = [(name, value) for name, value in sent.headers.raw if name.decode().lower() not in KEY_HEADERS]
    async with httpx2.AsyncClient(timeout=_SECONDS) as client:
        return (await client.request(sent.method, sent.url, headers=headers, content=sent.content)).is_success
