"""Events as OpenTelemetry spans and metrics. Slow to import, so only the telemetry thread does."""

from importlib.metadata import version

from opentelemetry.sdk.resources import Resource


def resource() -> Resource:
    """What the standard variables say comes before our own name."""
    found = Resource.create()
    named = not str(found.attributes["service.name"]).startswith("unknown_service")
    ours = {"service.version": version("treadle")} | ({} if named else {"service.name": "treadle"})
    return found.merge(Resource(ours))
