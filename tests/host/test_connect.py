import asyncio
import os
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager, closing, suppress

import grpc
import pytest
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest

from tests.support import clean_environment, need
from treadle.errors import TreadleError
from treadle.host import server
from treadle.host.connect import connect, embedded, is_sparing, ui_url
from treadle.host.namespace import SEARCH_ATTRIBUTES, ensure_search_attributes


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """The server of another home, which this test's home can use as a team's server."""
    need("temporal")
    variables = clean_environment(tmp_path_factory.mktemp("elsewhere"))

    def there(action):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return asyncio.run(action())

    yield there(server.ensure_running), variables["TREADLE_HOME"]
    there(server.stop)


@pytest.fixture
def address(elsewhere):
    return elsewhere[0].address


@pytest.fixture
def embedded_there(elsewhere, monkeypatch):
    monkeypatch.setenv("TREADLE_HOME", elsewhere[1])


async def test_with_an_address_no_server_is_embedded(address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)

    client = await connect()

    assert client.identity == f"{os.getpid()}@{socket.gethostname()}"
    assert client.service_client.config.target_host == address
    assert not (embedded() or await is_sparing(client))
    assert server.running() is None
    assert ui_url("run") is None
    monkeypatch.setenv("TREADLE_UI_URL", "https://temporal.example.com/")
    assert ui_url("run") == "https://temporal.example.com/namespaces/default/workflows/run"


async def test_a_profile_gives_the_address_and_the_key(address, tmp_path, monkeypatch):
    profiles = tmp_path / "temporal.toml"
    profiles.write_text(f'[profile.team]\naddress = "{address}"\napi_key = "k"\ntls = {{disabled = true}}\n')
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(profiles))
    monkeypatch.setenv("TEMPORAL_PROFILE", "team")

    config = (await connect()).service_client.config

    assert (config.target_host, config.api_key) == (address, "k")


async def test_tls_is_spoken_with_the_configured_authority(address, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=temporal.test -addext subjectAltName=DNS:temporal.test"
    )
    options += " -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([need("openssl"), *options.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])

    async def pour(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(pour(reader, upstream_writer), pour(upstream_reader, writer))

    with closing(await asyncio.start_server(relay, "127.0.0.1", ssl=context)) as front:
        monkeypatch.setenv("TEMPORAL_ADDRESS", "{}:{}".format(*front.sockets[0].getsockname()))
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
        with pytest.raises(TreadleError, match=r"(?i)certificate"):
            await connect()

        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(certificate))
        assert (await (await connect()).count_workflows()).count == 0


async def test_an_api_key_is_never_sent_without_tls_unless_asked(address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    monkeypatch.setenv("TEMPORAL_API_KEY", "a-secret-key")

    with pytest.raises(TreadleError, match="Cannot reach") as raised:
        await connect()
    assert "a-secret-key" not in str(raised.value)


async def test_an_unreachable_server_is_named(monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unanswered.getsockname())
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)

        with pytest.raises(
            TreadleError, match=f"Cannot reach the Temporal server at {address}: Connection refused"
        ):
            await connect()
    assert server.running() is None


async def test_an_unknown_namespace_is_named(address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "absent")

    with pytest.raises(TreadleError, match="no namespace 'absent'"):
        await connect()


async def test_an_unknown_profile_is_an_error_and_not_the_embedded_server(monkeypatch):
    monkeypatch.setenv("TEMPORAL_PROFILE", "misspelt")

    with pytest.raises(TreadleError, match="misspelt"):
        await connect()


def test_an_empty_address_means_the_embedded_server(monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", "")

    assert embedded()


async def test_the_embedded_server_makes_a_namespace_and_takes_its_attributes(embedded_there, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "team")
    await connect()
    client = await connect()

    assert await ensure_search_attributes(client)

    listed = await client.operator_service.list_search_attributes(
        ListSearchAttributesRequest(namespace="team")
    )
    assert dict(listed.custom_attributes).items() >= SEARCH_ATTRIBUTES.items()


async def test_an_attribute_of_another_type_turns_search_attributes_off(embedded_there, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "taken")
    client = await connect()
    taken = {"TreadleState": IndexedValueType.INDEXED_VALUE_TYPE_INT}
    request = AddSearchAttributesRequest(namespace="taken", search_attributes=taken)
    await client.operator_service.add_search_attributes(request)

    assert not await ensure_search_attributes(client)


@asynccontextmanager
async def without_the_operator_api(address):
    """A relay that refuses it, as Temporal Cloud does."""

    class Relay(grpc.GenericRpcHandler):
        def service(self, call):
            async def answer(request, context):
                if "OperatorService" in call.method:
                    await context.abort(grpc.StatusCode.PERMISSION_DENIED, "Request unauthorized.")
                try:
                    return await upstream.unary_unary(call.method)(request)
                except grpc.aio.AioRpcError as error:
                    await context.abort(error.code(), error.details(), tuple(error.trailing_metadata()))

            return grpc.unary_unary_rpc_method_handler(answer)

    async with grpc.aio.insecure_channel(address) as upstream:
        front = grpc.aio.server(handlers=[Relay()])
        port = front.add_insecure_port("127.0.0.1:0")
        await front.start()
        yield f"127.0.0.1:{port}"
        await front.stop(None)


@pytest.mark.parametrize(
    ("namespace", "changes"),
    [
        ("whole", {}),
        ("lacking", {"TreadleReason": None}),
        ("mistyped", {"TreadleLabels": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD}),
    ],
)
async def test_search_attributes_are_found_without_the_operator_api(
    namespace, changes, address, embedded_there, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", namespace)
    present = {name: kind for name, kind in (SEARCH_ATTRIBUTES | changes).items() if kind}
    await (await connect()).operator_service.add_search_attributes(
        AddSearchAttributesRequest(namespace=namespace, search_attributes=present)
    )

    async with without_the_operator_api(address) as front:
        monkeypatch.setenv("TEMPORAL_ADDRESS", front)
        client = await connect()
        assert [await ensure_search_attributes(client) for _ in range(2)] == [not changes] * 2
