"""Starts each `treadle` command as a fork of one process that has paid for the imports.

Those take most of a short command's time. The fork gets its own environment, folder and output, runs
`python -m treadle` and exits as Python does. Only `/proc` still shows the server's arguments and environment.
The workers that a dashboard starts are forks too. Those of `--detach` are not.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace

# Python reads these as it starts, which is too early for a fork.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
_MODULES = (
    "cli.main",
    "cli.attending",
    "cli.serving",
    "client.follow",
    "host.worker",
    "agents.outside.command",
)


class ForkServer:
    def __init__(self, env, process=None):
        self._env, self._lock, self._process = env, threading.Lock(), process

    def can_start_with(self, env):
        differing = {name for name, _ in env.items() ^ self._env.items()}
        return not any(name.startswith(_READ_AT_START) for name in differing)

    def start(self, args, cwd, env, out, err):
        has_model = env.get("ANTHROPIC_BASE_URL") != self._env["ANTHROPIC_BASE_URL"]
        command = {"args": args, "cwd": str(cwd), "env": env, "out": str(out), "err": str(err)}
        return Fork(self, self.ask(start=command, has_model=has_model), args)

    def ask(self, **request):
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", __file__],
                cwd="/",
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            print(json.dumps(request, default=os.fspath), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())

    def close(self):
        if self._process:
            self._process.kill()
            self._process.communicate()


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, server, pid, args):
        self._server, self.pid, self.args, self.returncode = server, pid, args, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._server.ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout=None):
        started = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - started > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.02)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


# The rest runs in the server.


def pay_for_the_imports():
    """And for each value's schema, and each template, which are built on first use."""
    gc.set_threshold(50_000)
    for name in _MODULES:
        import_module(f"treadle.{name}")
    templates = import_module("treadle.prompts.compose").templates()
    for name in templates.list_templates():
        templates.get_template(name)
    kinds = [import_module("treadle.protocol.value").Value]
    for kind in kinds:
        kinds += kind.__subclasses__()
        kind.model_rebuild(raise_errors=False)


def _serve():
    """Returns only in a fork, with the command that it is to be."""
    exit_codes = {}
    for request in map(json.loads, sys.stdin):
        if pid := request.get("poll"):
            with suppress(ChildProcessError):
                ended, status = os.waitpid(pid, os.WNOHANG)
                exit_codes[pid] = os.waitstatus_to_exitcode(status) if ended else None
            print(json.dumps(exit_codes[pid]), flush=True)
            continue
        if request["has_model"]:
            import_module("treadle.agents.builtin.model").warm_up()
        # A collection would touch every object, and so copy every page.
        gc.freeze()
        if (pid := os.fork()) == 0:
            return request["start"]
        print(pid, flush=True)
    sys.exit()


def _become(args, cwd, env, out, err):
    for number, (path, mode) in enumerate(
        [(os.devnull, os.O_RDONLY), (out, os.O_WRONLY | os.O_APPEND), (err, os.O_WRONLY | os.O_APPEND)]
    ):
        os.dup2(opened := os.open(path, mode), number)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    if args[:1] == ["dashboard"] and (worker := _fork_its_workers()):
        return _become(**worker)
    sys.argv[1:] = args
    return runpy.run_module("treadle", run_name="__main__")


def _fork_its_workers():
    """Leaves a second server behind, which ends with this process. Returns a command only in its forks."""
    (from_us, requests), (answers, to_us) = os.pipe(), os.pipe()
    if os.fork() == 0:
        os.dup2(from_us, 0)
        os.dup2(to_us, 1)
        for end in (from_us, requests, answers, to_us):
            os.close(end)
        worker = _serve()
        os.setsid()
        return worker
    os.close(from_us)
    os.close(to_us)
    env = dict(os.environ)
    server = ForkServer(env, SimpleNamespace(stdin=os.fdopen(requests, "w"), stdout=os.fdopen(answers)))

    def start(argv, stdout, **_):
        # The harness knows a fork as its own by the folder that it is in.
        return server.start(argv[argv.index("treadle") + 1 :], env["TREADLE_HOME"], env, *[stdout.name] * 2)

    import_module("treadle.client.detach").subprocess = SimpleNamespace(Popen=start, DEVNULL=None)
    return None


if __name__ == "__main__":
    pay_for_the_imports()
    _become(**_serve())
