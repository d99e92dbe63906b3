"""`treadle do` and `plan`: a run from one sentence."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o

if TYPE_CHECKING:
    from treadle.protocol.cap_changes import CapChanges

_DO = """Turn one sentence into a plan, tests and code that passes them.

It needs no file and writes none. Settings come from treadle.yaml, or else from what `init` would find.
The cost cap is $10. It delivers the branch treadle/ID, and exits like `treadle run`.

Example: treadle do "Add a --quiet flag that prints only errors"
"""
_PLAN = """Like `do`, but show the plan and wait. Edit it if you like; `treadle resume ID` carries it out.

Example: treadle plan "Move the importers to the new client"
"""


def command(*, waits: bool) -> o.Command:
    @o.takes_caps
    def from_a_sentence(
        text: Annotated[str, typer.Argument(metavar="TEXT", help="What you want.", show_default=False)] = "",
        issue: Annotated[
            int | None, typer.Option(metavar="N", min=1, help="A GitHub issue that says it, read through gh.")
        ] = None,
        task_file: Annotated[
            Path | None, typer.Option("--from", metavar="FILE", help="A task file, in place of the planner.")
        ] = None,
        run_id: o.NewId = None,
        labels: o.NewLabels = None,
        as_json: o.JsonEvents = False,
        detach: o.Detach = False,
        yes: Annotated[bool, typer.Option("--yes", "-y", help="Start without asking.")] = False,
        allow_failing: o.AllowFailing = False,
        *,
        caps: "CapChanges",
    ) -> None:
        from treadle.cli import doing
        from treadle.client.intake import Intake

        asked = doing.prd_asked_for(text, issue, task_file, review_plan=waits, allow_failing=allow_failing)
        intake = asyncio.run(Intake.of(asyncio.run(asked), caps, run_id=run_id, labels=labels or ()))
        raise typer.Exit(doing.start(intake, yes=yes, as_json=as_json, detach=detach))

    from_a_sentence.__name__, from_a_sentence.__doc__ = ("plan", _PLAN) if waits else ("do", _DO)
    return from_a_sentence
