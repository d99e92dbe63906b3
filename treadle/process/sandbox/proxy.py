"""Serves the ports that are open inside one sandbox: the HTTP proxy, and the plain TCP forwards."""

import asyncio
import base64
import contextlib
import re
import socket
from collections.abc import AsyncIterator
from urllib.parse import SplitResult, unquote, urlsplit

import psutil

from treadle.process.sandbox.network import Endpoint, Network, canonical, is_local, is_loopback

_MOST_CONNECTIONS = 128  # at one port; more wait their turn, and the worker keeps its descriptors
_CONNECT_SECONDS = 30
_HOP_HEADERS = ("connection:", "proxy-", "keep-alive:", "host:")

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Refused(Exception):
    pass


class Proxy:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._acceptors: list[asyncio.Task[None]] = []
        self._connections: set[asyncio.Task[None]] = set()
        self.refused: list[str] = []  # the entries that would have allowed what was refused

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[int]:
        """Gives the descriptor over which `scripts/listen.py` sends the sandbox's listening sockets."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        loop, targets = asyncio.get_running_loop(), list(self._network.doors().values())
        with ours, theirs, contextlib.ExitStack() as listeners:

            def receive() -> None:
                place, (descriptor,), _, _ = socket.recv_fds(ours, 16, 1)
                listener = listeners.enter_context(socket.socket(fileno=descriptor))
                self._acceptors.append(asyncio.create_task(self._accept(listener, targets[int(place)])))

            loop.add_reader(ours, receive)
            try:
                yield theirs.fileno()
                await self._drain()
            finally:
                loop.remove_reader(ours)
                await self._close()

    @contextlib.asynccontextmanager
    async def serving_on_loopback(self) -> AsyncIterator[Endpoint]:
        """The HTTP proxy alone, on a free port of this machine: for a sandbox with no network of its own."""
        with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
            self._acceptors.append(asyncio.create_task(self._accept(listener, None)))
            try:
                yield Endpoint(*listener.getsockname())
                await self._drain()
            finally:
                await self._close()

    async def _drain(self) -> None:
        if self._connections:  # what the command sent just before it ended is still on its way
            await asyncio.wait(self._connections, timeout=0.1)

    async def _close(self) -> None:
        tasks = [*self._acceptors, *self._connections]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _accept(self, listener: socket.socket, target: Endpoint | None) -> None:
        listener.setblocking(False)
        room = asyncio.Semaphore(_MOST_CONNECTIONS)
        while await room.acquire():
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
            connection = asyncio.create_task(self._serve(client, target))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            connection.add_done_callback(lambda _: room.release())

    async def _serve(self, connection: socket.socket, target: Endpoint | None) -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as ends:
            client = await asyncio.open_connection(sock=connection)
            ends.callback(client[1].transport.abort)
            server = await (asyncio.open_connection(*target) if target else self._answer(client))
            if server:
                ends.callback(server[1].transport.abort)
                await asyncio.gather(_copy(client[0], server[1]), _copy(server[0], client[1]))

    async def _answer(self, client: Stream) -> Stream | None:
        """Connect as the client's request asks, or tell it why not."""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                target, request = _parse(await client[0].readuntil(b"\r\n\r\n"))
                server = await self._connect(target, "http" if request else "https")
        except _Refused as refusal:
            status, reason = "403 Forbidden", str(refusal)
        except (ValueError, EOFError, asyncio.LimitOverrunError):
            status, reason = "400 Bad Request", "This is a proxy; it takes CONNECT and http:// requests."
        except OSError as error:
            status, reason = "502 Bad Gateway", f"The host did not answer: {error!r}"
        else:
            if request:
                server[1].write(request)
            else:
                client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            return server
        body = f"treadle's sandbox: {reason}\n".encode()
        head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        client[1].write(head.encode() + body)
        return None

    async def _connect(self, target: Endpoint, scheme: str) -> Stream:
        named = self._network.names(target)
        # Refused before it is looked up, since a query can itself carry data out.
        if not named and not self._network.covers(target):
            raise self._refuse(target.host, "is not in sandbox.network")
        upstream = _upstream_for(target, scheme)
        try:
            found = await asyncio.get_running_loop().getaddrinfo(*target, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if not upstream:
                raise
            found = []
        addresses = [str(info[4][0]) for info in found]
        if not named:
            own = [address.address for card in psutil.net_if_addrs().values() for address in card]
            if any(is_local(address, own) for address in addresses):
                raise self._refuse(str(target), "is a local address, which no wildcard allows")
        if upstream:
            return await _tunnel(upstream, target)
        # To the addresses just judged, never to the name: a second look-up could answer differently.
        for address in addresses[:-1]:
            with contextlib.suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, target.port), 3)
        return await asyncio.open_connection(addresses[-1], target.port)

    def _refuse(self, entry: str, why: str) -> _Refused:
        if entry not in self.refused and len(self.refused) < 5:
            self.refused.append(entry)
        return _Refused(f"{entry} {why}.")


def _parse(head: bytes) -> tuple[Endpoint, bytes]:
    """Where a request leads, and what to send there: nothing for CONNECT."""
    first, *headers = head.decode("latin-1").split("\r\n")[:-2]
    method, location, version = first.split(" ")
    url = urlsplit(f"//{location}" if method == "CONNECT" else location)
    if not re.fullmatch(r"[\w.:-]{1,253}", url.hostname or "", re.ASCII) or url.scheme not in ("", "http"):
        raise ValueError(location)
    target = Endpoint(canonical(url.hostname or ""), url.port or (443 if method == "CONNECT" else 80))
    if method == "CONNECT":
        return target, b""
    # One request a connection, since the next one might be meant for another host.
    lines = [
        f"{method} {url.path or '/'}{'?' if url.query else ''}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        "Connection: close",
        *(header for header in headers if not header.lower().startswith(_HOP_HEADERS)),
    ]
    return target, "\r\n".join([*lines, "", ""]).encode("latin-1")


def _upstream_for(target: Endpoint, scheme: str) -> SplitResult | None:
    """The proxy that this machine itself must use."""
    from urllib.request import getproxies, proxy_bypass  # slow to import

    proxy = getproxies().get(scheme)
    if not proxy or is_loopback(target.host) or proxy_bypass(str(target)):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


async def _tunnel(proxy: SplitResult, target: Endpoint) -> Stream:
    secure = proxy.scheme == "https"
    port = proxy.port or (443 if secure else 80)
    reader, writer = await asyncio.open_connection(proxy.hostname, port, ssl=secure)
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        request += f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n"
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(writer.close)
        writer.write(f"{request}\r\n".encode())
        status = (await reader.readuntil(b"\r\n\r\n")).splitlines()[0].decode("latin-1")
        if status.split()[1:2] != ["200"]:
            raise ConnectionError(f"this machine's own proxy said {status}")
        on_failure.pop_all()
    return reader, writer


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    sink.transport.set_write_buffer_limits(0)  # so that `drain` leaves nothing unsent
    try:
        while data := await source.read(256 * 1024):
            sink.write(data)
            await sink.drain()
        if sink.can_write_eof():
            sink.write_eof()
            return
    except OSError:
        pass
    sink.close()
