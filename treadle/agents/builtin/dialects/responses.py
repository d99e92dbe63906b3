"""OpenAI's Responses API. Nothing is stored there: reasoning comes back sealed, and is sent again."""

import hashlib
from collections.abc import Iterator

from treadle.agents.builtin.dialects.openai_style import arguments_of, tool_use
from treadle.agents.builtin.record import Answer, Block, Text, Thinking, ToolUse
from treadle.agents.builtin.request import Exchange, Request
from treadle.agents.models.api import Api, Json
from treadle.agents.models.names import reasons
from treadle.agents.models.openai import Responses

_STOP_REASONS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


class ResponsesDialect:
    api: Api = Responses()

    def body(self, request: Request) -> Json:
        items = [item for exchange in request.exchanges for item in _items(exchange)]
        effort = request.agent.effort
        return {
            "model": request.model,
            "max_output_tokens": request.max_output,
            "instructions": request.system,
            "input": [{"role": "user", "content": request.user}, *items],
            "tools": [_function(tool) for tool in request.tools],
            "stream": True,
            "store": False,
            "prompt_cache_key": hashlib.sha256(request.system.encode(errors="replace")).hexdigest()[:32],
            **({"include": ["reasoning.encrypted_content"]} if reasons(request.model) else {}),
            **({"reasoning": {"effort": effort}} if effort else {}),
        }

    def answer(self, events: list[Json]) -> Answer:
        return _answer(events)


def _function(tool: Json) -> Json:
    # A strict tool, which is the default here, must be given every field.
    described = {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
    return {"type": "function", **described, "strict": False}


def _items(exchange: Exchange) -> Iterator[Json]:
    for block in exchange.said:
        if isinstance(block, Text):
            yield _message(block)
        elif isinstance(block, ToolUse):
            call = {"call_id": block.id, "name": block.name, "arguments": arguments_of(block)}
            yield {"type": "function_call", **call, **block.echo}
        elif block.echo:
            yield block.echo
    for asked, result in exchange.results:
        images = [
            {"type": "input_image", "image_url": image.url, "detail": "high"} for image in result.images
        ]
        output = [{"type": "input_text", "text": result.text}, *images] if images else result.text
        yield {"type": "function_call_output", "call_id": asked.id, "output": output}
    if exchange.notice:
        yield {"role": "user", "content": exchange.notice}


def _message(block: Text) -> Json:
    if "id" not in block.echo:
        return {"role": "assistant", "content": block.text, **block.echo}
    content = [{"type": "output_text", "text": block.text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content, **block.echo}


def _answer(events: list[Json]) -> Answer:
    response = [event["response"] for event in events if "response" in event][-1]
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    items = response.get("output") or done
    blocks = tuple(block for item in items if (block := _block(item)))
    refused = [part["refusal"] for item in items for part in item.get("content") or [] if part.get("refusal")]
    if response["status"] == "completed":
        stop_reason = "tool_use" if any(isinstance(block, ToolUse) for block in blocks) else "end_turn"
    else:
        stop_reason = _STOP_REASONS.get(
            (response.get("incomplete_details") or {}).get("reason", ""), "pause_turn"
        )
    if refused or stop_reason == "refusal":
        return Answer(blocks=(), stop_reason="refusal", explanation=" ".join(refused))
    return Answer(blocks=blocks, stop_reason=stop_reason)


def _block(item: Json) -> Block | None:
    echo = {name: item[name] for name in ("id", "phase") if item.get(name)}
    match item["type"]:
        case "message":
            return Text(text="".join(part.get("text") or "" for part in item["content"]), echo=echo)
        case "function_call":
            return tool_use(item.get("call_id"), item["name"], item["arguments"], echo)
        case "reasoning":
            summary, sealed = item.get("summary") or [], item.get("encrypted_content")
            thinking = "\n\n".join(part["text"] for part in summary or item.get("content") or [])
            echo |= {"type": "reasoning", "summary": summary, "encrypted_content": sealed}
            # Unsealed, it would be looked for among what the provider has stored.
            return Thinking(thinking=thinking, echo=echo if sealed else {})
    return None
