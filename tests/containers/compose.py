"""Runs the compose file's services with no Docker engine, from the settings that `docker-compose` reads.

Bubblewrap gives each what a container would: its own process ids, host name, user and volumes.
"""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import psutil
import yaml

from tests.support import ROOT, need, wait_for

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
_FROM_THE_HOST = ("PATH", "LANG", "PYENV_ROOT")
# Bubblewrap's own /proc is partly covered, which forbids the sandbox, as Docker's does by default.
_OWN_PROCESS_IDS = ("--map-root-user", "--pid", "--mount-proc", "--kill-child")
_MADE_ANEW = {"dev", "proc", "var", "repos", "home"}


def read_services(environment):
    command = [
        need("docker-compose"),
        "--env-file",
        os.devnull,
        "--profile=traces",
        "config",
        "--format=json",
    ]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))["services"]


class Compose:
    def __init__(self, path, environment):
        self.path, self.services, self._running = path, read_services(environment), {}
        (path / "hosts").write_text(f"127.0.0.1 localhost {' '.join(self.services)}\n")

    def volume(self, name):
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    def up(self, name):
        service = self.services[name]
        command = self._server() if name == "temporal" else self._inside(name, "treadle", *service["command"])
        with (self.path / f"{name}.log").open("wb") as log:
            self._running[name] = subprocess.Popen(command, stdout=log, stderr=log)
        if name == "worker":
            wait_for(lambda: "Serving" in self._log(name))
        for port in service.get("ports", []):
            wait_for(lambda port=port: self._is_listening(name, port["target"]))

    def run(self, name):
        """A service that is one script, to its end."""
        self.exec(name, *self.services[name]["entrypoint"])

    def exec(self, name, *command):
        done = subprocess.run(self._inside(name, *command), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def assert_healthy(self, name):
        self.exec(name, *self.services[name]["healthcheck"]["test"][1:])

    def kill(self, name):
        process = self._running.pop(name)
        # The first process of a namespace ends last, and `unshare` waits for it.
        for first in psutil.Process(process.pid).children() or [process]:
            first.kill()
        process.wait()

    def close(self):
        for name in list(self._running):
            self.kill(name)

    def _log(self, name):
        is_running, text = self._running[name].poll() is None, (self.path / f"{name}.log").read_text()
        assert is_running, text
        return text

    def _is_listening(self, name, port):
        self._log(name)
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def _server(self):
        """The same server and settings. Only its build for SQLite can be installed without Docker."""
        service = self.services["temporal"]
        wanted = service["environment"]["DYNAMIC_CONFIG_FILE_PATH"]
        [file] = [Path(mount["source"]) for mount in service["volumes"] if mount["target"] == wanted]
        settings = yaml.safe_load(file.read_text())
        return [
            *(
                need("temporal"),
                "server",
                "start-dev",
                "--headless",
                f"--port={service['ports'][0]['target']}",
            ),
            *(f"--dynamic-config-value={key}={json.dumps(one['value'])}" for key, [one] in settings.items()),
        ]

    def _inside(self, name, *command):
        service = self.services[name]
        image = dict(word.split("=") for word in re.search(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)[1].split())
        inherited = {key: os.environ.get(key) for key in _FROM_THE_HOST}
        environment = inherited | {"HOME": "/home/treadle"} | image | service["environment"]
        uid = service.get("build", {}).get("args", {}).get("TREADLE_UID", "1000")
        options = ["--unshare-user", "--uid", uid, "--die-with-parent", "--cap-drop", "ALL"]
        options += ["--unshare-uts", "--hostname", service.get("hostname", name), "--clearenv"]
        for entry in Path("/").iterdir():
            if entry.name not in _MADE_ANEW and entry.exists():
                options += ["--bind" if entry.name == "tmp" else "--ro-bind", entry, entry]
        options += [
            "--dir",
            "/home/treadle",
            "--ro-bind",
            ROOT,
            ROOT,
            "--dev",
            "/dev",
            "--bind",
            "/proc",
            "/proc",
        ]
        options += ["--ro-bind", self.path / "hosts", "/etc/hosts"]
        for mount in service["volumes"]:
            source = self.volume(mount["source"]) if mount["type"] == "volume" else mount["source"]
            options += ["--bind", source, mount["target"]]
        for key, value in environment.items():
            options += ["--setenv", key, value] if value is not None else []
        return [need("unshare"), *_OWN_PROCESS_IDS, need("bwrap"), *options, "--chdir", "/", *command]
