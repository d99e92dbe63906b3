"""The table that `treadle list` prints."""

from rich.text import Text

from treadle.cli.lines import TONES
from treadle.cli.view import console
from treadle.core.phrases import money, verdict
from treadle.core.status import Status
from treadle.core.text import one_line

_HEADINGS = ("ID", "STATE", "ITER", "CHECKS", "COST", "STARTED")


def print_runs(runs: list[Status]) -> None:
    out = console()
    if not runs:
        out.print("No runs yet. Try `treadle demo`, or `treadle init` in a repository.")
        return
    rows = [_cells(run) for run in runs]
    widths = [max(map(len, column)) + 2 for column in zip(_HEADINGS, *rows, strict=True)]
    room = max(out.width - sum(widths), 12) if out.is_terminal else 80
    out.print(Text("".join(map(str.ljust, _HEADINGS, widths)) + "GOAL", "dim"))
    for run, row in zip(runs, rows, strict=True):
        name, state, *rest = map(str.ljust, row, widths)
        out.print(Text.assemble(name, (state, TONES[verdict(run).tone]), *rest, one_line(run.goal, room)))
    for run in runs:
        if run.state == "orphaned":
            out.print(f"\n{run.loop_id} has lost its worker. Go on with: treadle resume {run.loop_id}")


def _cells(run: Status) -> tuple[str, ...]:
    return (
        one_line(run.loop_id),
        run.reason or run.state,
        str(run.iter),
        f"{sum(check.passed for check in run.checks)}/{len(run.checks)}" if run.checks else "-",
        money(run.cost_usd),
        f"{run.started_at.astimezone():%b %d %H:%M}" if run.started_at else "-",
    )
