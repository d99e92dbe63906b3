"""What `treadle doctor` looks at. Each probe says what it found and, if that is amiss, how to mend it."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path

from treadle.agents.kinds import KINDS
from treadle.agents.outside.products import product_of
from treadle.client.accounts import examine_keys, examine_prices
from treadle.client.finding import Finding, Level
from treadle.errors import TreadleError
from treadle.git.command import require_git
from treadle.host.connect import connect, embedded, is_sparing, ui_url
from treadle.host.database import damage_report
from treadle.host.namespace import ensure_search_attributes
from treadle.prd.schema import Sandbox
from treadle.process.bash import Bash, sound_bash
from treadle.process.sandbox.levels import bubblewrap, sandbox_warning
from treadle.protocol.text import counted
from treadle.reporting.alerts.listener import channels
from treadle.reporting.dashboard_access import public_url
from treadle.storage.folder import home
from treadle.storage.secrets import encryption_keys

_GIB = 1024**3


async def examine(
    *, send_alert: bool, prd: Path | None = None, offline: bool = False, refresh_prices: bool = False
) -> AsyncIterator[tuple[str, Finding]]:
    """Each subject with its finding, as soon as it is known. One that fails does not hide the rest."""
    probes: dict[str, Callable[[], Awaitable[Finding]]] = {
        "git": _git,
        "bash": _bash,
        "server": _server,
        "sandbox": _sandbox,
        "agents": _agents,
        "key": partial(examine_keys, prd, offline=offline),
        "prices": partial(examine_prices, prd, refresh=refresh_prices),
        "disk": _disk,
        "alerts": partial(_alerts, send=send_alert),
    }
    for subject, probe in probes.items():
        try:
            finding = await probe()
        except TreadleError as error:
            finding = Finding.of(error)
        except OSError as error:
            remedy = "Mend that path, or set TREADLE_HOME to a folder that you can write."
            finding = Finding(level="problem", found=str(error), remedy=remedy)
        yield subject, finding


def judge_disk(free_bytes: int) -> Level:
    return "problem" if free_bytes < _GIB / 5 else "warning" if free_bytes < 2 * _GIB else "ok"


async def _git() -> Finding:
    return Finding(level="ok", found=await require_git())


async def _bash() -> Finding:
    bash = await sound_bash()
    if bash == Bash():
        return Finding(level="ok", found=f"Checks run under {shutil.which('bash')}.")
    program = Path(bash.program).readlink()
    found = f"Checks run under {program}: the first bash on PATH is missing, or older than 4.1."
    return Finding(level="ok", found=found)


async def _server() -> Finding:
    client = await connect()
    if embedded() and (damage := damage_report()):
        raise TreadleError(damage)
    kind = "The embedded server" if embedded() else "Temporal"
    found = f"{kind} answers at {client.service_client.config.target_host}, namespace {client.namespace}."
    if await is_sparing(client):
        found += " Heartbeats are sparing, as it may bill them."
    if encryption_keys():
        found += " Payloads are encrypted."
    if url := ui_url():
        found += f" UI: {url}"
    if await ensure_search_attributes(client):
        return Finding(level="ok", found=found)
    return Finding(
        level="warning",
        found=f"{found} It does not let treadle add search attributes, so the UI cannot filter runs.",
        remedy="Ask its operator for TreadleState and TreadleReason (Keyword), TreadleIteration (Int), "
        "TreadleCostUsd (Double) and TreadleLabels (KeywordList).",
    )


async def _sandbox() -> Finding:
    if warning := await sandbox_warning(Sandbox()):
        found, _, remedy = warning.partition("\n")
        # On a Mac, or by choice, there is nothing to mend.
        return Finding(level="warning" if remedy else "note", found=found, remedy=remedy or None)
    return Finding(level="ok", found=f"bubblewrap works: {await bubblewrap(Sandbox())}")


async def _agents() -> Finding:
    programs = {product.program: product.package for product in map(product_of, KINDS.values()) if product}
    present = [name for name in programs if shutil.which(name)]
    found = f"Installed:  {', '.join(['built-in', 'command', *present])}."
    if absent := [name for name in programs if name not in present]:
        packages = " ".join(programs[name] for name in absent)
        remedy = f"Only if a PRD names one: npm install --global {packages}"
        return Finding(level="note", found=f"{found} Not on PATH: {', '.join(absent)}.", remedy=remedy)
    return Finding(level="ok", found=found)


async def _disk() -> Finding:
    folder = home()
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{folder} cannot be written.")
    free = shutil.disk_usage(folder).free
    level = judge_disk(free)
    remedy = None if level == "ok" else "Type `treadle clean`, or set TREADLE_HOME to a larger disk."
    if level == "ok" and " " in str(folder):
        level = "warning"
        remedy = "A space in that path breaks make and node-gyp. Set TREADLE_HOME to a folder without one."
    return Finding(level=level, found=f"{free / _GIB:,.1f} GiB free in {folder}", remedy=remedy)


async def _alerts(*, send: bool) -> Finding:
    if not channels():
        remedy = "To hear of halts, set TREADLE_NOTIFY to Apprise URLs, such as ntfy://TOPIC."
        return Finding(level="problem" if send else "note", found="No channel is set.", remedy=remedy)
    from apprise import Apprise

    from treadle.reporting.alerts.sender import open_channels

    public_url()  # refuses an address that the links in alerts could not use
    usable, complaints = open_channels()
    if complaints:
        return Finding(level="problem", found=" ".join(complaints), remedy="Correct it, or take it out.")
    count = counted(len(usable), "channel")
    if not send:
        return Finding(level="ok", found=f"{count} set. Add --send-alert for a test alert.")
    title, body = "treadle doctor: a test alert", "Alerts about runs will arrive here."
    # A channel is named by its position and kind, since its URL holds a password.
    failed = [
        f"entry {position} ({service.service_name})"
        for position, service in enumerate(Apprise(channels()), 1)
        if not await asyncio.to_thread(Apprise(service).notify, body, title)
    ]
    if not failed:
        return Finding(level="ok", found=f"Sent a test alert through {count}.")
    remedy = "Check that channel's host and credentials in TREADLE_NOTIFY."
    return Finding(level="problem", found=f"The test alert failed for {', '.join(failed)}.", remedy=remedy)
