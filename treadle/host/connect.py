"""Connects to the Temporal server that `TEMPORAL_*` or a profile names, or else to the embedded one."""

import asyncio
import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import quote

from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RetryConfig, RPCError

from treadle.errors import TreadleError
from treadle.host import server
from treadle.host.database import damage_report
from treadle.host.encryption import data_converter
from treadle.host.namespace import create_namespace, is_marked_quick, namespace_exists
from treadle.protocol.text import one_line

_CONNECT_TIMEOUT_S = 15
_OUTLAST_A_RESTART = RetryConfig(max_interval_millis=1_000, max_elapsed_time_millis=15_000, max_retries=0)


async def connect() -> Client:
    """A client of the configured server. With no address configured, the embedded server is started."""
    settings = _settings()
    if "target_host" in settings:
        return await _connect_configured(settings)
    return await _connect_embedded(_namespace(settings))


@contextmanager
def keeping_the_server_up() -> Iterator[None]:
    """The embedded one. The client repeats a request until it is back."""
    keeper = asyncio.create_task(_keep_the_server_up()) if embedded() else None
    try:
        yield
    finally:
        if keeper:
            keeper.cancel()


def embedded() -> bool:
    return "target_host" not in _settings()


async def is_sparing(client: Client) -> bool:
    """Any server but our own may bill each heartbeat, unless its namespace says otherwise."""
    return not (embedded() or await is_marked_quick(client))


def ui_url(run_id: str | None = None) -> str | None:
    """The Temporal UI, or a run's page in it. For a server of the user's it takes `TREADLE_UI_URL`."""
    settings = _settings()
    if "target_host" in settings:
        root = os.environ.get("TREADLE_UI_URL", "").rstrip("/")
    else:
        root = info.ui_url if (info := server.running()) else ""
    if not root or run_id is None:
        return root or None
    return f"{root}/namespaces/{quote(_namespace(settings), safe='')}/workflows/{quote(run_id, safe='')}"


async def _connect_configured(settings: ClientConnectConfig) -> Client:
    address = settings["target_host"]
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            client = await _open(settings)
            exists = await namespace_exists(client)
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        raise TreadleError(
            f"Cannot reach the Temporal server at {address}: {_cause(error)}\n"
            "Check the address, TLS and API key in the TEMPORAL_* variables or your Temporal profile. "
            "With no address set, treadle runs a server of its own."
        ) from error
    if not exists:
        raise TreadleError(
            f"The Temporal server at {address} has no namespace {client.namespace!r}. Set "
            f"TEMPORAL_NAMESPACE, or type `temporal operator namespace create -n {client.namespace}`."
        )
    return client


async def _connect_embedded(namespace: str) -> Client:
    """A server that dies meanwhile is started again."""
    for tries_left in reversed(range(server.TRIES)):
        info = await server.ensure_running()
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                client = await _open(
                    {"target_host": info.address, "namespace": namespace}, _OUTLAST_A_RESTART
                )
                if namespace != "default":
                    await create_namespace(client)
                return client
        except (RuntimeError, RPCError, TimeoutError) as error:
            cause = _cause(error)
            if not (tries_left and await server.has_ended(info)):
                break
    raise TreadleError(
        damage_report()
        or f"Cannot use the embedded Temporal server at {info.address}: {cause}\n"
        f"Its log is {server.log_path()}. Type `treadle server stop`, then try again."
    )


async def _keep_the_server_up() -> None:
    while True:
        await asyncio.sleep(1)
        with suppress(TreadleError, OSError):
            await server.ensure_running()


async def _open(settings: ClientConnectConfig, retries: RetryConfig | None = None) -> Client:
    identity = f"{os.getpid()}@{socket.gethostname()}"
    settings = {**settings, "namespace": _namespace(settings)}
    return await Client.connect(
        **settings,
        data_converter=data_converter(),
        identity=identity,
        runtime=_runtime(),
        retry_config=retries,
    )


@cache
def _runtime() -> Runtime:
    """By default Temporal's core logs to standard output, which belongs to the events."""
    to_python = LogForwardingConfig(logging.getLogger("temporalio.core"))
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("ERROR", forwarding=to_python)))


def _cause(error: Exception) -> str:
    """The SDK wraps the system's own words in layers of Rust debug output."""
    innermost = re.search(r'message: "([^"]+)"', str(error))
    return one_line(innermost[1] if innermost else str(error), 300) or f"no answer in {_CONNECT_TIMEOUT_S} s"


def _namespace(settings: ClientConnectConfig) -> str:
    return settings.get("namespace") or "default"


def _settings() -> ClientConnectConfig:
    try:
        return ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise TreadleError(
            f"Cannot read the Temporal settings: {one_line(str(error), 300)}\n"
            "Check the TEMPORAL_* variables, and your profiles with `temporal config list`."
        ) from error
