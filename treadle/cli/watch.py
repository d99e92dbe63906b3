"""`treadle watch`: labelled issues become pull requests."""

from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o
from treadle.cli.session import with_control

if TYPE_CHECKING:
    from treadle.client.control import Control


def watch(
    label: Annotated[
        str, typer.Option("--label", metavar="LABEL", help="The label on GitHub that asks for a run.")
    ] = "treadle",
    pool: o.Pool = None,
    no_pool: o.NoPool = False,
    base: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="The branch to build on. Default: GitHub's default.")
    ] = None,
    max_rounds: Annotated[
        int, typer.Option(min=0, metavar="N", help="How often a pull request is followed up.")
    ] = 5,
    max_runs: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many issues are worked at once.")
    ] = 8,
    interval: Annotated[
        float, typer.Option(min=0.1, max=3600, metavar="SECONDS", help="The time between looks at GitHub.")
    ] = 15,
    once: Annotated[
        bool, typer.Option("--once", help="Look once, and exit: with 1 if something failed.")
    ] = False,
) -> None:
    """Turn labelled GitHub issues into pull requests. Follow those up.

    Start it in a clone of the repository, with gh signed in. It heeds only people with write access, and
    never merges or approves. Its runs go on when it is stopped, and it takes them up again when it starts.

    Example: treadle watch --pool issues
    """
    from treadle.cli.hang_up import outlive_the_terminal
    from treadle.host.ownership import worker_log
    from treadle.triggers.github.watcher import Options, watching

    outlive_the_terminal(worker_log(None).with_suffix(".watch.log"))
    options = Options(
        label=label.strip(), pool=pool, no_pool=no_pool, base=base, max_rounds=max_rounds, max_runs=max_runs
    )

    async def go(control: "Control") -> bool:
        async with watching(control, options, typer.echo) as watcher:
            return await (watcher.look() if once else watcher.keep_looking(interval))

    try:
        raise typer.Exit(0 if with_control(go) else 1)
    except KeyboardInterrupt:
        typer.echo("\nStopped watching. Open runs go on: `treadle kill --all --label watch` ends them.")
