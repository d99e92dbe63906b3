"""One reserved call: send it, pass the answer on as it comes, and settle."""

import re
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import httpx2

from treadle.agents.accounting import Account, model_call
from treadle.agents.gateway.provider_health import ProviderHealth
from treadle.agents.gateway.wire import MAX_BODY, Exchange
from treadle.agents.models.api import Api, Json, Reading, object_in
from treadle.agents.models.failures import CUT_SHORT, Failure, broken_connection, refusal
from treadle.agents.models.upstream import Upstream
from treadle.protocol.ending import How
from treadle.protocol.spend import Usage
from treadle.storage.event_log import emit
from treadle.storage.meter import Reservation
from treadle.storage.secrets import redact

# What the agent says about itself, its features and its workspace goes up. The user's own headers outrank it.
_SENT_UP = re.compile(
    r"anthropic-(version|beta|workspace-id)|openai-beta|accept|user-agent|originator|(session|thread)[-_]id"
    r"|x-(app|stainless-.*|claude-code-.*|codex-.*|openai-.*)"
)
_SENT_DOWN = re.compile(
    r"content-type|retry-after(-ms)?|(x-)?request-id|x-should-retry|.*-ratelimit-.*|x-codex-.*"
)
_END_OF_EVENT = re.compile(rb"\r?\n\r?\n")


@dataclass
class ForwardedCall:
    account: Account
    health: ProviderHealth
    api: Api
    exchange: Exchange
    request: Json
    reservation: Reservation
    _reading: Reading
    _started: float = field(default_factory=time.monotonic)
    _failure: Failure | None = None

    async def make(self, upstream: Upstream) -> Usage | None:
        """Gives the call's usage, where the provider counted it to the end."""
        try:
            await self._send(upstream)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            if not self._reading.final:
                url = self.api.provider.url_for(self.account.session.assignment.agent)
                await self._broke_off(broken_connection(error, url, upstream.silence))
        finally:
            self._account()
        return self._reading.counted if self._reading.final else None

    async def _send(self, upstream: Upstream) -> None:
        headers = {k: v for k, v in self.exchange.headers.items() if _SENT_UP.fullmatch(k) and v.isascii()}
        request = self.account.at_default_tier(self.api.limited(self.request, self.reservation.max_output))
        path = self.api.path + ("?beta=true" if self.exchange.query == "beta=true" else "")
        async with upstream.call(self.api.provider, path, request, headers) as response:
            if not response.is_success:
                await self._pass_error(response)
            elif "text/event-stream" in response.headers.get("content-type", ""):
                await self._pass_stream(response)
            else:
                await self._pass_whole(response)

    async def _pass_whole(self, response: httpx2.Response) -> None:
        body = await _body_of(response)
        self._read(body)
        self._judge()
        await self.exchange.reply(response.status_code, _headers_of(response), body)

    async def _pass_stream(self, response: httpx2.Response) -> None:
        await self.exchange.start(response.status_code, _headers_of(response))
        async for event in _events_of(response):
            data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
            if self.api.asked_for(self.request, self._read(data)):
                await self.exchange.write(event)
        self._judge()
        await self.exchange.end()

    async def _pass_error(self, response: httpx2.Response) -> None:
        status, text = response.status_code, redact((await _body_of(response)).decode(errors="replace"))
        wait = response.headers.get("retry-after", "")
        failure = refusal(self.api.provider, self.account.session.assignment.agent, status, text, wait)
        # An agent that asked for an unknown model may go on with another.
        self._fail(failure, may_get_round=status == 404)
        if self.health.hopeless:
            await self.exchange.refuse(*self.api.provider.final_refusal, failure.cause)
        else:
            await self.exchange.reply(status, _headers_of(response), text.encode())

    async def _broke_off(self, failure: Failure) -> None:
        self._fail(failure)
        if not self.exchange.answering:
            status, kind = self.api.provider.final_refusal if self.health.hopeless else (502, "api_error")
            await self.exchange.refuse(status, kind, failure.cause, retry=not self.health.hopeless)

    def _read(self, data: bytes) -> Json:
        message = object_in(data)
        self.api.read(self._reading, message)
        if self._reading.ended and not self._reading.error:
            # Now, because the agent may exit on this very event.
            self.health.answered(self._started)
        return message

    def _judge(self) -> None:
        if error := self._reading.error:
            agent = self.account.session.assignment.agent
            self._fail(refusal(self.api.provider, agent, 200, error, begun=self._reading.begun))
        elif not self._reading.ended:
            self._fail(CUT_SHORT)

    def _fail(self, failure: Failure, *, may_get_round: bool = False) -> None:
        self._failure = failure
        if ending := failure.ending:
            self.health.refused(ending, for_good=ending.how is How.PROVIDER_REFUSED and not may_get_round)
        else:
            self.health.failed(self._started, failure.cause)

    def _account(self) -> None:
        session, reading, seconds = self.account.session, self._reading, time.monotonic() - self._started
        cost = self.account.charge(self.request["model"], self.reservation, reading, self._failure)
        usage = reading.counted or reading.usage
        event = model_call(session, self.api.provider, self.request["model"], usage, cost, seconds)
        dropped = None if reading.ended else "The call was dropped before it ended."
        event = event.but(
            stop_reason=reading.stop_reason, error=self._failure.cause if self._failure else dropped
        )
        emit(session.folder, f"{session.key}/gateway/{self.reservation.id}", event)


def _headers_of(response: httpx2.Response) -> list[tuple[str, str]]:
    return [(name, value) for name, value in response.headers.items() if _SENT_DOWN.fullmatch(name)]


async def _body_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        _refuse_oversize(body)
    return bytes(body)


async def _events_of(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Each server-sent event, byte for byte, as soon as it is whole."""
    pending = bytearray()
    async for chunk in response.aiter_bytes():
        searched = max(len(pending) - 3, 0)
        pending += chunk
        while end := _END_OF_EVENT.search(pending, searched):
            yield bytes(pending[: end.end()])
            del pending[: end.end()]
            searched = 0
        _refuse_oversize(pending)
    if pending:
        yield bytes(pending)


def _refuse_oversize(held: bytearray) -> None:
    if len(held) > MAX_BODY:
        raise httpx2.DecodingError(f"its answer is over {MAX_BODY >> 20} MB")
