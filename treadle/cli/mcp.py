"""`treadle mcp`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o

if TYPE_CHECKING:
    from treadle.protocol.cap_changes import CapChanges


@o.takes_caps
def mcp(
    repo: Annotated[
        Path, typer.Option(metavar="DIR", help="The repository. Default: the one around this folder.")
    ] = Path(),
    pool: Annotated[
        str | None, typer.Option(metavar="NAME", help="The pool that all its runs borrow from.")
    ] = None,
    no_pool: o.NoPool = False,
    trusted: Annotated[
        list[Path] | None,
        typer.Option(
            "--trust", metavar="PRD", help="Allow this PRD's prices, accounts and sandbox. May be repeated."
        ),
    ] = None,
    *,
    caps: "CapChanges",
) -> None:
    """Let a chat agent start and follow runs. This is an MCP server on standard input and output.

    The caps are a ceiling for each run, $10 by default, and the pool for all of them together.
    No tool approves anything or raises a cap.

    Example: claude mcp add treadle -- treadle mcp --pool chat
    """
    from treadle.client.delegation import Terms

    terms = Terms.of(repo.expanduser().resolve(), caps, no_pool=no_pool, trusted=trusted or ())
    from treadle.triggers.chat import server_for

    server_for(terms).run()
