"""`treadle demo`: a whole run on a sample repository."""

from typing import Annotated

import typer


def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Let Claude do the work, for at most $1. Needs ANTHROPIC_API_KEY.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON event a line.")] = False,
) -> None:
    """Watch a whole run on a sample repository. It needs no key and costs nothing.

    Example: treadle demo
    """
    import asyncio
    import shlex

    from treadle.cli.run import run
    from treadle.demo.repository import make_sample

    prd = asyncio.run(make_sample(live=live))
    agent = "Claude, under a $1 cap" if live else "a search for one-token fixes: no model, no key, no cost"
    typer.echo(f"The sample repository is {prd.parent}\nThe agent is {agent}.\n", err=as_json)
    try:
        run(prd=prd, repo=str(prd.parent), as_json=as_json)
    except typer.Exit:
        show = f"git -C {shlex.quote(str(prd.parent))} log --patch --branches --not main"
        typer.echo(f"\nThe branch is in the sample repository. To read it:\n  {show}", err=as_json)
        raise
