"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def _run_ids(incomplete: str) -> list[str]:
    from treadle.storage.folder import RunFolder

    return [folder.run_id for folder in RunFolder.all() if folder.run_id.startswith(incomplete)]


def _cap(what: str) -> Any:
    return typer.Option(metavar="N", help=what, show_default=False)


RunId = Annotated[str, typer.Argument(metavar="ID", help="The run.", autocompletion=_run_ids)]
OptionalRunId = Annotated[str | None, typer.Argument(metavar="ID", help="The run.", autocompletion=_run_ids)]
PrdPath = Annotated[Path, typer.Argument(metavar="PRD", help="The PRD's file.")]
Repo = Annotated[
    str | None,
    typer.Option(metavar="DIR_OR_URL", help="The repository. Default: the one around this folder."),
]
Base = Annotated[str | None, typer.Option(metavar="REF", help="The commit to start from. Default: HEAD.")]
NewId = Annotated[str | None, typer.Option("--id", metavar="ID", help="A name for the run and its branch.")]
NewLabels = Annotated[
    list[str] | None, typer.Option("--label", metavar="LABEL", help="Label the run. May be repeated.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="LABEL", help="Only runs with this label. May be repeated."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JsonEvents = Annotated[bool, typer.Option("--json", help="Print one JSON event a line.")]
Detach = Annotated[bool, typer.Option("--detach", help="Go on in the background, and print the run's id.")]

MaxIterations = Annotated[str | None, _cap("The cap on iterations, for the whole run.")]
MaxTokens = Annotated[str | None, _cap("The cap on tokens, for the whole run.")]
MaxCost = Annotated[str | None, _cap("The cap on cost, for the whole run.")]
MaxHours = Annotated[str | None, _cap("The cap on time, for the whole run.")]
MaxIterationTokens = Annotated[str | None, _cap("The limit on one iteration's tokens.")]
MaxIterationMinutes = Annotated[str | None, _cap("The limit on one iteration's time.")]
Pool = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The pool to borrow from. Default: the PRD's `budget.pool`."),
]
NoPool = Annotated[
    bool, typer.Option("--no-pool", help="Start runs with no limit on what they cost together.")
]
AllowFailing = Annotated[
    bool, typer.Option("--allow-failing", help="Tests that fail at the start need not be mended.")
]
Command = Callable[..., None]
