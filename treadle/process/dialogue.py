"""Both ends of a talk with a process that reads and writes one JSON message a line."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from treadle.process.spawn import Finished


class Dialogue:
    """Give `stdin` and `hear` to `spawn`. Then `send` and `receive` are a transport for JSON-RPC."""

    def __init__(self) -> None:
        self.has_spoken = False
        self._said: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._heard: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()

    async def stdin(self) -> AsyncIterator[bytes]:
        while line := await self._said.get():
            yield line

    def hear(self, line: str) -> bool:
        """Whether the line was a message. Programs print banners and logs too."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return False
        if is_message := isinstance(message, dict) and "jsonrpc" in message:
            self.has_spoken = True
            self._heard.put_nowait(message)
        return is_message

    async def send(self, message: dict[str, Any]) -> None:
        self._said.put_nowait(f"{json.dumps(message)}\n".encode())

    async def receive(self) -> dict[str, Any] | None:
        """None once it is closed."""
        return await self._heard.get()

    async def close(self) -> None:
        self.hang_up()

    def hang_up(self) -> None:
        """Ends the process's input. What was heard before can still be received."""
        self._said.put_nowait(None)
        self._heard.put_nowait(None)

    @staticmethod
    def without_messages(finished: Finished) -> Finished:
        """Leaves what the process printed for people, such as why it died."""
        lines = [line for line in finished.output.splitlines() if '"jsonrpc"' not in line]
        return replace(finished, output="\n".join(lines))
