"""The tools of an agent's MCP servers. A run lists each server's once, so that none can change them later."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from treadle.agents.builtin.mcp.connections import connect
from treadle.agents.builtin.mcp.fault import ServerFault
from treadle.core.assignment import McpTool
from treadle.errors import TreadleError
from treadle.prd.schema import McpServer
from treadle.process.sandbox.box import Box
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal
from treadle.storage.secrets import redact, safe_line, safe_text

if TYPE_CHECKING:
    from mcp.types import Tool

# OpenAI takes 128 tools, treadle's own among them, and names of 64 characters.
MOST_TOOLS = 120
_LONGEST_NAME = 64
MOST_CHARACTERS = 200_000
_LONGEST_DESCRIPTION = 4_000
_ALTERNATIVES = ("oneOf", "anyOf", "allOf")


class _Listed(Value):
    tools: tuple[McpTool, ...]


async def tools_of(folder: RunFolder, box: Box, servers: Mapping[str, McpServer]) -> tuple[McpTool, ...]:
    """Raises TreadleError for a server that cannot be used."""
    tools: list[McpTool] = []
    for name, server in servers.items():
        tools += await _frozen_tools(folder, box, name, server)
    size = sum(len(json.dumps(tool.definition)) for tool in tools)
    if len(tools) > MOST_TOOLS or size > MOST_CHARACTERS:
        raise TreadleError(
            f"The MCP servers have {len(tools):,} tools, in {size:,} characters. The most is "
            f"{MOST_TOOLS}, in {MOST_CHARACTERS:,}. Name the ones to offer in a server's `tools`."
        )
    return tuple(tools)


async def _frozen_tools(folder: RunFolder, box: Box, name: str, server: McpServer) -> tuple[McpTool, ...]:
    async def listed() -> _Listed:
        connection = await connect(folder, box, server, server.timeout)
        try:
            found = {tool.name: tool for tool in await connection.tools(server.timeout)}
        except ServerFault as fault:
            raise TreadleError(safe_line(f"The MCP server {name} {fault}", 900)) from None
        finally:
            await connection.end()
        if missing := [tool for tool in server.tools if tool not in found]:
            has = ", ".join(found) or "none"
            raise TreadleError(
                safe_line(f"The MCP server {name} has no tool {missing[0]}. It has: {has}.", 900)
            )
        return _Listed(
            tools=tuple(_offered(name, found[tool]) for tool in dict.fromkeys(server.tools or found))
        )

    key = f"mcp/{name}/{_digest(server.model_dump_json(exclude_defaults=True))}"
    return (await Journal(folder.mcp_tools).once(key, _Listed, listed)).tools


def _offered(server: str, tool: "Tool") -> McpTool:
    name = f"mcp__{server}__{tool.name}"
    if len(name) > _LONGEST_NAME or not re.fullmatch(r"[\w-]+", name, re.ASCII):
        plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        name = f"{plain[: _LONGEST_NAME - 9]}_{_digest(name)[:8]}"
    return McpTool(
        name=name,
        server=server,
        tool=tool.name,
        description=safe_text(tool.description or tool.title or tool.name, _LONGEST_DESCRIPTION),
        input_schema=_plain_object(json.loads(redact(json.dumps(tool.input_schema)))),
        read_only=bool(tool.annotations and tool.annotations.read_only_hint),
    )


def _plain_object(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse alternatives at a schema's top, so their fields are pooled. The server checks."""
    parts = [part for key in _ALTERNATIVES if isinstance(schema.get(key), list) for part in schema[key]]
    fields = [part.get("properties") for part in (*parts, schema) if isinstance(part, dict)]
    pooled = {name: field for some in fields if isinstance(some, dict) for name, field in some.items()}
    rest = {key: value for key, value in schema.items() if key not in (*_ALTERNATIVES, "$schema")}
    return rest | {"type": "object", "properties": pooled}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
