"""The rules by which OpenAI, and the servers that follow its APIs, refuse a conversation."""

import json
import re

from tests.fakes.messages_rules import Invalid


def validate(request, thoughts):
    """`thoughts` maps each tool call that was issued to the thinking that came with it."""
    (_validate_chat if request.is_chat else _validate_responses)(request, thoughts)
    for name in filter(None, request.tools):
        _require(re.fullmatch(r"[\w-]{1,64}", name), "tools: a name is not valid")


def _validate_chat(request, thoughts):
    waiting = []
    for message in request.turns:
        if message["role"] == "tool":
            _require(message["tool_call_id"] in waiting, "a tool message must answer a tool call")
            _require(
                "image_url" not in str(message["content"])[:100], "only a user message may hold an image"
            )
            waiting.remove(message["tool_call_id"])
            continue
        _require(not waiting, f"tool calls {waiting} must be followed by their tool messages")
        for call in message.get("tool_calls") or []:
            json.loads(call["function"]["arguments"])
            thinking = list(filter(None, [message.get("reasoning_content")]))
            _require(thoughts.get(call["id"], thinking) == thinking, "reasoning_content must be passed back")
            waiting.append(call["id"])
    _require(not waiting, f"tool calls {waiting} must be followed by their tool messages")


def _validate_responses(request, thoughts):
    kinds = [item.get("type", "message") for item in request.turns]
    sealed = [item.get("encrypted_content") for item in request.turns if item.get("type") == "reasoning"]
    _require(all(sealed), "Items are not persisted when `store` is set to false")
    calls, outputs = (
        sorted(item["call_id"] for item in request.turns if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    _require(calls == outputs, f"function calls {calls} got the outputs {outputs}")
    for call in calls:
        _require(set(thoughts.get(call, ())) <= set(sealed), "a call was given without its reasoning item")
    for kind, following in zip(kinds, [*request.turns[1:], {"role": "user"}], strict=False):
        alone = kind == "reasoning" and following.get("role") == "user"
        _require(not alone, "a reasoning item was given without its following item")


def _require(condition, message):
    if not condition:
        raise Invalid(message)
