"""The MCP servers that each turn has open. One is started at its first call, and again after a fault."""

import asyncio
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.agents.session import Session
from treadle.prd.schema import McpServer
from treadle.process.sandbox.box import Box
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal

if TYPE_CHECKING:
    from treadle.agents.builtin.mcp.connection import Connection

_open: dict[Path, dict[str, "Connection"]] = {}


async def connect(folder: RunFolder, box: Box, server: McpServer, seconds: float) -> "Connection":
    # In a thread, because loading the SDK would hold up every other run of this worker.
    sdk = await asyncio.to_thread(importlib.import_module, "treadle.agents.builtin.mcp.connection")
    connection: Connection = sdk.Connection(folder, box, server, seconds)
    return connection


async def connection_to(session: Session, name: str) -> tuple["Connection", bool]:
    """And whether it is new."""
    of_the_turn = _open.setdefault(session.journal.directory, {})
    if known := of_the_turn.get(name):
        # An amendment may have changed what commands can reach.
        if known.alive and known.box == session.box:
            return known, False
        await known.end()
    # The turn's end comes first. Waiting for an approval can put that off.
    seconds = session.seconds_left + session.prd.policy.confirm_timeout
    of_the_turn[name] = await connect(
        session.folder, session.box, session.assignment.agent.mcp[name], seconds
    )
    return of_the_turn[name], True


async def disconnect(journal: Journal) -> None:
    await asyncio.gather(*(one.end() for one in _open.pop(journal.directory, {}).values()))
