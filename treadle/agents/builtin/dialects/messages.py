"""Anthropic's Messages API. Its SDK takes two seconds to load, which every start and recovery would pay."""

from pydantic_core import from_json

from treadle.agents.builtin.record import Answer, ToolResult, ToolUse
from treadle.agents.builtin.request import Request
from treadle.agents.models.api import Api, Json
from treadle.agents.models.messages import Messages
from treadle.agents.models.names import claude_version

_KEPT_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use")
_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_THINKING_BUDGETS = {"low": 1_024, None: 4_096, "medium": 4_096, "high": 16_000}
_LARGEST_BUDGET = 24_000


class MessagesDialect:
    api: Api = Messages()

    def body(self, request: Request) -> Json:
        messages: list[Json] = [{"role": "user", "content": _text(request.user)}]
        for exchange in request.exchanges:
            said = [block.model_dump(exclude={"echo", "garbled"}) for block in exchange.said]
            told = [_result(*one) for one in exchange.results] + _text(exchange.notice)
            messages += [{"role": "assistant", "content": said}, {"role": "user", "content": told}]
        system = _text(request.system)
        mark = {"type": "ephemeral", **({"ttl": "1h"} if request.long_cache else {})}
        # The provider looks only 20 blocks back from a mark, so the end of the last request is marked again.
        for blocks in (system, *(message["content"] for message in messages[::2][-2:])):
            blocks[-1]["cache_control"] = mark
        return {
            "model": request.model,
            "max_tokens": request.max_output,
            "system": system,
            "tools": list(request.tools),
            "messages": messages,
            "stream": True,
            **_thinking(request),
            **_effort(request),
        }

    def answer(self, events: list[Json]) -> Answer:
        end = [event["delta"] for event in events if event["type"] == "message_delta"][-1]
        discard = end["stop_reason"] in ("refusal", "schema_enforcement_failed")
        blocks = [] if discard else [block for block in _blocks_in(events) if block["type"] in _KEPT_BLOCKS]
        explanation = (end.get("stop_details") or {}).get("explanation") or ""
        return Answer.model_validate(
            {"blocks": blocks, "stop_reason": end["stop_reason"], "explanation": explanation}
        )


def _thinking(request: Request) -> Json:
    """Claude takes a thinking budget from 3.7, and decides for itself from 4.6. Other servers get neither."""
    version, agent = claude_version(request.model), request.agent
    if not agent.thinking:
        return {}
    if version >= (4, 6):
        return {"thinking": {"type": "adaptive", "display": "summarized"}}
    budget = _THINKING_BUDGETS.get(agent.effort, _LARGEST_BUDGET)
    if version >= (3, 7) and request.max_output > budget:
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    return {}


def _effort(request: Request) -> Json:
    """A Claude that takes a thinking budget has its effort from that."""
    effort, older = request.agent.effort, (0, 0) < claude_version(request.model) < (4, 6)
    return {"output_config": {"effort": effort}} if effort and not older else {}


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _result(call: ToolUse, result: ToolResult) -> Json:
    images = [
        {"type": "image", "source": {"type": "base64", **image.model_dump()}} for image in result.images
    ]
    content = _text(result.text) + images if images else result.text
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": result.failed}


def _blocks_in(events: list[Json]) -> list[Json]:
    blocks = [dict(event["content_block"]) for event in events if event["type"] == "content_block_start"]
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
        if event["type"] == "content_block_delta" and (field := _FIELDS.get(event["delta"]["type"])):
            pieces.setdefault((event["index"], field), []).append(event["delta"][field])
    for (index, field), texts in pieces.items():
        if field == "signature":
            blocks[index][field] = texts[-1]
        elif field != "partial_json":
            blocks[index][field] += "".join(texts)
        elif any(texts):
            blocks[index]["input"] = from_json("".join(texts), allow_partial=True)
    return blocks
