import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from datetime import timedelta
from urllib.request import urlopen

import psutil
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from tests.support import DUMMY_KEY, missing, need, wait_for, write_files
from treadle.client.control import opened
from treadle.errors import TreadleError
from treadle.host import server
from treadle.host.connect import connect, ui_url
from treadle.storage.folder import home

SERVER_COMMAND = [sys.executable, "-c", "from treadle.cli.server import app; app()"]


@pytest.fixture(autouse=True)
def killed_afterwards(environment):
    need("temporal")
    yield
    if info := server.running():
        crash(info)


def command(*arguments):
    return subprocess.run([*SERVER_COMMAND, *arguments], capture_output=True, text=True, check=True).stdout


def crash(info):
    os.kill(info.pid, signal.SIGKILL)
    wait_for(lambda: server.running() is None)


def edit_record(**changes):
    path = home() / "server" / "server.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


async def test_it_starts_for_a_user_id_that_has_no_name(tmp_path, monkeypatch):
    as_stranger = f"{need('unshare')} --map-user=54321 --map-group=54321"
    if subprocess.run(f"{as_stranger} true", shell=True).returncode:
        missing("there are no user namespaces here")
    write_files(tmp_path, {"temporal": f'#!/bin/sh\nexec {as_stranger} {need("temporal")} "$@"\n'})
    monkeypatch.setenv("PATH", str(tmp_path))

    assert await server.ensure_running() == server.running()


async def test_the_server_is_detached_on_loopback_and_holds_no_key():
    info = await server.ensure_running()

    process = psutil.Process(info.pid)
    listening = [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert DUMMY_KEY not in process.environ().values()
    assert process.ppid() != os.getpid()
    assert os.getsid(info.pid) != os.getsid(0)
    assert ui_url() == info.ui_url
    with urlopen(ui_url("some-run")) as page:
        assert page.status == 200


async def test_a_killed_server_comes_back_at_its_address_with_its_runs():
    first = await server.ensure_running()
    client = await connect()
    labels = SearchAttributePair(SearchAttributeKey.for_keyword_list("TreadleLabels"), ["night"])
    run = await client.start_workflow(
        "Any", id="kept", task_queue="nobody", search_attributes=TypedSearchAttributes([labels])
    )

    crash(first)
    second = await server.ensure_running()

    assert (second.address, second.ui_url) == (first.address, first.ui_url)
    assert second.pid != first.pid
    assert (await run.describe()).typed_search_attributes[labels.key] == ["night"]
    namespace = await client.workflow_service.describe_namespace(
        DescribeNamespaceRequest(namespace="default")
    )
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() > timedelta(days=365)


def test_starts_at_once_share_one_server_until_it_is_stopped():
    starts = [
        subprocess.Popen([*SERVER_COMMAND, "start", "--json"], stdout=subprocess.PIPE) for _ in range(3)
    ]
    answers = [json.loads(start.communicate()[0]) for start in starts]

    info = server.running()
    assert answers == [{"running": True, **info.model_dump()}] * 3
    assert info.ui_url in command("status")
    assert "Stopped" in command("stop")
    nothing = {"running": False, "address": None, "ui_url": None, "pid": None}
    assert json.loads(command("status", "--json")) == nothing


async def test_two_homes_never_share_a_server_even_if_they_remember_one_port(tmp_path, monkeypatch):
    ours = await server.ensure_running()
    record = (home() / "server" / "server.json").read_text()

    with monkeypatch.context() as patch:
        write_files(tmp_path, {"a copied home/server/server.json": record})
        patch.setenv("TREADLE_HOME", str(tmp_path / "a copied home"))
        theirs = await server.ensure_running()
        crash(theirs)

    assert theirs.address != ours.address
    assert theirs.ui_url != ours.ui_url
    assert server.running() == ours


async def test_a_stranger_with_the_recorded_pid_is_neither_trusted_nor_stopped():
    crash(await server.ensure_running())
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=home() / "server") as stranger:
        edit_record(pid=stranger.pid)

        assert server.running() is None
        assert not await server.stop()
        assert stranger.poll() is None


async def test_a_server_is_known_whatever_the_clock_or_its_pid_says_and_so_is_an_earlier_releases():
    first = await server.ensure_running()
    edit_record(started_s=-5, pid=os.getpid())
    assert (await server.ensure_running()).address == first.address

    (home() / "server/alive.lock").unlink()
    edit_record(holds_lock=False, pid=first.pid)
    assert await server.ensure_running() == first
    assert await server.stop() and server.running() is None


async def test_a_start_that_was_cut_short_is_finished_by_the_next():
    first = await server.ensure_running()
    edit_record(ready=False, pid=0)

    assert server.running() is None
    assert await asyncio.gather(server.ensure_running(), server.ensure_running()) == [first, first]


async def test_a_remembered_port_that_another_program_took_is_given_up():
    first = await server.ensure_running()
    assert await server.stop()
    host, port = first.address.split(":")

    with socket.create_server((host, int(port))):
        second = await server.ensure_running()

    assert second.address != first.address
    assert second.ui_url == first.ui_url


async def test_a_server_that_cannot_start_says_why():
    (home() / "server/temporal.db").mkdir(parents=True)

    with pytest.raises(TreadleError, match=r"(?s)did not start.*saying: Error.*server\.log"):
        await server.ensure_running()


@pytest.mark.parametrize("content", ["not a database\n" * 100, ""])
async def test_a_damaged_database_is_named_with_its_remedy(content):
    write_files(home(), {"server/temporal.db": content})

    with pytest.raises(TreadleError, match=r"(?s)temporal\.db is damaged.*treadle server reset"):
        await server.ensure_running()


async def test_a_server_that_dies_as_it_starts_is_started_again():
    starting = asyncio.create_task(connect())
    record = home() / "server/server.json"
    while not record.exists():
        await asyncio.sleep(0)
    os.kill(killed := json.loads(record.read_text())["pid"], signal.SIGKILL)

    assert await (await starting).count_workflows()
    assert server.running().pid != killed


async def test_a_server_that_dies_as_a_command_connects_or_later_is_started_again():
    first = await server.ensure_running()
    os.kill(first.pid, signal.SIGSTOP)
    asyncio.get_running_loop().call_later(0.2, os.kill, first.pid, signal.SIGKILL)

    async with opened() as control:
        crash(server.running())
        assert await control.runs() == []
