"""One iteration's gateway, on a loopback port. Until a call comes it is only a listening socket."""

import asyncio
import importlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from treadle.agents.gateway.provider_health import ProviderHealth
from treadle.agents.session import Session

if TYPE_CHECKING:
    from treadle.agents.gateway.relay import Relay


class Gateway:
    def __init__(self, session: Session) -> None:
        self.token = f"treadle-{secrets.token_hex(16)}"
        """Stands in for the real key, and is worth nothing once the iteration ends."""
        self.address = ""
        self.health = ProviderHealth(session.assignment.agent.retries)
        self._session = session
        self._relay: Relay | None = None
        self._connections: set[asyncio.Task[None]] = set()

    @property
    def environment(self) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": f"http://{self.address}",
            "ANTHROPIC_API_KEY": self.token,
            "OPENAI_BASE_URL": f"http://{self.address}/v1",
            "OPENAI_API_KEY": self.token,
        }

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """On the way out, calls still in flight are dropped. They stay charged."""
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield
        finally:
            server.close()
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._relay is None:
            # In a thread, because loading the HTTP client would hold up every other run of this worker.
            relay = await asyncio.to_thread(importlib.import_module, "treadle.agents.gateway.relay")
            self._relay = self._relay or relay.Relay(self._session, self.token, self.health)
        await self._relay.serve(reader, writer)
