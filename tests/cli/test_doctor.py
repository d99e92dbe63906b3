import json
import os
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import DUMMY_KEY, need, write_files
from treadle.client.doctor import examine, judge_disk
from treadle.host import server

DOCTOR = [sys.executable, "-c", "import typer; from treadle.cli.doctor import doctor; typer.run(doctor)"]


@pytest.fixture
def closed_port():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*unanswered.getsockname())


@pytest.fixture
def no_server(closed_port, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", closed_port)


@pytest.fixture
def webhook(monkeypatch):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TREADLE_NOTIFY", f"json://me:a-password@127.0.0.1:{receiver.server_port}")
        yield received
        receiver.shutdown()


async def findings(*, send_alert=False):
    return {subject: finding async for subject, finding in examine(send_alert=send_alert, offline=True)}


def test_a_ready_machine_exits_0_and_shows_no_secret(webhook):
    need("temporal")

    done = subprocess.run([*DOCTOR, "--json", "--offline"], capture_output=True, text=True)
    info = server.running()
    os.kill(info.pid, signal.SIGKILL)

    report = json.loads(done.stdout)
    found = {finding["subject"]: finding for finding in report["findings"]}
    assert (done.returncode, report["ok"]) == (0, True)
    assert list(found) == ["git", "bash", "server", "sandbox", "agents", "key", "prices", "disk", "alerts"]
    assert info.address in found["server"]["found"]
    assert DUMMY_KEY not in done.stdout
    assert "a-password" not in done.stdout
    assert webhook == []


def test_a_broken_machine_exits_1_with_a_remedy_for_each_fault(no_server, tmp_path, monkeypatch):
    programs = {"git": "#!/bin/sh\necho git version 2.17.1\n", "bwrap": "#!/bin/sh\nexit 1\n"}
    write_files(tmp_path, {**programs, "a file": ""})
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TREADLE_HOME", str(tmp_path / "a file"))
    monkeypatch.setenv("TREADLE_NOTIFY", "ops@example.com")
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    done = subprocess.run([*DOCTOR, "--offline"], capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (1, "")
    levels = [line.split()[0] for line in done.stdout.splitlines() if not line.startswith(" ")]
    assert levels == [
        "problem",
        "ok",
        "problem",
        "warning",
        "note",
        "warning",
        "problem",
        "problem",
        "problem",
    ]
    for remedy in [
        "Install git",
        "TEMPORAL_",
        "sandbox.mode",
        "npm install",
        "export",
        "TREADLE_HOME",
        "ntfy",
    ]:
        assert remedy in done.stdout


async def test_an_alert_is_sent_when_asked_for(no_server, webhook):
    assert (await findings(send_alert=True))["alerts"].level == "ok"
    assert [alert["title"] for alert in webhook] == ["treadle doctor: a test alert"]


async def test_a_dead_channel_is_named(no_server, webhook, closed_port, monkeypatch):
    monkeypatch.setenv("TREADLE_NOTIFY", f"{os.environ['TREADLE_NOTIFY']} json://{closed_port}")

    alerts = (await findings(send_alert=True))["alerts"]

    assert (alerts.level, alerts.found) == ("problem", "The test alert failed for entry 2 (JSON).")


async def test_a_key_pasted_with_its_quotes_is_a_problem(no_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", f'"{DUMMY_KEY}"')

    assert (await findings())["key"].level == "problem"


def test_a_disk_that_fills_is_a_warning_and_then_a_problem():
    assert [judge_disk(megabytes * 1024**2) for megabytes in (5000, 1000, 100)] == [
        "ok",
        "warning",
        "problem",
    ]
