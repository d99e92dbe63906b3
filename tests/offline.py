"""Runs tests marked `offline` in a network namespace that holds only loopback.

The real agent programs must never reach anything but the fakes, and the compose file fixes its ports.
Such a test, with its fixtures and all that they start, runs in a second pytest inside the namespace, which
is told one test's name at a time.
`offline(uid=1000)` runs it as that user.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import IN_CI, ROOT, clean_environment, missing, need

_CHANNEL = os.environ.get("TREADLE_TEST_OFFLINE")
_INSIDERS = pytest.StashKey()


def placed(item):
    marker = item.get_closest_marker("offline")
    if marker is None or _CHANNEL:
        return item
    return Offline.from_parent(item.parent, name=item.name, uid=marker.kwargs.get("uid", os.getuid()))


class Offline(pytest.Item):
    def __init__(self, *, uid, **options):
        super().__init__(**options)
        self._uid = uid

    def runtest(self):
        channel = self._insider()
        print(self.name, file=channel, flush=True)
        outcome, text = json.loads(channel.readline() or '["failed", "pytest died inside the namespace"]')
        if outcome == "failed":
            pytest.fail(text, pytrace=False)
        if outcome == "skipped":
            pytest.skip(text)

    def reportinfo(self):
        return self.path, 0, self.name

    def _insider(self):
        insiders = self.parent.stash.setdefault(_INSIDERS, {})
        if self._uid not in insiders:
            stack = contextlib.ExitStack()
            insiders[self._uid] = stack.enter_context(_pytest_inside(self.path, self._uid))
            stack.callback(insiders.pop, self._uid)
            self.parent.addfinalizer(stack.close)
        return insiders[self._uid]


@contextlib.contextmanager
def _pytest_inside(module, uid):
    namespace = [need("bwrap"), "--unshare-net", "--dev-bind", "/", "/"]
    if uid != os.getuid():
        namespace += ["--unshare-user", "--uid", str(uid)]
    if (trial := subprocess.run([*namespace, "true"], capture_output=True, text=True)).returncode:
        missing(f"there are no network namespaces here: {trial.stderr}")
    ours, theirs = socket.socketpair()
    with tempfile.TemporaryDirectory() as scratch:
        env = clean_environment(Path(scratch))
        env |= {"CI": "1" if IN_CI else "", "TREADLE_TEST_OFFLINE": str(theirs.fileno())}
        options = ["-q", "-p", __name__, "-p", "no:cacheprovider", "--timeout=200", f"--basetemp={scratch}/t"]
        command = [*namespace, sys.executable, "-m", "pytest", *options, module]
        with theirs:
            inside = subprocess.Popen(
                command, cwd=ROOT, env=env, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL
            )
        with inside, ours, ours.makefile("rw") as channel:
            yield channel


# The rest runs inside, where this module is a plugin.

_reports = []


def pytest_runtest_logreport(report):
    _reports.append(report)


def pytest_runtestloop(session):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    items = {item.name: item for item in session.items}
    with socket.socket(fileno=int(_CHANNEL)) as connection, connection.makefile("rw") as channel:
        while name := channel.readline().rstrip("\n"):
            _reports.clear()
            # With the module as what comes next, its fixtures and the session's stay up.
            session.ihook.pytest_runtest_protocol(item=items[name], nextitem=items[name].parent)
            worst = min(_reports, key=lambda report: ["failed", "skipped", "passed"].index(report.outcome))
            print(json.dumps([worst.outcome, worst.longreprtext]), file=channel, flush=True)
    return True
