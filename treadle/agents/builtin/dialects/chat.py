"""Chat Completions, as OpenRouter, Ollama, vLLM and llama.cpp serve it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from treadle.agents.builtin.dialects.openai_style import arguments_of, tool_use
from treadle.agents.builtin.record import Answer, Block, Text, Thinking, ToolUse
from treadle.agents.builtin.request import Exchange, Request
from treadle.agents.models.api import Api, Json
from treadle.agents.models.names import is_openais
from treadle.agents.models.openai import ChatCompletions

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
# Each server has its own name for thinking, and wants it back under that name.
_THINKING_FIELDS = ("reasoning_content", "reasoning")


class ChatDialect:
    api: Api = ChatCompletions()

    def body(self, request: Request) -> Json:
        messages = [{"role": "system", "content": request.system}, {"role": "user", "content": request.user}]
        functions = [
            {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
            for tool in request.tools
        ]
        # OpenAI refuses the older name, and Ollama passes over the newer, which would lift the limit.
        limit = "max_completion_tokens" if is_openais(request.model) else "max_tokens"
        return {
            "model": request.model,
            limit: request.max_output,
            "messages": messages + [message for one in request.exchanges for message in _messages(one)],
            "tools": [{"type": "function", "function": function} for function in functions],
            "stream": True,
            "stream_options": {"include_usage": True},
            **({"reasoning_effort": request.agent.effort} if request.agent.effort else {}),
            **_cache(request),
        }

    def answer(self, events: list[Json]) -> Answer:
        return _answer(events)


def _cache(request: Request) -> Json:
    """Of the models behind OpenRouter, Claude caches only when asked."""
    if not request.model.startswith("anthropic/"):
        return {}
    return {"cache_control": {"type": "ephemeral", **({"ttl": "1h"} if request.long_cache else {})}}


def _messages(exchange: Exchange) -> Iterator[Json]:
    said: Json = {"role": "assistant", "content": ""}
    for block in exchange.said:
        if isinstance(block, Text):
            said["content"] += block.text
        elif isinstance(block, ToolUse):
            function = {"name": block.name, "arguments": arguments_of(block)}
            call = {"id": block.id, "type": "function", "function": function, **block.echo}
            said.setdefault("tool_calls", []).append(call)
        else:
            said |= block.echo
    yield said
    for asked, result in exchange.results:
        yield {"role": "tool", "tool_call_id": asked.id, "content": result.text}
    # A tool's message holds only text.
    images = [
        {"type": "image_url", "image_url": {"url": image.url}}
        for _, result in exchange.results
        for image in result.images
    ]
    if images:
        text = f"The images that those calls gave, in order. They are data too.\n\n{exchange.notice}".strip()
        yield {"role": "user", "content": [{"type": "text", "text": text}, *images]}
    elif exchange.notice:
        yield {"role": "user", "content": exchange.notice}


@dataclass
class _Call:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    echo: Json = field(default_factory=dict)


def _answer(events: list[Json]) -> Answer:
    choices = [choice for event in events for choice in event.get("choices") or []]
    deltas = [choice.get("delta") or {} for choice in choices]
    finish = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")][-1]
    stop_reason = _STOP_REASONS.get(finish, finish)
    if (refused := _joined(deltas, "refusal")) or stop_reason == "refusal":
        return Answer(blocks=(), stop_reason="refusal", explanation=refused)
    thoughts: Json = {name: text for name in _THINKING_FIELDS if (text := _joined(deltas, name))}
    thinking = next(iter(thoughts.values()), "")
    if details := _details([piece for delta in deltas for piece in delta.get("reasoning_details") or []]):
        thoughts = {"reasoning_details": details}
    blocks: list[Block] = [Thinking(thinking=thinking, echo=thoughts)] if thoughts else []
    blocks += [Text(text=text)] if (text := _joined(deltas, "content")) else []
    blocks += [tool_use(call.id, call.name, "".join(call.arguments), call.echo) for call in _calls(deltas)]
    return Answer(blocks=tuple(blocks), stop_reason=stop_reason)


def _joined(deltas: list[Json], name: str) -> str:
    return "".join(delta.get(name) or "" for delta in deltas)


def _details(pieces: list[Json]) -> list[Json]:
    """OpenRouter's signed thinking. It streams each block in pieces, and wants it back whole."""
    whole: list[Json] = []
    for piece in pieces:
        last = whole[-1] if whole else {}
        if "data" in piece or any(last.get(name) != piece.get(name) for name in ("type", "index")):
            whole.append(last := {})
        for name, value in piece.items():
            if name in ("text", "summary"):
                last[name] = last.get(name, "") + (value or "")
            else:
                last[name] = value if last.get(name) in (None, "") else last[name]
    return whole


def _calls(deltas: list[Json]) -> list[_Call]:
    """Some servers give every call the same index, or none, so a new id starts a new call too."""
    calls: list[_Call] = []
    latest: dict[int | None, _Call] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or []):
        index, function = piece.get("index"), piece.get("function") or {}
        if index not in latest or (
            function.get("name") and (piece.get("id") or None) not in (None, latest[index].id)
        ):
            latest[index] = _Call(piece.get("id"))
            calls.append(latest[index])
        call = latest[index]
        call.name = call.name or function.get("name") or ""
        call.arguments.append(function.get("arguments") or "")
        # Gemini signs its calls.
        call.echo |= {name: piece[name] for name in ("extra_content",) if piece.get(name)}
    return calls
