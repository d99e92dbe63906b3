"""One session with an MCP server, on the official SDK. Whatever goes wrong in it is a `ServerFault`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import CallToolResult, TextContent, Tool

from treadle.agents.builtin.mcp.fault import ServerFault
from treadle.agents.builtin.mcp.transports import Local, Remote
from treadle.prd.schema import McpServer
from treadle.process.sandbox.box import Box
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import Stopped, raise_if_stopped, unless_stopped

T = TypeVar("T")

_MOST_PAGES = 100
# Taking leave of a remote server must not hold up a kill.
_SECONDS_TO_LEAVE = 0.3

# The SDK logs what servers send, unmasked.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class Connection:
    """It lasts `seconds` at most, and no longer than its run."""

    def __init__(self, folder: RunFolder, box: Box, server: McpServer, seconds: float) -> None:
        self.box = box
        self._folder = folder
        self._transport = Remote(server) if server.url else Local(folder, box, server)
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._leaving = asyncio.Event()
        self._error: BaseException | None = None
        # The SDK must be entered and left in one task, and each step of the agent is another.
        self._life = asyncio.create_task(self._live(seconds))

    @property
    def alive(self) -> bool:
        return not (self._leaving.is_set() or self._life.done() or self._transport.is_over)

    async def open(self, timeout: float) -> None:
        await self._ask(lambda client: asyncio.sleep(0), timeout)

    async def tools(self, timeout: float) -> list[Tool]:
        async def every_page(client: Client) -> list[Tool]:
            tools, cursor = [], None
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
            raise ServerFault(f"lists over {_MOST_PAGES} pages of tools")

        return await self._ask(every_page, timeout)

    async def call(self, tool: str, arguments: dict[str, Any], timeout: float) -> CallToolResult:
        async def answer(client: Client) -> CallToolResult:
            try:
                return await client.call_tool(tool, arguments)
            except MCPError as error:
                if isinstance(error, ConnectionClosedError) or self._transport.fault:
                    raise
                # It refused this call, and can take the next.
                return CallToolResult(content=[TextContent(text=str(error))], is_error=True)

        return await self._ask(answer, timeout)

    async def end(self) -> None:
        self._leaving.set()
        await self._transport.end()
        await asyncio.wait([self._life], timeout=_SECONDS_TO_LEAVE)
        self._life.cancel()

    async def _live(self, seconds: float) -> None:
        try:
            async with Client(self._transport.streams(), validate_tool_results=False) as client:
                self._client.set_result(client)
                await unless_stopped(self._folder, asyncio.wait_for(self._leaving.wait(), seconds))
        except Exception as error:
            self._error = error
        finally:
            await self._transport.end()

    async def _ask(self, request: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        async def once_connected() -> T:
            either: list[asyncio.Future[Any]] = [self._client, self._life]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._life.done():
                raise self._error or ServerFault("was ended")
            return await request(self._client.result())

        try:
            return await unless_stopped(self._folder, asyncio.wait_for(once_connected(), timeout))
        except Exception as error:
            fault = self._fault_of(error, timeout)
            await self.end()
            if isinstance(error, Stopped):
                raise
            raise_if_stopped(self._folder)
            raise ServerFault(fault) from None

    def _fault_of(self, error: BaseException, timeout: float) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"gave no answer in {timeout:.3g} s"
        if isinstance(error, ServerFault):
            return str(error)
        cause = error.__cause__ or error
        return self._transport.fault or f"failed: {str(cause) or type(cause).__name__}"
