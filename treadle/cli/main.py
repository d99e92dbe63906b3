"""The `treadle` command."""

import errno
import gc
import io
import os
import sys
from typing import Annotated

import typer

from treadle.cli import (
    check,
    clean,
    dashboard,
    do,
    doctor,
    eval,
    init,
    inspecting,
    mcp,
    pool,
    run,
    schedule,
    server,
    steering,
    watch,
    worker,
)
from treadle.cli.options import Command
from treadle.errors import TreadleError

app = typer.Typer(
    name="treadle",
    help="Run an agent until the checks pass, under a hard budget, through any crash.\n\n"
    'Try `treadle demo`. Then, in your repository: `treadle do "…"`, or `treadle init` for a PRD.',
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: list[Command] = [
    *(do.command(waits=False), do.command(waits=True)),
    *(run.demo, init.init, check.check, run.run, run.resume, run.ready, run.submit, worker.worker),
    *(watch.watch, eval.eval_),
    *(inspecting.list_, inspecting.status, inspecting.logs, inspecting.report, dashboard.dashboard),
    *(steering.kill, steering.pause, steering.steer, steering.approve, steering.deny),
    *(mcp.mcp, clean.clean, doctor.doctor),
]
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_"))(command)
app.command(hidden=True)(worker.host)
app.add_typer(pool.app, name="pool")
app.add_typer(schedule.app, name="schedule")
app.add_typer(server.app, name="server")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"treadle {version('treadle')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    # Imports make a million objects that all live on. Looking for garbage among them so often is wasted.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(arguments, prog_name="treadle")
    except TreadleError as error:
        _fail(str(error), 2)
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if error.filename else ""
        remedy = ". `treadle clean` frees what runs no longer need." if error.errno == errno.ENOSPC else ""
        _fail(f"{error.strerror or error}{where}{remedy}", 1)
    finally:
        gc.freeze()


def _fail(message: str, code: int) -> None:
    from treadle.protocol.text import plain

    print(f"error: {plain(message)}", file=sys.stderr)
    sys.exit(code)
