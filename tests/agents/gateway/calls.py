"""One request, as each API spells it."""

import pytest

PATHS = {"messages": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}
every_api = pytest.mark.parametrize("api", PATHS)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


def request(api, turns=("Hello",), limit=1_000, **fields):
    messages = [
        {"role": ("user", "assistant")[number % 2], "content": content}
        for number, content in enumerate(turns)
    ]
    limit_name = {"messages": "max_tokens", "responses": "max_output_tokens", "chat": "max_tokens"}[api]
    return {
        "model": "claude-sonnet-5-5" if api == "messages" else "gpt-6.2-sol",
        "input" if api == "responses" else "messages": messages,
        **({limit_name: limit} if limit else {}),
        **fields,
    }
