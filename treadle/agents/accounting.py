"""What a model call costs, whichever agent makes it: the rates to reserve at, and the charge afterwards."""

import hashlib
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from urllib.parse import urlsplit

from treadle.agents.models.api import Json, Reading
from treadle.agents.models.failures import Failure
from treadle.agents.models.providers import Provider
from treadle.agents.models.token_bound import Size
from treadle.agents.output_limit import CUT_OFF, learn_of_a_cut
from treadle.agents.pricing import rates_of
from treadle.agents.session import Session
from treadle.core.prices import Rates, Terms
from treadle.protocol.events import ModelCall, Notice
from treadle.protocol.spend import Usage
from treadle.storage.event_log import emit
from treadle.storage.journal import journal_of
from treadle.storage.meter import Reservation
from treadle.storage.secrets import safe_line


@dataclass(frozen=True)
class Account:
    """A provider's server and key. Its settings may make calls dearer, and only its answers show that."""

    session: Session
    provider: Provider

    def worst_rates(self, model: str) -> Rates | None:
        """To reserve at: they cover all the terms on which this run has seen the account billed."""
        every = [self._rates(model, terms) for terms in (Terms(), *self._seen())]
        tiers = sorted(
            (tier for rates in every if rates for tier in rates.tiers), key=lambda tier: tier.above
        )
        return Rates(tiers=tuple(tiers)) if tiers else None

    async def reserve(
        self, model: str, size: Size, most: int, least: int, *, hour_cache: bool
    ) -> Reservation:
        """For an answer of `most` tokens, or as many as there is room for."""
        session = self.session
        quoted = partial(
            session.meter.quote,
            self.worst_rates(model),
            size.bound,
            most,
            least,
            hour_cache=hour_cache,
            input_estimate=size.estimate,
            repeated=size.repeated,
        )
        if session.lender:
            return await session.lender.reserve(session, quoted, least)
        return session.meter.reserve(quoted())

    def at_default_tier(self, request: Json) -> Json:
        """Another server may refuse the field, so it is asked only once it has served at `priority`."""
        knows_tiers = self._subdomain is not None or any(
            seen.service_tier == "priority" for seen in self._seen()
        )
        if knows_tiers and request.get("service_tier") in (None, "auto"):
            return request | {"service_tier": self.provider.default_tier}
        return request

    def charge(
        self, model: str, reservation: Reservation, reading: Reading, failure: Failure | None
    ) -> Decimal | None:
        """Gives the call's cost, where there is a price. It is safe to do again."""
        meter, usage = self.session.meter, reading.counted
        self._remember(reading.terms)
        if reading.stop_reason in CUT_OFF:
            learn_of_a_cut(self.session.folder, model, reservation.max_output)
        reservation = reservation.but(rates=self._rates(model, reading.terms))
        if reading.final and usage:
            return meter.settle(reservation, usage)
        if failure and (not failure.maybe_billed or (failure.before_content and not usage)):
            meter.release(reservation)
            return Decimal(0)
        return meter.abandon(
            reservation.but(max_output=0) if failure and failure.before_content else reservation, usage
        )

    def _rates(self, model: str, terms: Terms) -> Rates | None:
        # OpenAI's answers name no region: it has a host for each.
        region = terms.region or self._subdomain or None
        return rates_of(self.session.assignment.agent, model, terms.but(region=region))

    @property
    def _subdomain(self) -> str | None:
        """Such as `eu.`, or empty. None for a server that is not the provider's own."""
        own = urlsplit(self.provider.default_url).netloc
        found = re.match(rf"https://(\w+\.)?{re.escape(own)}(/|$)", self._url)
        return (found[1] or "") if found else None

    @property
    def _url(self) -> str:
        return self.provider.url_for(self.session.assignment.agent)

    @property
    def _key(self) -> str:
        variable = self.provider.key_variable_for(self.session.assignment.agent)
        # A digest, since a URL may hold a password.
        return f"terms/{hashlib.sha256(f'{self._url} {variable}'.encode()).hexdigest()[:16]}/"

    def _seen(self) -> list[Terms]:
        return list(journal_of(self.session.folder, 0).all(self._key, Terms).values())

    def _remember(self, terms: Terms) -> None:
        if terms != Terms() and terms not in self._seen():
            text = f"The provider served a call with {terms}. The budget allows for that from now on."
            emit(self.session.folder, f"{self._key}{terms}", Notice(text=safe_line(text)))
            journal_of(self.session.folder, 0).put(f"{self._key}{terms}", terms)


def model_call(
    session: Session,
    provider: Provider,
    model: str,
    usage: Usage | None,
    cost: Decimal | None,
    seconds: float,
) -> ModelCall:
    return ModelCall(
        iter=session.assignment.iteration,
        try_number=session.assignment.try_number,
        role=session.assignment.role,
        provider=provider.name,
        model=safe_line(model),
        usage=usage or Usage(),
        cost_usd=None if cost is None else float(cost),
        duration_s=round(seconds, 3),
    )
