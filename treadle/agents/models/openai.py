"""OpenAI's two APIs: Responses, and Chat Completions."""

from typing import Any

from treadle.agents.models.api import (
    Api,
    Demand,
    Json,
    Reading,
    Unmeterable,
    asks_for_hour_cache,
    limit_asked,
    refuse_fields,
    terms_of,
)
from treadle.agents.models.providers import OPENAI
from treadle.agents.models.token_bound import TOOL_USE_TOKENS, Input, Part
from treadle.protocol.spend import Usage

_CLIENT_TOOLS = {"function", "custom", "local_shell", "apply_patch"}
_NOT_INPUT = {"model", "input", "messages", "tools", "instructions", "stream", "metadata", "client_metadata"}

# Generous bounds on what the provider adds: its own system message, and an image where it counts most.
_TEMPLATE_TOKENS = 100
_IMAGE_TOKENS = 50_000


class Responses(Api):
    provider = OPENAI
    path = "/responses"
    image_tokens = _IMAGE_TOKENS

    def demand(self, request: Json) -> Demand:
        stored = ("previous_response_id", "conversation", "prompt", "background", "context_management")
        refuse_fields(request, stored)
        messages = request.get("input") or []
        return Demand(
            input=_input_of(request, [{"content": messages}] if isinstance(messages, str) else messages),
            max_output=limit_asked(request, "max_output_tokens", default=32_000),
            min_output=16,
            open_ended=request.get("max_output_tokens") is None,
            hour_cache=_has_hour_cache(request),
        )

    def limited(self, request: Json, max_output: int) -> Json:
        return request | {"max_output_tokens": max_output}

    def read(self, reading: Reading, message: Json) -> None:
        response = message.get("response") or message
        reading.terms = terms_of(response, reading.terms)
        reading.begun |= "output_index" in message or bool(response.get("output"))
        if message.get("type") == "error" or response.get("error"):
            reading.error = response.get("error") or message
        if response.get("status") in ("completed", "incomplete", "failed"):
            reading.ended = True
            reading.stop_reason = (response.get("incomplete_details") or {}).get("reason", response["status"])
            if counts := response.get("usage"):
                reading.usage, reading.final = _usage_of(counts, "input", "output"), True


class ChatCompletions(Api):
    provider = OPENAI
    path = "/chat/completions"
    image_tokens = _IMAGE_TOKENS

    def demand(self, request: Json) -> Demand:
        refuse_fields(request, ("prediction", "audio", "web_search_options"))
        if request.get("n") not in (None, 1):
            raise Unmeterable("a request for several choices")
        # A limit above a model's own is an error, and this is the most that some current models allow.
        limit = limit_asked(request, "max_completion_tokens", "max_tokens", default=16_384)
        wanted = _input_of(request, request["messages"])
        return Demand(input=wanted, max_output=limit, hour_cache=_has_hour_cache(request))

    def limited(self, request: Json, max_output: int) -> Json:
        limits = {name: max_output for name in ("max_tokens", "max_completion_tokens") if request.get(name)}
        unlimited = {name: value for name, value in request.items() if not name.startswith("max_")}
        limited = unlimited | (limits or {"max_completion_tokens": max_output})
        if request.get("stream"):
            limited["stream_options"] = {**(request.get("stream_options") or {}), "include_usage": True}
        return limited

    def read(self, reading: Reading, message: Json) -> None:
        reading.error = message.get("error") or reading.error
        reading.terms = terms_of(message, reading.terms)
        for choice in message.get("choices") or []:
            said = choice.get("delta") or choice.get("message") or {}
            reading.begun |= any(value for name, value in said.items() if name != "role")
            reading.stop_reason = choice.get("finish_reason") or reading.stop_reason
        reading.ended = reading.stop_reason is not None
        if counts := message.get("usage"):
            reading.usage, reading.final = _usage_of(counts, "prompt", "completion"), reading.ended

    def asked_for(self, request: Json, event: Json) -> bool:
        only_usage = event.get("usage") and not event.get("choices")
        return not only_usage or bool((request.get("stream_options") or {}).get("include_usage"))


def split_usage(*, whole_input: int, output: int, cache_read: int, cache_write: int) -> Usage:
    """OpenAI's input count includes the cached tokens."""
    uncached = max(whole_input - cache_read - cache_write, 0)
    return Usage(input=uncached, output=output, cache_read=cache_read, cache_write=cache_write)


def _usage_of(counts: Json, input_name: str, output_name: str) -> Usage:
    cache = counts.get(f"{input_name}_tokens_details") or {}
    whole_input = counts[f"{input_name}_tokens"]
    return split_usage(
        whole_input=whole_input,
        # Some servers count reasoning in the total alone.
        output=max(counts[f"{output_name}_tokens"], (counts.get("total_tokens") or 0) - whole_input),
        cache_read=cache.get("cached_tokens") or 0,
        cache_write=cache.get("cache_write_tokens") or 0,
    )


def _input_of(request: Json, messages: list[Json]) -> Input:
    if request.get("service_tier") not in (None, "auto", "default", "flex"):
        raise Unmeterable(f"a request with `service_tier: {request['service_tier']}`")
    if "-search" in request["model"]:
        raise Unmeterable("a request to a model that searches the web")
    tools = request.get("tools") or []
    _refuse_server_tools(tools)
    settings = {name: value for name, value in request.items() if name not in _NOT_INPUT}
    has_tools = bool(tools or request.get("functions"))
    preamble = (
        Part.of(settings, unseen=_TEMPLATE_TOKENS),
        Part.of(has_tools, unseen=TOOL_USE_TOKENS if has_tools else 0),
        Part.of(request.get("instructions")),
        *map(Part.of, tools),
    )
    return Input(request["model"], preamble, tuple(map(_message, messages)))


def _has_hour_cache(part: Any) -> bool:
    """OpenRouter and other proxies pass Claude's marks on."""
    if isinstance(part, list):
        return any(map(_has_hour_cache, part))
    inner = ("messages", "input", "tools", "content")
    return isinstance(part, dict) and (
        asks_for_hour_cache(part) or any(_has_hour_cache(part.get(name)) for name in inner)
    )


def _refuse_server_tools(tools: list[Json]) -> None:
    for tool in tools:
        match tool:
            case {"type": "namespace", "tools": list(inner)}:
                _refuse_server_tools(inner)
            case {"type": "tool_search", "execution": "client"}:
                pass
            case _ if tool["type"] not in _CLIENT_TOOLS:
                raise Unmeterable(f"the server-side tool `{tool['type']}`")


def _message(item: Json) -> Part:
    match item:
        case {"type": "reasoning", "encrypted_content": str()}:
            pass
        case {"type": "item_reference" | "reasoning"} | {"audio": dict()}:
            raise Unmeterable("a reference to something that the provider has stored")
        case {"id": _} if item.keys() <= {"id", "type"}:
            raise Unmeterable("a reference to something that the provider has stored")
    tools = item.get("tools") or []
    _refuse_server_tools(tools)
    images: list[str] = []
    text = {name: _without_images(item[name], images) for name in ("content", "output") if name in item}
    return Part.of(item | text, unseen=len(images) * _IMAGE_TOKENS + (TOOL_USE_TOKENS if tools else 0))


def _without_images(content: Any, images: list[str]) -> Any:
    match content:
        case list():
            return [_without_images(piece, images) for piece in content]
        case {"image_url": str(url) | {"url": str(url)}} if url.startswith("data:"):
            images.append(url)
            return hash(url)
        case {"type": "input_image" | "image_url" | "input_file" | "file" | "input_audio"}:
            raise Unmeterable("a file, audio, or an image given by URL or file id")
    return content
