"""`treadle pool`: standing budgets."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o
from treadle.cli.session import with_control

if TYPE_CHECKING:
    from treadle.reporting.pools import PoolLine

app = typer.Typer(help="Budgets that many runs share, over any 24 hours.", no_args_is_help=True)


@app.command("set")
def set_(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What `budget.pool` and --pool call it.")],
    per_day: Annotated[
        str, typer.Option(metavar="USD", help="The most that its runs spend in any 24 hours.")
    ],
) -> None:
    """Make a pool, or change its limit. What was spent stays spent, and 0 stops all spending.

    Example: treadle pool set nightly --per-day 20
    """
    from treadle.client.pools import read_pool, set_pool

    wanted = read_pool(name, per_day)
    _print([with_control(lambda control: set_pool(control, wanted))])


@app.command("list")
def list_(as_json: o.Json = False) -> None:
    """Show what each pool has spent in the last 24 hours, has lent to calls under way, and has left.

    Example: treadle pool list
    """
    from treadle.client.pools import pool_lines

    pools = with_control(lambda control: pool_lines(control.client))
    if as_json:
        print(json.dumps([pool.model_dump(mode="json") for pool in pools]))
    elif pools:
        _print(pools)
    else:
        print("No pools yet. Make one with `treadle pool set NAME --per-day USD`.")


def _print(pools: list["PoolLine"]) -> None:
    from treadle.cli.folding import fold, terminal_width
    from treadle.protocol.text import one_line
    from treadle.reporting.phrases import money

    names = max(len("POOL"), *(len(pool.name) for pool in pools))

    def row(name: str, *cells: str) -> None:
        print(f"{name:<{names}}", *(f"{cell:>10}" for cell in cells))

    row("POOL", "PER DAY", "SPENT", "LENT", "LEFT")
    for pool in pools:
        row(pool.name, *map(money, (pool.per_day_usd, pool.spent_usd, pool.lent_usd, pool.room_usd)))
        for note in pool.notes:
            print(*fold(f"  {one_line(note, 600)}", terminal_width(), 2), sep="\n")
