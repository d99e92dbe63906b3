"""The `gen_ai.*` attributes of a model call, which spans and metrics share."""

from treadle.core.events import ModelCall
from treadle.core.spend import Usage


def call_attributes(call: ModelCall) -> dict[str, str]:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": call.provider,
        "gen_ai.request.model": call.model,
        # The error's own text has no bound on its variety, so it goes into the span's status.
        **({"error.type": "_OTHER"} if call.error else {}),
    }


def input_tokens(usage: Usage) -> int:
    """Unlike Anthropic's field and treadle's cap, the conventions count cached tokens as input."""
    return usage.input + usage.cache_write + usage.cache_read
