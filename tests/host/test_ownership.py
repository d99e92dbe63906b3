import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import need, wait_for
from treadle.client.detach import host_in_background
from treadle.host.ownership import Owned, has_live_owner, has_owner, own, suspended_owner
from treadle.storage.folder import home

# All that an owner of any release does: it holds the lock, and records the pid that it knows itself by.
OWNER = """
import fcntl, json, os, sys
lock = open("queue.lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
with open("queue.json", "w") as record:
    json.dump({"pid": os.getpid(), "started": -5}, record)
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def owner(*container):
    (folder := home() / "workers").mkdir()
    command, pipe = [*container, sys.executable, "-c", OWNER], subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe) as process:
        assert process.stdout.readline()
        yield process
        process.kill()


async def test_an_owner_in_another_container_lives_while_it_holds_its_lock():
    with owner(need("bwrap"), "--dev-bind", "/", "/", "--unshare-pid", "--die-with-parent"):
        assert has_live_owner("queue")
        with pytest.raises(Owned):
            async with own("queue"):
                pass

        os.utime(home() / "workers/queue.json", (0, 0))
        assert has_owner("queue") and not has_live_owner("queue")
        with pytest.raises(Owned, match="another container"):
            await host_in_background("run", "queue")
    wait_for(lambda: not has_owner("queue"))


async def test_a_suspended_owner_is_ended_but_never_a_stranger_with_its_pid():
    with owner() as process, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        process.send_signal(signal.SIGSTOP)
        wait_for(lambda: suspended_owner("queue") == process.pid)
        async with own("queue"):
            assert process.wait() == -signal.SIGKILL and has_live_owner("queue")

        (home() / "workers/queue.json").write_text(json.dumps({"pid": stranger.pid, "started": 0}))
        assert not has_owner("queue")
        async with own("queue"):
            assert stranger.poll() is None
