"""What spans and metrics share: the resource, the exporters, and the `gen_ai.*` attributes of a call."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from opentelemetry.sdk.resources import Resource

from treadle.protocol.events import ModelCall


def call_attributes(call: ModelCall) -> dict[str, str]:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": call.provider,
        "gen_ai.request.model": call.model,
        # The error's own text has no bound on its variety, so it goes into the span's status.
        **({"error.type": "_OTHER"} if call.error else {}),
    }


def resource() -> Resource:
    """What the standard variables say comes before our own name."""
    found = Resource.create()
    named = not str(found.attributes["service.name"]).startswith("unknown_service")
    ours = {"service.version": version("treadle")} | ({} if named else {"service.name": "treadle"})
    return found.merge(Resource(ours))


def exporters(protocol: str, module: str) -> ModuleType:
    return import_module(f"opentelemetry.exporter.otlp.proto.{protocol.partition('/')[0]}.{module}")
