"""How the MCP SDK reaches a server: a local one through `spawn`, and a remote one from the worker."""

import asyncio
import math
import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from treadle.agents.builtin.mcp.fault import ServerFault
from treadle.prd.schema import McpServer
from treadle.process.capture import LONGEST_LINE
from treadle.process.dialogue import Dialogue
from treadle.process.sandbox.box import Box
from treadle.process.spawn import Command, shell, spawn
from treadle.storage.folder import RunFolder


class Local:
    def __init__(self, folder: RunFolder, box: Box, server: McpServer) -> None:
        self._dialogue = Dialogue()
        script = f"{(server.command or '').rstrip()} {shlex.join(server.args)}"
        # Paused, it would let a call run out of time.
        command = Command(shell(script, strict=False), math.inf, self._dialogue.stdin(), pausable=False)
        self._process = asyncio.create_task(spawn(folder, box, command, self._hear))
        self._process.add_done_callback(lambda _: self._dialogue.hang_up())

    @property
    def is_over(self) -> bool:
        return self._process.done()

    @property
    def fault(self) -> str | None:
        if not self._process.done() or self._process.cancelled():
            return None
        if error := self._process.exception():
            return str(error) if isinstance(error, ServerFault) else f"failed: {error}"
        finished = Dialogue.without_messages(self._process.result())
        return f"exited with {finished.exit_code}: {finished.output[-600:]} {finished.hint}".strip(": \n")

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        heard, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, said = anyio.create_memory_object_stream[SessionMessage]()

        async def listen() -> None:
            with heard, suppress(anyio.BrokenResourceError):
                while message := await self._dialogue.receive():
                    with suppress(ValidationError):
                        await heard.send(SessionMessage(jsonrpc_message_adapter.validate_python(message)))

        async def speak() -> None:
            with said:
                async for one in said:
                    await self._dialogue.send(
                        one.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
                    )

        with heard, incoming, outgoing, said:
            async with anyio.create_task_group() as pumps:
                pumps.start_soon(listen)
                pumps.start_soon(speak)
                yield incoming, outgoing
                pumps.cancel_scope.cancel()

    async def end(self) -> None:
        self._process.cancel()
        await asyncio.gather(self._process, return_exceptions=True)

    def _hear(self, line: str) -> None:
        if not self._dialogue.hear(line) and len(line.encode()) >= LONGEST_LINE:
            raise ServerFault(f"sent a message of over {LONGEST_LINE // 2**20} MB")


class Remote:
    is_over = False

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self.fault: str | None = None

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        # The SDK follows no redirect to another origin, so the key goes nowhere else.
        http = httpx2.AsyncClient(
            headers=self._credentials(),
            timeout=httpx2.Timeout(None, connect=15),
            event_hooks={"response": [self._note_a_refusal]},
        )
        async with (
            http,
            streamable_http_client(
                self._server.url or "", http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def end(self) -> None:
        """The connection ends with its streams."""

    def _credentials(self) -> dict[str, str]:
        if not self._server.key_env:
            return {}
        header, key = self._server.key_header, os.environ.get(self._server.key_env, "").strip()
        return {header: f"Bearer {key}" if header.lower() == "authorization" else key}

    async def _note_a_refusal(self, response: httpx2.Response) -> None:
        """The SDK's error for it does not give the status."""
        if response.request.method == "POST":
            status, variable = response.status_code, self._server.key_env
            remedy = f"Check {variable}" if variable else "Set `key_env` to the variable that holds its key"
            advice = f". {remedy}" if status in (401, 403) else ""
            self.fault = f"answered {status}{advice}" if status > 400 else None
