"""Decides whether a request is forwarded: who sent it, what it can cost, and whether that is left."""

import asyncio
import contextlib
import json
import logging
import secrets

from treadle.agents.accounting import Account
from treadle.agents.gateway.documents import Documents
from treadle.agents.gateway.forwarding import ForwardedCall
from treadle.agents.gateway.provider_health import ProviderHealth
from treadle.agents.gateway.reservations import Reservations
from treadle.agents.gateway.wire import Exchange, NotForwarded
from treadle.agents.models.api import Api, Demand, Json, Reading, Unmeterable
from treadle.agents.models.messages import Messages
from treadle.agents.models.openai import ChatCompletions, Responses
from treadle.agents.models.upstream import Upstream
from treadle.agents.pricing import rates_of
from treadle.agents.session import CutShort, Session
from treadle.core.prices import served_name
from treadle.protocol.ending import Ending, How
from treadle.protocol.events import Notice
from treadle.storage.event_log import emit
from treadle.storage.meter import OutOfAllowance
from treadle.storage.secrets import safe_line
from treadle.storage.stop_marker import Stopped, raise_if_stopped

_ROUTES: dict[str, Api] = {
    "/v1/messages": Messages(),
    "/messages": Messages(),  # the AI SDK, and so OpenCode, takes ANTHROPIC_BASE_URL to end in /v1
    "/v1/responses": Responses(),
    "/v1/chat/completions": ChatCompletions(),
}
_INVALID = (400, "invalid_request_error")
# Bounds the memory that one agent's requests can hold. Further calls wait.
_CALLS_AT_ONCE = 16


class Relay:
    def __init__(self, session: Session, token: str, health: ProviderHealth) -> None:
        self._session = session
        self._token = token
        self._health = health
        self._reservations = Reservations()
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._upstream = Upstream(session.assignment.agent, session.assignment.agent.silence)
        self._documents = Documents(self._upstream)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        exchange = Exchange(reader, writer)
        with contextlib.suppress(ConnectionError):
            await exchange.read_head()
            api = _ROUTES.get(exchange.path) if exchange.method == "POST" else None
            if api is None:
                message = f"treadle's gateway forwards only POST to {', '.join(_ROUTES)}."
                await exchange.refuse(404, "not_found_error", message)
            elif not self._holds_token(exchange):
                message = f"Send this iteration's token, which is in {api.provider.key_variable}."
                await exchange.refuse(401, "authentication_error", message)
            else:
                async with self._slots:
                    await self._answer(api, exchange)
            await exchange.discard_unread()

    def _holds_token(self, exchange: Exchange) -> bool:
        bearer = exchange.headers.get("authorization", "").partition(" ")[2]
        offered = (bearer, exchange.headers.get("x-api-key", ""))
        return any(secrets.compare_digest(token.encode(), self._token.encode()) for token in offered)

    async def _answer(self, api: Api, exchange: Exchange) -> None:
        status, kind = api.provider.final_refusal
        try:
            await self._forward(api, exchange)
            return
        except ConnectionError:
            return
        except NotForwarded as refusal:
            status, kind = refusal.as_error or (status, kind)
            how = How.ERRORED if refusal.as_error else How.PROVIDER_REFUSED
            ending = Ending(how=how, detail=safe_line(str(refusal)))
            key = f"{self._session.key}/gateway/refused/{status}"
            emit(self._session.folder, key, Notice(text=f"The gateway refused a call. {ending.detail}"))
        except (CutShort, OutOfAllowance) as cut:
            ending = cut.ending
        except Stopped:
            ending = Ending(how=How.STOPPED, detail="The run has halted.")
        except Exception as error:
            # A full disk, say. With no reservation on record nothing is sent, and the agent is told why.
            logging.getLogger(__name__).exception("The gateway failed")
            ending = Ending(how=How.ERRORED, detail=safe_line(f"treadle's gateway failed: {error!r}"))
        self._health.refused(ending, for_good=(status, kind) == api.provider.final_refusal)
        if not exchange.answering:
            await exchange.refuse(status, kind, ending.detail)

    async def _forward(self, api: Api, exchange: Exchange) -> None:
        request, demand = await self._read(api, exchange)
        agent, model = self._session.assignment.agent, demand.input.model
        if variable := api.provider.missing_key(agent):
            raise NotForwarded(f"{variable} is not set where treadle runs.")
        # In a thread, since the first look-up loads the price table.
        rates = await asyncio.to_thread(rates_of, agent, model)
        pool = self._session.prd.budget.pool
        if rates is None and (pool or self._session.meter.allowance.cost is not None):
            raise NotForwarded(
                f"The model {model} has no known price. Run `treadle doctor --refresh-prices`, give "
                f"agent.prices, or {'run without the pool' if pool else 'set max_cost_usd to null'}."
            )
        account = Account(self._session, api.provider)
        async with self._reservations.reserved(account, demand) as reservation:
            if exchange.hung_up:
                self._session.meter.release(reservation)
                return
            reading = Reading(hour_cache=demand.hour_cache)
            call = ForwardedCall(account, self._health, api, exchange, request, reservation, reading)
            if usage := await call.make(self._upstream):
                self._reservations.counts.append((demand.input, usage))

    async def _read(self, api: Api, exchange: Exchange) -> tuple[Json, Demand]:
        try:
            request = json.loads(await exchange.read_body())
            if not isinstance(request["model"], str) or len(request["model"]) > 200:
                raise ValueError("`model` must be a model's name")
            if isinstance(api, Messages):
                raise_if_stopped(self._session.folder)
                request["model"] = served_name(self._session.assignment.agent, request["model"])
                await self._documents.bound_all_in(request)
            return request, api.demand(request)
        except Unmeterable as error:
            raise NotForwarded(str(error), _INVALID) from None
        except KeyError as error:
            raise NotForwarded(f"The request lacks the field {error}.", _INVALID) from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise NotForwarded(f"The request is malformed: {error}.", _INVALID) from None
