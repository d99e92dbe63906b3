"""Every connection here is to a server that the test itself starts on loopback."""

import asyncio
from dataclasses import dataclass, field

import pytest

from tests.process.boxes import at, box_in, run
from tests.support import need


@dataclass
class Server:
    port: int = 0
    requests: list = field(default_factory=list)


@pytest.fixture
async def server(level):
    """Answers with the size of the request's body. As a proxy, it tunnels to itself."""
    need("curl")
    seen = Server()

    async def answer(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        seen.requests.append(head)
        if head.startswith("CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
        body = await reader.readexactly(int((head.partition("Content-Length: ")[2] or "0").split()[0]))
        writer.write(b"HTTP/1.0 200 OK\r\n\r\ngot %d" % len(body))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listening:
        seen.port = listening.sockets[0].getsockname()[1]
        yield seen


def fetch(host, port, options=""):
    return f"curl -sS --fail-with-body {options} 'http://{host}:{port}/path?q=1'"


async def test_this_machine_is_out_of_reach_by_default_and_the_hint_names_the_port(folder, server):
    done = await run(box_in(folder), fetch("127.0.0.1", server.port))
    assert done.exit_code and not server.requests
    assert f'"localhost:{server.port}" to `sandbox.network`' in done.hint


async def test_network_true_shares_the_machines_own(folder, server):
    done = await run(box_in(folder, settings={"network": True}), fetch("127.0.0.1", server.port))
    assert done.output == "got 0"


async def test_a_forwarded_port_carries_many_large_requests_at_once(folder, server):
    box = box_in(folder, hosts=(f"127.0.0.1:{server.port}",))
    upload = fetch("127.0.0.1", server.port, "-H Expect: --data-binary @body")
    done = await run(box, f"head -c 5000000 /dev/zero >body; for _ in 1 2 3 4; do {upload} & done; wait")
    assert done.output == "got 5000000" * 4


async def test_what_a_command_sends_as_it_exits_arrives(folder, server):
    box = box_in(folder, settings={"network": [f"localhost:{server.port}"]})
    await run(box, f"printf 'last words\\r\\n\\r\\n' >/dev/tcp/localhost/{server.port}")
    async with asyncio.timeout(20):
        while not server.requests:
            await asyncio.sleep(0.01)
    assert server.requests == ["last words\r\n\r\n"]


@at("bubblewrap")
async def test_a_forwarded_name_resolves_inside_and_a_low_port_opens(level, folder):
    box = box_in(folder, settings={"network": ["db.invalid:22"]})
    done = await run(box, "getent hosts db.invalid; grep -c ':0016 ' /proc/net/tcp")
    assert done.output.split() == ["127.77.0.1", "db.invalid", "1"]


@pytest.mark.parametrize("options", ["", "--proxytunnel"], ids=["plain", "CONNECT"])
async def test_a_listed_host_is_reached_through_the_proxy(folder, server, options):
    done = await run(
        box_in(folder, settings={"network": ["localhost"]}), fetch("localhost", server.port, options)
    )
    assert done.output == "got 0"
    (request,) = server.requests
    assert request.startswith("GET /path?q=1 HTTP/1.1\r\n") and "Proxy-" not in request


@pytest.mark.parametrize("options", ["", "--proxytunnel"], ids=["plain", "CONNECT"])
async def test_another_host_is_refused_and_named_in_the_hint(folder, server, options):
    box = box_in(folder, settings={"network": ["listed.invalid"]})
    done = await run(box, fetch("localhost", server.port, f"--noproxy '' {options}"))
    assert "403" in done.output and not server.requests
    assert '["localhost"] to `sandbox.network`' in done.hint


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::ffff:127.0.0.1]"])
async def test_the_wildcard_that_setup_has_does_not_reach_this_machine(folder, server, host):
    done = await run(box_in(folder, setup=True), fetch(host, server.port, "--noproxy ''"))
    assert "local address" in done.output and not server.requests
    assert "`sandbox.setup_network`" in done.hint


async def test_setup_alone_reaches_the_users_mirror_on_this_machine(folder, server, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://localhost:{server.port}/simple")
    assert (await run(box_in(folder, setup=True), "curl -sS $PIP_INDEX_URL")).output == "got 0"
    assert (await run(box_in(folder), "curl -sS $PIP_INDEX_URL")).exit_code


async def test_the_machines_own_proxy_is_used_and_its_login_stays_outside(folder, server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:hush@127.0.0.1:{server.port}")
    box = box_in(folder, settings={"network": ["listed.invalid"]})
    done = await run(box, fetch("listed.invalid", 80) + "; env | grep -c hush")
    assert done.output == "got 00\n"
    assert (
        server.requests[0].startswith("CONNECT listed.invalid:80 ") and "bWU6aHVzaA==" in server.requests[0]
    )


async def test_a_request_that_makes_no_sense_is_answered(level, folder):
    script = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf 'what\\r\\n\\r\\n' >&3; cat <&3"
    assert "400 Bad Request" in (await run(box_in(folder, setup=True), script)).output
