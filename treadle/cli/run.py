"""`treadle run`, `submit`, `resume` and `ready`, and `demo`, which is a run on a sample repository."""

import asyncio
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o

if TYPE_CHECKING:
    from treadle.protocol.cap_changes import CapChanges


@o.takes_caps
def run(
    prd: o.PrdPath = Path("prd.md"),
    repo: o.Repo = None,
    base: o.Base = None,
    run_id: o.NewId = None,
    labels: o.NewLabels = None,
    as_json: o.JsonEvents = False,
    detach: o.Detach = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Set up, check the baseline and show the first prompt, at no cost."),
    ] = False,
    allow_failing: o.AllowFailing = False,
    *,
    caps: "CapChanges",
) -> None:
    """Work on a PRD until its checks pass.

    The work is delivered as the branch treadle/ID. The exit code says why the run halted;
    only an accepted run gives 0. Ctrl-C kills the run, and Ctrl-Z suspends it.
    If the terminal closes, the run goes on in the background.

    Example: treadle run prd.md --max-cost-usd 20
    """
    from treadle.cli import attending
    from treadle.client.intake import Intake

    intake = asyncio.run(Intake.of(prd, caps, repo=repo, base=base, run_id=run_id, labels=labels or ()))
    if allow_failing:
        intake = replace(intake, loaded=intake.loaded.but(prd=intake.loaded.prd.but(allow_failing=True)))
    if dry_run:
        raise typer.Exit(attending.dry_run(intake, as_json=as_json))
    raise typer.Exit(attending.run(intake, as_json=as_json, detach=detach, packed=allow_failing))


def submit(
    prd: o.PrdPath = Path("prd.md"),
    repo: o.Repo = None,
    base: o.Base = None,
    run_id: o.NewId = None,
    labels: o.NewLabels = None,
    as_json: o.Json = False,
) -> None:
    """Hand a run to the standing workers, and print its id.

    Example: treadle submit prd.md --repo git@example.com:team/app.git
    """
    from treadle.cli import attending
    from treadle.client.intake import Intake
    from treadle.protocol.cap_changes import CapChanges

    intake = Intake.of(prd, CapChanges(), repo=repo, base=base, run_id=run_id, labels=labels or ())
    attending.submit(asyncio.run(intake), as_json=as_json)


@o.takes_caps
def resume(
    run_id: o.RunId,
    as_json: o.JsonEvents = False,
    detach: o.Detach = False,
    prd: Annotated[Path | None, typer.Option(metavar="FILE", help="Go on under this PRD instead.")] = None,
    tasks: Annotated[
        list[str] | None, typer.Option("--task", metavar="TEXT", help="Add a task. May be repeated.")
    ] = None,
    notes: Annotated[
        list[str] | None,
        typer.Option("--note", metavar="TEXT", help="Give an instruction, or answer the agent's questions."),
    ] = None,
    allow_failing: o.AllowFailing = False,
    *,
    caps: "CapChanges",
) -> None:
    """Go on after a crash, a pause or a halt, or ask for more. What was spent stays spent.

    It follows the run and exits like `treadle run`.

    Example: treadle resume fix-importer --max-cost-usd 50
    """
    from treadle.cli import attending

    raise typer.Exit(
        attending.resume(
            run_id,
            prd,
            caps,
            tasks=tasks or (),
            notes=notes or (),
            allow_failing=allow_failing,
            as_json=as_json,
            detach=detach,
        )
    )


def ready(
    run_id: o.RunId,
    onto: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The branch to build on. Default: the one the run began on."),
    ] = None,
    squash: Annotated[bool, typer.Option("--squash", help="One commit in all, not one a task.")] = False,
    pull_request: Annotated[
        bool, typer.Option("--pull-request", help="Also push the branch and open a pull request, with gh.")
    ] = False,
    as_json: o.JsonEvents = False,
) -> None:
    """Turn an accepted run into a branch to merge, treadle/ID-ready.

    It has one commit a task, under your name, on the newest head of the base branch, and is checked there.
    Conflicts go to the agent, under the run's budget. It exits like `treadle run`.

    Example: treadle ready fix-importer --squash
    """
    from treadle.cli import attending
    from treadle.protocol.ready import ReadyRequest

    asked = ReadyRequest(onto=onto, squash=squash, pull_request=pull_request)
    raise typer.Exit(attending.ready(run_id, asked, as_json=as_json))


def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Let Claude do the work, for at most $1. Needs ANTHROPIC_API_KEY.")
    ] = False,
    as_json: o.JsonEvents = False,
) -> None:
    """Watch a whole run on a sample repository. It needs no key and costs nothing.

    Example: treadle demo
    """
    from treadle.demo.repository import make_sample

    prd = asyncio.run(make_sample(live=live))
    agent = "Claude, under a $1 cap" if live else "a search for one-token fixes: no model, no key, no cost"
    typer.echo(f"The sample repository is {prd.parent}\nThe agent is {agent}.\n", err=as_json)
    try:
        run(prd=prd, repo=str(prd.parent), as_json=as_json)
    except typer.Exit:
        show = f"git -C {shlex.quote(str(prd.parent))} log --patch --branches --not main"
        typer.echo("\nTo see the run in a browser:\n  treadle dashboard", err=as_json)
        typer.echo(f"The branch is in the sample repository. To read it:\n  {show}", err=as_json)
        raise
