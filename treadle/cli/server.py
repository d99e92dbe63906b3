"""`treadle server`: the embedded Temporal server."""

import asyncio
import json
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from treadle.host.server import ServerInfo

app = typer.Typer(
    help="Start, stop, find or reset the embedded Temporal server. Other commands start it as needed.",
    no_args_is_help=True,
)
_AsJson = Annotated[bool, typer.Option("--json", help="Print running, address, ui_url and pid as JSON.")]


@app.command()
def start(as_json: _AsJson = False) -> None:
    """Start the server, unless it is up already.

    Example: treadle server start
    """
    from treadle.host import server

    _show(asyncio.run(server.ensure_running()), as_json)


@app.command()
def stop(as_json: _AsJson = False) -> None:
    """Stop the server. Its runs and its address are kept; a command still running starts it again.

    Example: treadle server stop
    """
    from treadle.host import server

    if asyncio.run(server.stop()) and not as_json:
        typer.echo("Stopped the embedded server.")
    else:
        _show(None, as_json)


@app.command()
def reset() -> None:
    """Set a damaged database aside, and start the server on a new one.

    Runs are kept in their own folders, and can be read and resumed. What is lost is their history in
    Temporal's UI, and any submitted run that no worker of this machine had taken.

    Example: treadle server reset
    """
    from treadle.host import server

    if old := asyncio.run(server.reset()):
        typer.echo(f"The old database is now {old}.")
    _show(asyncio.run(server.ensure_running()), as_json=False)
    typer.echo("`treadle list` shows the runs. Go on with one that was open by `treadle resume ID`.")
    typer.echo("Submit again any run that was still waiting for a worker.")


@app.command()
def status(as_json: _AsJson = False) -> None:
    """Say whether the server is up, and where.

    Example: treadle server status --json
    """
    from treadle.host import server

    _show(server.running(), as_json)


def _show(info: "ServerInfo | None", as_json: bool) -> None:
    if as_json:
        fields = info.model_dump() if info else dict.fromkeys(("address", "ui_url", "pid"))
        typer.echo(json.dumps({"running": info is not None, **fields}))
    elif info:
        typer.echo(f"The embedded server is running (pid {info.pid}).")
        typer.echo(f"  address  {info.address}\n  UI       {info.ui_url}")
    else:
        typer.echo("The embedded server is not running. To start it: treadle server start")
