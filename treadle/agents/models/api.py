"""What treadle must know about a model API in order to meter it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from treadle.agents.models.providers import Provider
from treadle.agents.models.token_bound import Input
from treadle.core.prices import Terms
from treadle.protocol.spend import Usage

Json = dict[str, Any]

# The words by which servers report the default tier, speed or region.
_DEFAULTS = ("", "default", "standard", "auto", "on_demand", "global", "not_available")


class Unmeterable(Exception):
    """The request's cost has no upper bound that can be read from it."""

    def __init__(self, what: str) -> None:
        super().__init__(f"treadle does not forward {what}: its cost cannot be bounded beforehand.")


@dataclass(frozen=True)
class Demand:
    """The most that a request can use."""

    input: Input
    max_output: int
    min_output: int = 1
    hour_cache: bool = False
    open_ended: bool = False
    """It names no output limit, so `max_output` is a default."""


@dataclass
class Reading:
    """What has been learnt from a response so far."""

    usage: Usage | None = None
    terms: Terms = field(default_factory=Terms)
    begun: bool = False
    """Some content has come."""
    final: bool = False
    """The provider has given its last count."""
    ended: bool = False
    stop_reason: str | None = None
    error: Json | None = None
    hour_cache: bool = False
    """The request asked for the one-hour cache, and the answer has not said how much went there."""

    @property
    def counted(self) -> Usage | None:
        """None from a server that does not count, but reports zeros."""
        if not (self.usage and self.usage.whole_input):
            return None
        return self.usage.but(cache_write_1h=self.usage.cache_write) if self.hour_cache else self.usage


class Api(ABC):
    provider: Provider
    path: str
    """Below the provider's base URL."""
    headers: Mapping[str, str] = MappingProxyType({})
    """What a call of our own must carry."""
    image_tokens: int
    """The most that one image can count."""

    @abstractmethod
    def demand(self, request: Json) -> Demand:
        """Raises `Unmeterable`."""

    @abstractmethod
    def limited(self, request: Json, max_output: int) -> Json:
        """The request to forward."""

    @abstractmethod
    def read(self, reading: Reading, message: Json) -> None:
        """Take in a whole response, or one event of a stream."""

    def asked_for(self, request: Json, event: Json) -> bool:
        """False for an event that is there only because of what `limited` added."""
        return True


def object_in(text: str | bytes) -> Json:
    """Empty for all but a JSON object: a line of prose, say, or a file caught half written."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def terms_of(reported: Json, earlier: Terms | None = None) -> Terms:
    """A later event of a stream may leave out what an earlier one said."""
    fields = {"service_tier": "service_tier", "speed": "speed", "region": "inference_geo"}
    said = {name: word for name, key in fields.items() if isinstance(word := reported.get(key), str)}
    return (earlier or Terms()).but(
        **{name: None if word in _DEFAULTS else word[:40] for name, word in said.items()}
    )


def asks_for_hour_cache(marked: Json) -> bool:
    return bool((marked.get("cache_control") or {}).get("ttl", "5m") != "5m")


def refuse_fields(request: Json, names: Iterable[str]) -> None:
    for name in names:
        if request.get(name) not in (None, False, []):
            raise Unmeterable(f"a request with `{name}`")


def limit_asked(request: Json, *names: str, default: int) -> int:
    limits = [request[name] for name in names if request.get(name) is not None]
    if not all(type(limit) is int and limit >= 0 for limit in limits):
        raise ValueError(f"`{names[0]}` must be a whole number")
    return int(min(limits, default=default))
