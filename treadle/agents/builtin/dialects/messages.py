"""Anthropic's Messages API, through its SDK."""

from typing import TYPE_CHECKING

from treadle.agents.builtin.record import Answer, ToolResult, ToolUse
from treadle.agents.builtin.request import Request
from treadle.agents.models.api import Api, Json, Reading
from treadle.agents.models.failures import CUT_SHORT, Failure, broken_connection, refusal, unreadable
from treadle.agents.models.messages import Messages
from treadle.agents.models.names import claude_version
from treadle.agents.models.providers import ANTHROPIC
from treadle.prd.schema import Agent

if TYPE_CHECKING:
    from anthropic.types import Message

_KEPT_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use")
_THINKING_BUDGETS = {"low": 1_024, None: 4_096, "medium": 4_096, "high": 16_000}
_LARGEST_BUDGET = 24_000


class MessagesDialect:
    api: Api = Messages()
    imports: tuple[str, ...] = ("treadle.agents.models.sdk", "anthropic.resources.messages")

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
            **_thinking(request),
            **_effort(request),
        }

    async def send(self, agent: Agent, body: Json, reading: Reading) -> Answer | Failure:
        import anthropic
        import httpx2

        from treadle.agents.models.sdk import anthropic_client

        timeout = anthropic.Timeout(agent.silence, connect=10)
        try:
            async with anthropic_client(agent).messages.stream(**body, timeout=timeout) as stream:
                message = None
                async for event in stream:
                    if event.type in ("message_start", "content_block_start", "message_delta"):
                        self.api.read(reading, event.to_dict(warnings=False))
                        message = stream.current_message_snapshot
            return _answer(message, message.stop_reason) if message and message.stop_reason else CUT_SHORT
        except anthropic.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            return refusal(ANTHROPIC, agent, error.status_code, error.body, wait, begun=reading.begun)
        except (anthropic.APIError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = error.__cause__ if isinstance(error, anthropic.APIError) else error
            return broken_connection(cause, ANTHROPIC.url_for(agent), agent.silence)
        except (ValueError, RuntimeError, LookupError, AttributeError) as error:
            # The SDK does not validate a stream: it trips over one that is malformed.
            return unreadable(error)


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


def _answer(message: "Message", stop_reason: str) -> Answer:
    discard = stop_reason in ("refusal", "schema_enforcement_failed")
    blocks = [block.to_dict() for block in message.content if block.type in _KEPT_BLOCKS and not discard]
    explanation = message.stop_details.explanation if message.stop_details else None
    return Answer.model_validate(
        {"blocks": blocks, "stop_reason": stop_reason, "explanation": explanation or ""}
    )
