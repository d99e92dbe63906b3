"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def _run_ids(incomplete: str) -> list[str]:
    from treadle.storage.folder import RunFolder

    return [folder.run_id for folder in RunFolder.all() if folder.run_id.startswith(incomplete)]


def _cap(what: str) -> Any:
    return Annotated[str | None, typer.Option(metavar="N", help=what)]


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

# A flag for each field of `CapChanges`.
_CAPS = {
    "max_iterations": _cap("The cap on iterations, for the whole run."),
    "max_tokens_total": _cap("The cap on tokens, for the whole run."),
    "max_cost_usd": _cap("The cap on cost, for the whole run."),
    "max_wall_clock_hours": _cap("The cap on time, for the whole run."),
    "max_tokens_per_iteration": _cap("The limit on one iteration's tokens."),
    "max_minutes_per_iteration": _cap("The limit on one iteration's time."),
    "pool": Pool,
}


def takes_caps(command: Command) -> Command:
    """Give a command a flag for each cap, and pass their values as its keyword `caps`, a `CapChanges`.

    To give one of those flags other help, the command declares it too.
    """
    own = {name: one for name, one in inspect.signature(command).parameters.items() if name != "caps"}
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in _CAPS.items()
        if name not in own
    ]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        from treadle.protocol.cap_changes import CapChanges

        caps = CapChanges(**{name: given.get(name) for name in _CAPS})
        command(**{name: value for name, value in given.items() if name in own}, caps=caps)

    # Typer has no groups of options. It reads the signature, and would trip on the annotation of `caps`.
    with_flags.__signature__ = inspect.Signature([*own.values(), *flags])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {}
    return with_flags
