"""Drives the real `treadle` command, as a user would, in a home and a repository of its own."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from tests.support import git, make_repo, wait_for

TREADLE = (sys.executable, "-P", "-m", "treadle")
# Passing over these makes each look at the processes several times quicker.
_OLDER_THAN_THE_TESTS = set(psutil.process_iter())

# An agent that adds one line to a file each iteration, and a check that wants `n` of them.
COUNTING_AGENT = 'echo "$TREADLE_ITERATION" >> count.txt'


def count_reaches(n):
    return f'test "$(wc -l < count.txt)" -ge {n}'


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def halt(self):
        assert self.out, self.err
        last = self.events[-1]
        assert last["event"] == "loop_halt", self.err
        return last

    def of(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def halted(self, reason, code):
        """Asserts why the run ended, and returns its last event."""
        assert (self.halt["reason"], self.code) == (reason, code), (self.halt["detail"], self.err)
        return self.halt


class Started:
    """A command that is still running. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, program, args, cwd, env, stem, forks):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            if program is None and forks and forks.can_start_with(env):
                self.process = forks.start(args, cwd, env, self._out, self._err)
            else:
                argv = [*(program or TREADLE), *args]
                self.process = subprocess.Popen(
                    argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
                )

    @property
    def out(self):
        return self._out.read_text()

    def finish(self, timeout=120):
        code = self.process.wait(timeout)
        return Result(code, self.out, self._err.read_text())

    def crash(self):
        self.process.kill()
        self.process.wait()


class Treadle:
    """`treadle("list")` runs a command to its end; `start` leaves it running. `close` ends all that began.

    With `forks`, a `ForkServer`, a command starts from there. With none, it starts a new Python.
    """

    def __init__(self, path, env, forks=None):
        self.path, self.env, self.forks = path, dict(env), forks
        self.repo = path / "my repo"
        self.id = f"run-{uuid.uuid4().hex[:8]}"
        self._started = []

    def project(self, files=None, *, agent=COUNTING_AGENT, checks=None, body="", **keys):
        """A repository and, uncommitted in it, `prd.md`. A string as `agent` is a `command` agent."""
        make_repo(self.repo, {"count.txt": ""} if files is None else files)
        return self.prd(agent=agent, checks=checks, body=body, **keys)

    def prd(self, name="prd.md", *, agent=COUNTING_AGENT, checks=None, body="", **keys):
        criteria = [{"run": c} if isinstance(c, str) else c for c in checks or [count_reaches(2)]]
        agent = {"kind": "command", "command": agent} if isinstance(agent, str) else agent
        front = {"goal": "Count up.", "acceptance_criteria": criteria, "agent": agent, **keys}
        (self.repo / name).write_text(f"---\n{yaml.safe_dump(front)}---\n{body}")
        return self

    def start(self, *args, env=None, program=None):
        cwd = self.repo if self.repo.is_dir() else self.path
        stem = self.path / f"command-{len(self._started)}"
        env = self.env | (env or {})
        self._started.append(Started(program, list(map(str, args)), cwd, env, stem, self.forks))
        return self._started[-1]

    def __call__(self, *args, env=None):
        return self.start(*args, env=env).finish()

    def start_run(self, *args, env=None):
        return self.start("run", "prd.md", "--id", self.id, "--json", *args, env=env)

    def run(self, *args, env=None):
        return self.start_run(*args, env=env).finish()

    def resume(self, *args, env=None):
        return self("resume", self.id, "--json", *args, env=env)

    def start_worker(self, *args, env=None):
        worker = self.start("worker", *args, env=env)
        wait_for(lambda: "Serving" in worker.out or worker.process.poll() is not None)
        assert worker.process.poll() is None, worker.finish().err
        return worker

    def json(self, *args):
        result = self(*args, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    def status(self):
        return self.json("status", self.id)

    def temporal(self, *args):
        """Temporal's own command line, on the same server."""
        return self.start(*args, "--address", self.address, program=["temporal"]).finish()

    @property
    def address(self):
        return self.env.get("TEMPORAL_ADDRESS") or self.json("server", "status")["address"]

    @property
    def folder(self):
        return self.home / "runs" / self.id

    @property
    def home(self):
        return Path(self.env["TREADLE_HOME"])

    def events(self, kind=None):
        """From the run's own log, so it costs no command."""
        log = self.folder / "events.jsonl"
        lines = log.read_text().splitlines(keepends=True) if log.exists() else []
        events = [json.loads(line) for line in lines if line.endswith("\n")]
        return [event for event in events if kind in (None, event["event"])]

    @property
    def branch(self):
        return f"treadle/{self.id}"

    def delivered(self, path):
        return git(self.repo, "show", f"{self.branch}:{path}")

    def subjects(self):
        """Of the commits that the run delivered, oldest first."""
        return git(self.repo, "log", "--reverse", "--format=%s", f"main..{self.branch}").splitlines()

    def processes(self, word=""):
        """The live processes that this harness's commands started, however far down, with `word` in them."""
        found, commands = [], {one.process.pid for one in self._started if one.process.poll() is None}
        for process in psutil.process_iter():
            if process in _OLDER_THAN_THE_TESTS:
                continue
            try:
                env = process.environ()
                places = env.get("TREADLE_HOME", ""), env.get("HOME", ""), process.cwd()
                ours = process.pid in commands or any(
                    Path(place).is_relative_to(self.home) for place in places
                )
                if ours and process.pid != os.getpid() and word in " ".join(process.cmdline()):
                    found.append(process)
            except (psutil.Error, OSError):  # OSError is a folder too deep to name
                continue
        return found

    def sleepers(self):
        """The `sleep` commands of agents and checks."""
        return [process for process in self.processes() if _name(process) == "sleep"]

    def close(self):
        for started in self._started:
            started.crash()
        # Detached hosts and the embedded server were started by these commands, and carry this home.
        for process in self.processes():
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue


def stalled(processes, seconds):
    """Stops them all for so long. The time is the fault itself, and no wait for a condition."""
    for act in (psutil.Process.suspend, psutil.Process.resume):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                act(process)
        time.sleep(seconds if act is psutil.Process.suspend else 0)


def _name(process):
    try:
        return process.name()
    except psutil.Error:
        return ""
