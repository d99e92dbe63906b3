"""HTTP calls to an agent's provider. A cloud is reached through the SDK, and answers in the same form."""

import asyncio
import importlib
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from treadle.agents.models.api import Json
from treadle.agents.models.clouds import Cloud
from treadle.agents.models.messages import Messages
from treadle.agents.models.providers import ANTHROPIC, Provider
from treadle.prd.schema import Agent

# Made once, as this module loads off the event loop: reading the certificates is slow.
_TLS = httpx2.create_ssl_context()
# Bedrock counts for a model, not for a profile that routes to one.
_ROUTING = re.compile(r"^[a-z-]+\.(?=anthropic\.)")


@lru_cache(maxsize=4)
def _client(_loop: asyncio.AbstractEventLoop) -> httpx2.AsyncClient:
    """Shared, to keep connections open. It takes no cookie, which would pass from one account to another."""
    jar = CookieJar(DefaultCookiePolicy(allowed_domains=()))
    return httpx2.AsyncClient(verify=_TLS, cookies=jar, limits=httpx2.Limits(max_connections=None))


class Upstream:
    def __init__(self, agent: Agent, silence: float) -> None:
        self._agent = agent
        self.silence = silence
        self._timeout = httpx2.Timeout(silence, connect=15)

    @asynccontextmanager
    async def call(
        self, provider: Provider, path: str, body: Json | None, headers: Mapping[str, str] = {}
    ) -> AsyncIterator[httpx2.Response]:
        """A GET where there is no body. A call that gets no answer raises `HTTPError` or `InvalidURL`."""
        if cloud := provider.cloud_of(self._agent):
            asked = headers.get("anthropic-beta", "").replace(",", " ").split()
            betas = ",".join(beta for beta in asked if beta not in cloud.dropped_betas)
            response = await self._through_the_sdk(cloud, path, body or {}, betas)
        else:
            every = {**headers, **provider.credentials(self._agent), "content-type": "application/json"}
            client = _client(asyncio.get_running_loop())
            request = client.build_request(
                "GET" if body is None else "POST",
                provider.url_for(self._agent) + path,
                headers={name.encode(): value.encode(errors="replace") for name, value in every.items()},
                content=None if body is None else json.dumps(body),
                timeout=self._timeout,
            )
            response = await client.send(request, stream=True)
        async with aclosing(response):
            yield response

    async def count_tokens(self, model: str, content: str | list[Json]) -> httpx2.Response:
        """The Messages API's free call."""
        model = _ROUTING.sub("", model) if self._agent.provider == "bedrock" else model
        body = {"model": model, "messages": [{"role": "user", "content": content}]}
        async with self.call(ANTHROPIC, "/v1/messages/count_tokens", body, Messages.headers) as response:
            await response.aread()
        return response

    async def _through_the_sdk(self, cloud: Cloud, path: str, body: Json, betas: str) -> httpx2.Response:
        await asyncio.to_thread(importlib.import_module, "treadle.agents.models.sdk")
        import anthropic

        from treadle.agents.models.sdk import cloud_client

        headers = {"anthropic-beta": betas} if betas else {}
        try:
            response = await cloud_client(cloud, self._agent).post(
                path,
                cast_to=httpx2.Response,
                body=body,
                options=anthropic.RequestOptions(headers=headers, timeout=self._timeout),
                stream=bool(body.get("stream")),
            )
        except anthropic.APIStatusError as error:
            return error.response
        except anthropic.APIConnectionError as error:
            cause = error.__cause__
            raise cause if isinstance(cause, httpx2.HTTPError) else httpx2.UnsupportedProtocol("") from None
        assert isinstance(response, httpx2.Response)
        return response
