"""`treadle list`, `status`, `logs` and `report`. None of them needs a live worker."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o
from treadle.cli.session import with_control
from treadle.errors import TreadleError

if TYPE_CHECKING:
    from treadle.client.control import Control


def list_(
    labels: o.Labels = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many halted runs to go back.")] = 200,
    as_json: o.Json = False,
) -> None:
    """List the runs, newest first.

    Example: treadle list --label team=billing
    """
    from treadle.cli.view import print_runs

    runs = with_control(lambda control: control.runs(labels or (), limit))
    if as_json:
        print(json.dumps([run.model_dump(mode="json") for run in runs]))
    else:
        print_runs(runs)


def status(run_id: o.RunId, as_json: o.Json = False) -> None:
    """Show what a run is doing, or why it halted. Also what to review, and whether its branch still merges.

    Example: treadle status fix-importer --json
    """
    from treadle.cli.summary import summary
    from treadle.cli.view import console
    from treadle.host.connect import ui_url
    from treadle.protocol.text import one_line
    from treadle.reporting.attention import attention_of
    from treadle.reporting.story import tell

    found, events, tasks = with_control(lambda control: control.account(run_id))
    attention = attention_of(tell(found, events, tasks))
    if as_json:
        concerns = [concern.model_dump(mode="json") for concern in attention.concerns]
        print(json.dumps(found.model_dump(mode="json") | {"to_review": concerns}))
    else:
        console().print(f"{found.loop_id}  {one_line(found.goal, 100)}")
        console().print(summary(found, ui_url(run_id), attention))


def logs(
    run_id: o.RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run halts.")] = False,
    iteration: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show this iteration's whole transcript instead.")
    ] = None,
    as_json: o.JsonEvents = False,
) -> None:
    """Show a run's events: its steps, checks, approvals and halts.

    Example: treadle logs fix-importer --iteration 3
    """
    from treadle.cli.view import View
    from treadle.client import follow as following

    async def show(control: "Control") -> None:
        if iteration is not None:
            await _show_transcript(control, run_id, iteration, as_json=as_json)
            return
        with View(as_json=as_json, steps=True) as view:
            if follow:
                async for event in following.follow(control, run_id):
                    view.show(event)
            else:
                for event in await control.events(run_id):
                    view.show(event)
            await view.sum_up(control)

    with_control(show)


async def _show_transcript(control: "Control", run_id: str, iteration: int, *, as_json: bool) -> None:
    from treadle.agents.transcripts import transcript_of

    passages = list(transcript_of(await control.require_folder(run_id), iteration))
    if not passages:
        raise TreadleError(
            f"There is no transcript of iteration {iteration} here. See `treadle logs {run_id}`."
        )
    for passage in passages:
        heading = f"--- {passage.speaker.replace('_', ' ')}"
        print(passage.model_dump_json() if as_json else f"{heading}\n{passage.text}\n")


def report(
    run_id: o.RunId,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write it; - is standard output."),
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Markdown, fit for a pull request. A .md name implies it.")
    ] = False,
    transcripts: Annotated[
        bool, typer.Option("--transcripts", help="Add all that the agents were told and did to the HTML.")
    ] = False,
) -> None:
    """Write what happened in a run as one file. The default is treadle-ID.html.

    Example: treadle report fix-importer -o morning.html
    """
    from treadle.reporting.markdown import render_markdown
    from treadle.web.evidence import Evidence

    markdown = markdown or (output is not None and output.suffix.lower() in (".md", ".markdown"))
    if markdown and transcripts:
        raise TreadleError("Markdown has no room for transcripts. Leave out --transcripts, or write HTML.")

    async def written(control: "Control") -> str:
        if markdown:
            return render_markdown(*await control.account(run_id))
        return await Evidence(control).report(run_id, transcripts=transcripts)

    content = with_control(written).encode()
    if output == Path("-"):
        sys.stdout.buffer.write(content)
        return
    name = f"treadle-{run_id}.{'md' if markdown else 'html'}"
    path = Path(name) if output is None else output / name if output.is_dir() else output
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise TreadleError(f"Cannot write {path}: {error.strerror}. Name another file with -o.") from error
    typer.echo(path.absolute())
