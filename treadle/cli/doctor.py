"""`treadle doctor`: is this machine ready for runs?"""

import asyncio
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.protocol.text import plain

if TYPE_CHECKING:
    from treadle.client.finding import Finding


def doctor(
    prd: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PRD]", help="Whose keys and prices to check. By default treadle.yaml and prd.md."
        ),
    ] = None,
    refresh_prices: Annotated[
        bool, typer.Option("--refresh-prices", help="Download the newest table of models' prices.")
    ] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Do not try keys against their providers.")
    ] = False,
    send_alert: Annotated[
        bool, typer.Option("--send-alert", help="Send a test alert through each channel of TREADLE_NOTIFY.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check this machine, and say how to mend it. It looks at git, bash, the server, the sandbox, agents,
    keys, prices, the disk and alerts.

    It starts the embedded server if that is down, tries each key with a call that is free, and exits with 1
    if it finds a problem.

    Example: treadle doctor --send-alert
    """
    from treadle.client.doctor import examine

    coming = examine(send_alert=send_alert, prd=prd, offline=offline, refresh_prices=refresh_prices)
    findings = asyncio.run(_collect(coming, show=not as_json))
    healthy = all(finding.level != "problem" for finding in findings.values())
    if as_json:
        listed = [{"subject": subject, **finding.model_dump()} for subject, finding in findings.items()]
        typer.echo(json.dumps({"ok": healthy, "findings": listed}))
    if not healthy:
        raise typer.Exit(1)


async def _collect(coming: AsyncIterator[tuple[str, "Finding"]], *, show: bool) -> dict[str, "Finding"]:
    findings = {}
    async for subject, finding in coming:
        findings[subject] = finding
        if show:
            lines = plain(f"{finding.found}\n{finding.remedy or ''}").splitlines()
            typer.echo(f"{finding.level:<9}{subject:<9}" + f"\n{'':<18}".join(lines))
    return findings
