import asyncio
import sys

import pytest

from tests.process.boxes import alive_in, at, box_in, mode_for
from tests.support import wait_for
from treadle.process.resident import Resident
from treadle.process.spawn import Command, shell
from treadle.protocol.halts import Halt, Reason
from treadle.storage.stop_marker import Stopped, request_stop

SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    server.accept()[0].send(b"hello\\n")
"""
ASK = 'until test -s $TMPDIR/log; do sleep 0.02; done; head -1 < /dev/tcp/127.0.0.1/"$(< $TMPDIR/log)"'


def bash(script, timeout=60, **fields):
    return Command(shell(script, strict=False), timeout, **fields)


@pytest.fixture
async def resident(folder, level):
    resident = Resident(folder, box_in(folder, mode_for(level)), 600)
    yield resident
    await resident.end()


def sleepers(resident):
    return [process for process in alive_in(resident.box.root) if process.name() == "sleep"]


@at("bubblewrap", "native", "off")
async def test_a_server_is_reached_by_later_commands_and_ends_with_the_sandbox(resident):
    kept = await resident.keep(Command([sys._base_executable, "-ISc", SERVER], 0.01), "log")
    assert (await resident.run(bash(ASK))).output == "hello\n"

    slow = await resident.run(bash("echo begun; sleep 600", timeout=0.01))
    left = await resident.run(bash("sleep 600 & cat; echo $ONE; exit 3", stdin=b"in ", env={"ONE": "1"}))
    assert (slow.exit_code, left.exit_code, left.output) == (None, 3, "in 1\n")
    await asyncio.to_thread(wait_for, lambda: not sleepers(resident))
    assert (await resident.run(bash(f"#{'.' * 200_000}\n{ASK}"))).output == "hello\n"

    await resident.run(bash(f"kill -- -{kept.group}; while kill -0 {kept.group}; do sleep 0.02; done"))
    assert (await resident.run(bash(ASK))).exit_code == 1
    assert (await resident.keep(bash("echo Port in use.; exit 2"), "log")).group is None

    assert (await resident.keep(bash("sleep 600 &"), "log")).group
    await resident.end()
    assert not alive_in(resident.box.root)


@at("bubblewrap", "off")
async def test_nothing_runs_while_it_is_paused_and_a_stop_ends_it_all(resident, folder):
    await resident.keep(bash("sleep 600 & sleep 600", timeout=0.01), "log")
    await asyncio.to_thread(wait_for, lambda: len(sleepers(resident)) == 2)
    async with resident.paused():
        wait_for(lambda: {process.status() for process in sleepers(resident)} == {"stopped"})
    call = asyncio.create_task(resident.run(bash("sleep 600")))
    await asyncio.to_thread(
        wait_for, lambda: [one.status() for one in sleepers(resident)] == ["sleeping"] * 3
    )
    request_stop(folder, Halt(reason=Reason.KILLED))
    with pytest.raises(Stopped):
        await call
    assert not alive_in(resident.box.root)
