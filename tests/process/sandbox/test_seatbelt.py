"""What can be tested of Seatbelt without a Mac: its rules, and how the ports to close are found."""

import asyncio
import socket
import subprocess
import sys

from treadle.process.sandbox import seatbelt
from treadle.process.sandbox.network import Network
from treadle.storage.folder import home

SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 0))
input(f"{server.getsockname()[1]}\\n")
"""


def test_ports_in_use_are_closed_last_unless_they_are_named():
    with socket.create_server(("127.0.0.1", 0)) as other, socket.create_server(("127.0.0.1", 0)) as named:
        closed, opened = (server.getsockname()[1] for server in (other, named))
        network = Network.of([f"localhost:{opened}"])
        rules = seatbelt.rules(network, seatbelt.ports_in_use(), ['/a "b"'], [], [])
    opening = rules.index('(allow network-outbound (remote ip "localhost:*"))')
    assert f'(deny network-outbound (remote ip "localhost:{closed}"))' in rules[opening:]
    assert not any(f':{opened}"' in rule or '"*:*"' in rule for rule in rules)
    assert r'(allow network-outbound (remote unix-socket (subpath "/a \"b\"")))' in rules


async def test_a_command_is_ended_when_the_embedded_server_takes_a_port_that_is_open_to_it():
    (home() / "server").mkdir()
    moved = asyncio.create_task(seatbelt.until_the_server_moves(closed=()))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", SERVER], cwd=home() / "server", **pipes
    ) as server:
        stayed = asyncio.create_task(seatbelt.until_the_server_moves([int(server.stdout.readline())]))
        await moved
        assert not (await asyncio.wait([stayed], timeout=0.2))[0]
        stayed.cancel()
