"""One call of an MCP tool. No snapshot undoes its effect, so one that a crash cut off is not repeated."""

import base64
import contextlib
import json
import time
from typing import TYPE_CHECKING

from pydantic import JsonValue

from treadle.agents.builtin.commands import OUTPUT_LIMIT, as_data
from treadle.agents.builtin.images import LARGEST, image_of
from treadle.agents.builtin.mcp.connections import connection_to
from treadle.agents.builtin.mcp.fault import ServerFault
from treadle.agents.builtin.record import Image, ToolResult
from treadle.agents.session import Session
from treadle.core.assignment import McpTool
from treadle.process.capture import Excerpt
from treadle.protocol.events import Notice
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.secrets import safe_line, safe_text
from treadle.storage.slow_commands import note_duration

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_MOST_IMAGES = 4
_IN_DOUBT = "It may or may not have had its effect. Find out before you call it again."
_STARTED_ANEW = "The server was started anew for this call, and has lost what it knew from earlier ones."


class _Sent(Value):
    server: str


async def call_mcp(session: Session, tool: McpTool, arguments: dict[str, JsonValue], key: str) -> ToolResult:
    journal, server, started = session.journal, session.assignment.agent.mcp[tool.server], time.monotonic()
    if journal.get(f"sent/{key}", _Sent) and not tool.read_only:
        return _cut_off(session, tool, key)
    was_called = any(sent.server == tool.server for sent in journal.all("sent/", _Sent).values())
    connection, is_new = await connection_to(session, tool.server)
    doubt = "The call was not made."
    try:
        await connection.open(min(server.timeout, session.seconds_left))
        journal.put(f"sent/{key}", _Sent(server=tool.server))
        doubt = "" if tool.read_only else _IN_DOUBT
        fault_point("mcp:sending")
        answer = await connection.call(tool.tool, arguments, min(server.timeout, session.seconds_left))
        fault_point("mcp:answered")
        result = _result_of(answer)
    except ServerFault as fault:
        text = as_data(safe_text(f"The MCP server {tool.server} {fault}", 1_000))
        result = ToolResult(text=f"{text}\n{doubt}".strip(), failed=True)
    if is_new and was_called and server.command:
        result = result.but(text=f"{result.text}\n{_STARTED_ANEW}")
    note_duration(session.folder, seconds := time.monotonic() - started)
    return result.but(duration_s=seconds)


def _cut_off(session: Session, tool: McpTool, key: str) -> ToolResult:
    text = (
        f"A crash cut off the call of `mcp {tool.server} {tool.tool}` in iteration "
        f"{session.assignment.iteration}. It may have had its effect, so it was not repeated."
    )
    emit(session.folder, f"{session.key}/{key}/cut-off", Notice(text=safe_line(text)))
    undone = " Any change that it made to the working copy is undone." * bool(
        session.assignment.agent.mcp[tool.server].command
    )
    return ToolResult(
        text=f"The loop crashed during this call, and did not repeat it. {_IN_DOUBT}{undone}", failed=True
    )


def _result_of(answer: "CallToolResult") -> ToolResult:
    texts: list[str] = []
    images: list[Image] = []
    for block in answer.content:
        match block.model_dump(mode="json"):
            case {"text": str(text)} | {"resource": {"text": str(text)}}:
                texts.append(text)
            case {"type": "image", "data": str(data)} if len(images) < _MOST_IMAGES and (
                image := _image(data)
            ):
                images.append(image)
                texts.append("[an image]")
            case {"type": "resource_link", "uri": str(uri), "name": str(name)}:
                texts.append(f"[a link to {name}: {uri}]")
            case _:
                texts.append(f"[{block.type} content, which cannot be shown]")
    if not texts and answer.structured_content is not None:
        texts.append(json.dumps(answer.structured_content, ensure_ascii=False))
    excerpt = Excerpt(OUTPUT_LIMIT)
    excerpt.add("\n".join(texts).encode(errors="replace"))
    return ToolResult(text=as_data(excerpt.text()), images=tuple(images), failed=answer.is_error)


def _image(data: str) -> Image | None:
    with contextlib.suppress(ValueError):
        if len(content := base64.b64decode(data)) <= LARGEST:
            return image_of(content)
    return None
