"""Anthropic's Messages API."""

import re
from types import MappingProxyType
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
from treadle.agents.models.providers import ANTHROPIC
from treadle.agents.models.token_bound import TOOL_USE_TOKENS, Input, Part
from treadle.protocol.spend import Usage

# Each makes the provider read or write more than the request shows, or bills at another rate.
_UNBOUNDED = ("mcp_servers", "container", "fallbacks", "thread", "compaction", "resumption")
_STANDARD = {"speed": "standard", "inference_geo": "global"}
_NOT_INPUT = {"model", "messages", "system", "tools", "max_tokens", "stream", "metadata", "cache_control"}
_CLIENT_TOOL = re.compile(r"(bash|text_editor|memory|computer)_\d+")

# Generous bounds on what the provider adds: the definition of a tool that it knows by name, and an image,
# which it scales down to under 5,000 tokens.
_NAMED_TOOL_TOKENS = 2_500
_IMAGE_TOKENS = 6_000
_MIN_THINKING = 1_024


class CountedDocument(Json):
    """A PDF's block, with a bound on its tokens. It is forwarded as it came."""

    def __init__(self, block: Json, tokens: int) -> None:
        super().__init__(block)
        self.tokens = tokens


class Messages(Api):
    provider = ANTHROPIC
    path = "/v1/messages"
    headers = MappingProxyType({"anthropic-version": "2023-06-01"})
    image_tokens = _IMAGE_TOKENS

    def demand(self, request: Json) -> Demand:
        _refuse_unbounded(request)
        blocks = _Blocks()
        blocks.note_cache(request)
        tools = request.get("tools") or []
        deferred = [blocks.tool(tool).size.bound for tool in tools if tool.get("defer_loading")]
        settings = {name: value for name, value in request.items() if name not in _NOT_INPUT}
        preamble = (
            Part.of(settings),
            Part.of(bool(tools), unseen=TOOL_USE_TOKENS if tools else 0),
            *(blocks.tool(tool) for tool in tools if not tool.get("defer_loading")),
            *(blocks.part("system", [block]) for block in _as_blocks(request.get("system"))),
        )
        messages = tuple(blocks.part(message["role"], message["content"]) for message in request["messages"])
        return Demand(
            input=Input(request["model"], preamble, messages, dormant=sum(deferred)),
            max_output=limit_asked(request, "max_tokens", default=32_000),
            min_output=_MIN_THINKING + 1 if _thinking_budget(request) else 1,
            hour_cache=blocks.hour_cache,
        )

    def limited(self, request: Json, max_output: int) -> Json:
        limited = request | {"max_tokens": max_output}
        if max_output != request.get("max_tokens") and _thinking_budget(request) >= max_output:
            limited["thinking"] = request["thinking"] | {"budget_tokens": max_output - 1}
        return limited

    def read(self, reading: Reading, message: Json) -> None:
        match message:
            case {"type": "error", "error": dict(error)}:
                reading.error = error
            case {"type": "message_start", "message": {"usage": dict(counts)}}:
                _count(reading, counts)
            case {"type": "content_block_start" | "content_block_delta"}:
                reading.begun = True
            case {"type": "message_delta", "usage": dict(counts), "delta": dict(delta)}:
                _count(reading, counts)
                reading.stop_reason = delta.get("stop_reason")
                reading.final = reading.ended = reading.stop_reason is not None
            case {"usage": dict(counts), "content": _}:
                _count(reading, counts)
                reading.stop_reason = message.get("stop_reason")
                reading.final = reading.ended = True


def _count(reading: Reading, counts: Json) -> None:
    reading.usage, reading.terms = usage_of(counts, reading.usage), terms_of(counts, reading.terms)
    reading.hour_cache &= not counts.get("cache_creation")


def usage_of(counts: Json, earlier: Usage | None = None) -> Usage:
    """A stream's counts are running totals, and a later event may leave out those that did not change."""
    earlier = earlier or Usage()
    return Usage(
        input=counts.get("input_tokens") or earlier.input,
        output=counts.get("output_tokens") or earlier.output,
        cache_write=counts.get("cache_creation_input_tokens") or earlier.cache_write,
        cache_read=counts.get("cache_read_input_tokens") or earlier.cache_read,
        cache_write_1h=(counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
        or earlier.cache_write_1h,
    )


def _refuse_unbounded(request: Json) -> None:
    refuse_fields(request, _UNBOUNDED)
    for name, standard in _STANDARD.items():
        if request.get(name) not in (None, standard):
            raise Unmeterable(f"a request with `{name}: {request[name]}`")
    for edit in (request.get("context_management") or {}).get("edits") or []:
        if not edit["type"].startswith("clear_"):
            raise Unmeterable(f"the context edit `{edit['type']}`")


def _thinking_budget(request: Json) -> int:
    return int((request.get("thinking") or {}).get("budget_tokens") or 0)


def _as_blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or [])


class _Blocks:
    """Turns content into parts that compare equal wherever the cache markers have moved to."""

    def __init__(self) -> None:
        self.hour_cache = False
        self._unseen = 0

    def note_cache(self, block: Json) -> Json:
        self.hour_cache |= asks_for_hour_cache(block)
        return {name: value for name, value in block.items() if name != "cache_control"}

    def tool(self, tool: Json) -> Part:
        return Part.of(self.note_cache(tool), unseen=_unseen_in_tool(tool))

    def part(self, role: str, content: Any) -> Part:
        self._unseen = 0
        blocks = [self._text_of(block) for block in _as_blocks(content)]
        return Part.of([role, blocks], unseen=self._unseen)

    def _text_of(self, marked: Json) -> Json:
        block = self.note_cache(marked)
        match block:
            case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
                self._unseen += _IMAGE_TOKENS
                return {"image": hash(data)}
            case {"type": "document", "source": {"type": "text"}}:
                return block
            case {"source": {"data": str(data)}} if isinstance(marked, CountedDocument):
                self._unseen += marked.tokens
                return block | {"source": hash(data)}
            case {"type": "image" | "document" | "container_upload"}:
                raise Unmeterable("an input given by URL or file id")
            case {"type": "tool_result", "content": list(content)}:
                return block | {"content": [self._text_of(inner) for inner in content]}
            case {"type": "tool_addition", "tool": {"definition": dict(tool)}}:
                self._unseen += TOOL_USE_TOKENS + _unseen_in_tool(tool)
        return block


def _unseen_in_tool(tool: Json) -> int:
    kind = tool.get("type") or "custom"
    if kind == "custom":
        return 0
    if not _CLIENT_TOOL.fullmatch(kind):
        raise Unmeterable(f"the server-side tool `{kind}`")
    return _NAMED_TOOL_TOKENS
