"""The process that delivers alerts through Apprise.

It reads run ids from standard input, and sends each run's alerts to each channel that has no receipt for
them. When its input closes, it goes on until all are delivered or stale.
"""

import asyncio
import logging
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from itertools import count, product

from apprise import Apprise
from apprise.utils.parse import parse_urls
from filelock import FileLock

from treadle.errors import TreadleError
from treadle.reporting.alerts.listener import (
    STALE_SECONDS,
    Stamp,
    channels,
    fingerprint,
    receipts,
    subscription,
)
from treadle.reporting.alerts.text import About, Alert, alerts_of
from treadle.reporting.dashboard_access import dashboard_token, public_url, stop_path
from treadle.storage.event_log import COPIED, EventReader
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import redact

LONGEST_WAIT_SECONDS = 60
_TRIES_NOW = 11  # some five minutes
_NOTIFY_TYPES = {"good": "success", "bad": "failure", "warn": "warning", "live": "info", "plain": "info"}

log = logging.getLogger("treadle.alerts")


class Channel:
    """One Apprise URL. Each alert has a thread of its own, so a dead channel delays no other."""

    def __init__(self, url: str, service: Apprise) -> None:
        self._id = fingerprint(url)
        self._name = url.partition(":")[0]
        self._service = service
        self._in_use = threading.Lock()

    def deliver(self, folder: RunFolder, alert: Alert) -> None:
        for attempt in count():
            if _is_stale(alert) or not folder.path.exists():
                log.error("Gave up on %r through %s.", alert.title, self._name)
                return
            if self._send_once(folder, alert):
                return
            log.warning("Could not send %r through %s. Trying again.", alert.title, self._name)
            time.sleep(min(0.5 * 2**attempt, LONGEST_WAIT_SECONDS))

    def send(self, run_id: str, alert: Alert) -> bool:
        body = alert.body(_links(run_id, alert), self._service[0].body_maxlen)
        return bool(self._service.notify(body, alert.title, _NOTIFY_TYPES[alert.tone], body_format="text"))

    def _send_once(self, folder: RunFolder, alert: Alert) -> bool:
        journal, key = receipts(folder), f"sent/{self._id}/{alert.time.isoformat()}"
        # The sender of a worker that crashed may still be at work.
        with self._in_use, FileLock(journal.directory / f"{self._id}.lock"):
            if journal.get(key, Stamp):
                return True
            if not self.send(folder.run_id, alert):
                return False
            with FileLock(journal.directory / "journal.lock"):
                journal.put(key, Stamp(time=datetime.now(UTC)))
        log.info("Sent %r through %s.", alert.title, self._name)
        return True


def _links(run_id: str, alert: Alert) -> list[str]:
    try:
        if (url := public_url()) is None:
            return []
        stop = [] if alert.halted else [f"Stop this run: {url}{stop_path(dashboard_token(), run_id)}"]
    except TreadleError as error:
        return [f"No link to the dashboard: {error}"]
    return [*stop, f"Dashboard: {url}/runs/{run_id}"]


def _is_stale(alert: Alert) -> bool:
    return datetime.now(UTC) - alert.time > timedelta(seconds=STALE_SECONDS)


def _about(folder: RunFolder) -> About:
    """From the PRD: it may have been amended, and a host that took the run over never saw it start."""
    if not folder.prd.exists():
        return About(goal="unknown")
    prd = frozen_run(folder).prd
    return About(goal=redact(prd.goal), contact=prd.escalation.human_contact)


def _due(folder: RunFolder) -> list[Alert]:
    since = subscription(folder)
    alerts = list(alerts_of(EventReader(folder).read(), _about(folder)))
    copied = {event.time for event in EventReader(folder).read(only=COPIED)}
    alerts = [alert for alert in alerts if alert.time not in copied]
    return [alert for alert in alerts if since and alert.time >= since.time and not _is_stale(alert)]


def open_channels() -> tuple[list[Channel], list[str]]:
    """The channels of `TREADLE_NOTIFY`, and a complaint for each entry that is not one."""
    usable, complaints = [], []
    # Apprise would log a URL that it cannot read, password and all.
    logging.disable()
    for position, url in enumerate(parse_urls(channels()), 1):  # type: ignore[no-untyped-call]
        if (service := Apprise()).add(url):
            usable.append(Channel(url, service))
        else:
            complaints.append(
                f"Entry {position} of TREADLE_NOTIFY is not an Apprise URL, such as ntfy://TOPIC."
            )
    logging.disable(logging.NOTSET)
    return usable, complaints


async def send_now(run_id: str, alert: Alert) -> None:
    """For an alert that is in no run's log. The caller sees to it that a crash does not lose it."""

    async def through(channel: Channel) -> None:
        for attempt in range(_TRIES_NOW):
            if await asyncio.to_thread(channel.send, run_id, alert):
                return
            await asyncio.sleep(min(0.5 * 2**attempt, LONGEST_WAIT_SECONDS))
        log.error("Gave up on %r.", alert.title)

    await asyncio.gather(*map(through, open_channels()[0]))


def main() -> int:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    usable, complaints = open_channels()
    for complaint in complaints:
        log.error(complaint)
    deliveries: dict[tuple[str, datetime, Channel], threading.Thread] = {}
    for line in sys.stdin:
        folder = RunFolder.of(line.strip())
        for alert, channel in product(_due(folder), usable):
            if (key := (folder.run_id, alert.time, channel)) not in deliveries:
                deliveries[key] = threading.Thread(target=channel.deliver, args=(folder, alert))
                deliveries[key].start()
    for delivery in deliveries.values():
        delivery.join()
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
