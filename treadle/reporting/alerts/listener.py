"""The worker's side of alerts: it only tells a sender process which runs have something to send.

The event log is the outbox. The sender outlives the worker, so neither a crash nor an exit loses an
alert, and a dead channel holds up nothing.
"""

import asyncio
import contextlib
import hashlib
import logging
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path

from treadle.protocol.events import Event
from treadle.protocol.status import EVALUATION
from treadle.protocol.value import Value
from treadle.reporting.alerts.text import ALERTING
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.event_log import listeners
from treadle.storage.folder import RunFolder, home
from treadle.storage.journal import Journal

STALE_SECONDS = 3600
"""An alert that could not be delivered for this long is given up."""
EXIT_WAIT_SECONDS = 4

log = logging.getLogger(__name__)


class Stamp(Value):
    time: datetime


def channels() -> str:
    return os.environ.get("TREADLE_NOTIFY", "").strip()


def receipts(folder: RunFolder) -> Journal:
    """Since when the run alerts through which channels, and what each has been sent."""
    return Journal(folder.path / "alerts")


def fingerprint(urls: str) -> str:
    """Apprise URLs hold passwords, so only this is stored."""
    return hashlib.sha256(urls.encode()).hexdigest()[:16]


def subscription(folder: RunFolder) -> Stamp | None:
    """Runs in one home may be started with different channels, or with none."""
    return receipts(folder).get(f"since/{fingerprint(channels())}", Stamp)


def log_file() -> Path:
    return home() / "alerts.log"


@contextlib.asynccontextmanager
async def alerting() -> AsyncIterator[None]:
    if not channels():
        yield
        return
    sender = _Sender()
    for folder in filter(_may_be_owed_alerts, RunFolder.all()):
        sender.tell(folder)

    subscribed: set[str] = set()

    def listen(folder: RunFolder, event: Event) -> None:
        if folder.run_id not in subscribed and subscription(folder) is None:
            if (state := load_checkpoint(folder)) and EVALUATION in state.labels:
                return
            receipts(folder).put(f"since/{fingerprint(channels())}", Stamp(time=event.time))
        subscribed.add(folder.run_id)
        if isinstance(event, ALERTING):
            sender.tell(folder)

    listeners.append(listen)
    try:
        yield
    finally:
        listeners.remove(listen)
        await sender.dismiss()


def _may_be_owed_alerts(folder: RunFolder) -> bool:
    try:
        recent = time.time() - folder.events.stat().st_mtime < STALE_SECONDS
    except FileNotFoundError:
        return False
    return recent and subscription(folder) is not None


class _Sender:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def tell(self, folder: RunFolder) -> None:
        if self._process is None or self._process.poll() is not None:
            with log_file().open("ab") as output:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "treadle.reporting.alerts.sender"],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    bufsize=0,
                    start_new_session=True,
                )
        assert self._process.stdin
        self._process.stdin.write(f"{folder.run_id}\n".encode())

    async def dismiss(self) -> None:
        """Wait a little: in a container or a CI job, the sender ends with this process."""
        if self._process is None:
            return
        assert self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._process.wait, EXIT_WAIT_SECONDS)
        if self._process.returncode is None:
            log.warning("An alert is still being sent in the background. See %s.", log_file())
        elif self._process.returncode:
            log.warning("An alert could not be sent. See %s.", log_file())
