"""`treadle doctor`: is this machine ready for runs?"""

import asyncio
import json
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.protocol.text import plain

if TYPE_CHECKING:
    from treadle.client.doctor import Finding


def doctor(
    send_alert: Annotated[
        bool, typer.Option("--send-alert", help="Send a test alert through each channel of TREADLE_NOTIFY.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check this machine, and say how to mend it. It looks at git, bash, the server, the sandbox, agents,
    the key, the disk and alerts.

    It starts the embedded server if that is down, calls no model, and exits with 1 if it finds a problem.

    Example: treadle doctor --send-alert
    """
    findings = asyncio.run(_examine(send_alert, show=not as_json))
    healthy = all(finding.level != "problem" for finding in findings.values())
    if as_json:
        listed = [{"subject": subject, **finding.model_dump()} for subject, finding in findings.items()]
        typer.echo(json.dumps({"ok": healthy, "findings": listed}))
    if not healthy:
        raise typer.Exit(1)


async def _examine(send_alert: bool, *, show: bool) -> dict[str, "Finding"]:
    from treadle.client.doctor import examine

    findings = {}
    async for subject, finding in examine(send_alert=send_alert):
        findings[subject] = finding
        if show:
            lines = plain(f"{finding.found}\n{finding.remedy or ''}").splitlines()
            typer.echo(f"{finding.level:<9}{subject:<9}" + f"\n{'':<18}".join(lines))
    return findings
