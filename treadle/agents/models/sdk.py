"""Anthropic's SDK, which signs calls to the clouds. It takes seconds to load, so import this late."""

import asyncio
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import anthropic
import httpx2

from treadle.agents.models.clouds import Cloud
from treadle.agents.models.providers import ANTHROPIC
from treadle.agents.models.sign_in import NotSignedIn
from treadle.prd.schema import Agent

if TYPE_CHECKING:
    from treadle.agents.models.clouds import CloudClient

_Pairs = tuple[tuple[str, Any], ...]


def cloud_client(cloud: Cloud, agent: Agent) -> "CloudClient":
    """Shared, to keep connections open. It must not retry: every attempt needs a reservation of its own."""
    # The SDK would send the user's headers to any server.
    headers = dict.fromkeys(ANTHROPIC.users_headers(), anthropic.omit) | ANTHROPIC.credentials(agent)
    settings = {"base_url": ANTHROPIC.url_for(agent), **cloud.settings()}
    key, loop = ANTHROPIC.key_for(agent), asyncio.get_running_loop()
    return _client(cloud, key, tuple(settings.items()), tuple(headers.items()), loop)


@lru_cache(maxsize=16)
def _client(
    cloud: Cloud, key: str, settings: _Pairs, headers: _Pairs, _loop: asyncio.AbstractEventLoop
) -> "CloudClient":
    options: dict[str, Any] = dict(
        settings, default_headers=dict(headers), max_retries=0, open_telemetry=False
    )
    return cloud.client(key, middleware=[_SigningIn(cloud)], **options)


class _SigningIn(anthropic.Middleware):
    """Tells a failed sign-in, at which nothing was sent or billed, from a failed call.

    A middleware also makes the SDK turn Bedrock's binary frames into server-sent events.
    """

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud

    async def handle_async(
        self, request: anthropic.APIRequest, call_next: anthropic.AsyncCallNext
    ) -> anthropic.AsyncAPIResponse[Any]:
        try:
            return await call_next(request)
        except anthropic.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.HTTPError | httpx2.InvalidURL):
                raise
            raise httpx2.ConnectError(f"its sign-in service gave no answer. {error}") from error
        except (anthropic.APIError, httpx2.HTTPError):
            raise
        except Exception as error:  # the clouds' libraries share no base class
            if getattr(error, "retryable", False):
                raise httpx2.ConnectError(f"its sign-in service failed. {error}") from error
            said = str(error.args[0] if error.args else error).rstrip(".")
            problem = f"Could not sign in to {self._cloud.name}: {said[:200]}."
            raise NotSignedIn(f"{problem} {self._cloud.sign_in_remedy}") from error
