"""`treadle eval`: which agent, model or prompt to pay for."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o

if TYPE_CHECKING:
    from treadle.protocol.cap_changes import CapChanges


@o.takes_caps
def eval_(
    agents: Annotated[
        list[Path] | None,
        typer.Option(
            "--agent",
            metavar="FILE",
            help="An agent's keys, or a PRD's. May be repeated. Default: the repository's own agent.",
        ),
    ] = None,
    commits: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="How many of the newest commits to look at.")
    ] = 50,
    tasks: Annotated[
        int | None, typer.Option(min=1, metavar="M", help="Stop looking at so many tasks.")
    ] = None,
    trials: Annotated[
        int, typer.Option(min=1, max=20, metavar="K", help="How often each agent tries each task.")
    ] = 1,
    jobs: Annotated[int, typer.Option(min=1, max=50, metavar="N", help="How many runs go at once.")] = 1,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget earlier tasks, results and spend.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the result, for --against.")] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Exit with 11 on a regression from this saved result.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON a run, then the result.")
    ] = False,
    max_cost_usd: Annotated[
        str | None, typer.Option(metavar="N", help="The cap on cost, for all runs together. Default: $10.")
    ] = None,
    max_tokens_total: Annotated[
        str | None, typer.Option(metavar="N", help="A cap on tokens, for all runs together.")
    ] = None,
    max_wall_clock_hours: Annotated[
        str | None, typer.Option(metavar="N", help="A cap on time, for the whole evaluation.")
    ] = None,
    max_iterations: Annotated[
        str | None, typer.Option(metavar="N", help="The limit on each run's iterations.")
    ] = None,
    *,
    caps: "CapChanges",
) -> None:
    """Measure agents on tasks from this repository's history.

    A commit whose tests go from failing to passing is a task. Each agent gets a run from its parent, which
    the commit's tests then score. It writes nothing here. If it is interrupted, type the same command again.

    Example: treadle eval --agent sonnet.yaml --agent opus.yaml --tasks 20 --max-cost-usd 50
    """
    from treadle.cli.evaluating import evaluate
    from treadle.evaluation.evaluation import Asked

    asked = Asked(agents or [], commits, tasks, trials, jobs, caps, against, fresh)
    raise typer.Exit(evaluate(asked, output=output, save_to=save, as_json=as_json))
