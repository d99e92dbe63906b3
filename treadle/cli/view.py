"""Showing runs: one as it goes, a line an iteration or one JSON event a line, or all as a table."""

import asyncio
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from treadle.cli import lines
from treadle.cli.folding import terminal_width
from treadle.cli.summary import summary
from treadle.errors import TreadleError
from treadle.protocol import events as e
from treadle.protocol.status import Status
from treadle.protocol.text import one_line
from treadle.reporting.attention import Attention, attention_of
from treadle.reporting.phrases import headline_of, money
from treadle.reporting.story import tell
from treadle.reporting.tries import of_try

if TYPE_CHECKING:
    from treadle.client.control import Control

HaltFilter = Callable[[e.LoopHalt], bool]
"""Says of a halt whether its caller will deal with it, so that it gets no summary."""

_HEADINGS = ("ID", "STATE", "ITER", "CHECKS", "COST", "STARTED")
_LEAST_GOAL = 12
_SECONDS_TO_SUM_UP = 20


def console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


class View:
    def __init__(
        self,
        *,
        as_json: bool,
        steps: bool = False,
        so_far: Status | None = None,
        hides: HaltFilter | None = None,
    ) -> None:
        """With `steps`, every event gets a line, with its time, and there is no live line."""
        self._as_json, self._steps, self._hides = as_json, steps, hides
        self._console = console()
        self._status = so_far or Status(loop_id="")
        self._step = "Starting"
        self._last_line = ""
        self._halt: e.LoopHalt | None = None
        """Its summary waits for `sum_up`, the next event or the end."""
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(
            console=self._console, transient=True, refresh_per_second=8, get_renderable=self._now
        )

    def __enter__(self) -> Self:
        if self._console.is_terminal and not (self._as_json or self._steps):
            self._live.start()
            # Ctrl-Z would leave the shell with no cursor.
            self._console.show_cursor()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._summarise()

    def close(self) -> None:
        self._live.stop()

    def show(self, event: e.Event) -> None:
        self._summarise()
        with _despite_a_closed_pipe():
            self._show(event)

    async def sum_up(self, control: "Control") -> None:
        """If the last event was a halt, print its summary with all that the run's account adds."""
        from treadle.client.control import explaining_outages

        if halt := self._halt:
            with suppress(TreadleError, OSError), explaining_outages():
                async with asyncio.timeout(_SECONDS_TO_SUM_UP):
                    status, events, tasks = await control.account(halt.loop_id)
                self._summarise(attention_of(tell(halt.but(merge=status.merge), events, tasks)))

    def _summarise(self, attention: Attention | None = None) -> None:
        halt, self._halt = self._halt, None
        if halt:
            from treadle.host.connect import ui_url

            with _despite_a_closed_pipe():
                self._print(Text.assemble("\n", summary(halt, ui_url(halt.loop_id), attention)))

    def _show(self, event: e.Event) -> None:
        if isinstance(event, e.LoopHalt) and self._hides and self._hides(event):
            return
        if self._as_json:
            print(json.dumps(event.model_dump(mode="json")), flush=True)
        elif isinstance(event, e.LoopHalt):
            self.close()
            self._halt = event
        else:
            self._track(event)
            time = f"{event.time.astimezone():%H:%M:%S} " if self._steps else ""
            width = (columns := terminal_width()) and columns - len(time)
            if line := lines.headline(event, width) or (lines.step_line(event) if self._steps else None):
                # A call is logged as it starts and as it ends. Its end is worth a line only if it says more.
                previous, self._last_line = (
                    self._last_line,
                    "" if isinstance(event, e.ToolCall) else line.plain,
                )
                if isinstance(event, e.ToolCall) and line.plain == previous:
                    return
                first, *rest = lines.folded(line, width, lines.INDENT).split(allow_blank=True)
                below = [Text(" " * len(time)) + piece if piece else piece for piece in rest]
                self._print(Text("\n").join([Text.assemble((time, "dim"), first), *below]))

    def _print(self, text: Text) -> None:
        if self._console.is_terminal:
            self._console.print(text)
        else:
            print(text.plain, flush=True)

    def _track(self, event: e.Event) -> None:
        status = self._status
        match event:
            case e.LoopStarted():
                status = status.but(max_iterations=event.max_iterations, max_cost_usd=event.max_cost_usd)
            case e.Baseline():
                status = status.but(checks=event.checks)
            case e.IterStarted():
                status = status.but(iter=max(status.iter, event.iter))
                self._step = event.task_title or f"Running {event.agent}"
            case e.ModelCall():
                cost = (
                    None
                    if None in (status.cost_usd, event.cost_usd)
                    else (status.cost_usd or 0) + (event.cost_usd or 0)
                )
                status = status.but(tokens_used=status.tokens_used + event.usage.tokens, cost_usd=cost)
            case e.IterCompleted():
                spent = {"tokens_used": event.cumulative_tokens, "cost_usd": event.cumulative_cost_usd}
                status = status.but(checks=event.checks, **spent)
                self._step = "Waiting"
            case e.Step():
                self._step = of_try(event.try_number, event.text)
            case e.ApprovalRequested():
                self._step = "Waiting for approval"
            case e.Intervention(action="pause"):
                self._step = "Pausing"
        self._status = status

    def _now(self) -> Group:
        status = self._status
        passing = sum(check.passed for check in status.checks)
        facts = [
            f"iteration {status.iter} of {status.max_iterations}" if status.iter else "",
            f"checks {passing}/{len(status.checks)}" if status.checks else "",
            lines.spend(status) if status.max_iterations else "",
        ]
        width = max(self._console.width - 3, 10)
        self._spinner.update(text=Text(one_line(self._step, width)))
        return Group(self._spinner, Text("  " + one_line(" · ".join(filter(None, facts)), width), "dim"))


@contextmanager
def _despite_a_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        # Whoever was reading has left, as `head` does. That is no reason to end the run.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_runs(runs: list[Status]) -> None:
    out = console()
    if not runs:
        out.print('No runs yet. Try `treadle demo`, or `treadle do "…"` in a repository.')
        return
    rows = [_cells(run) for run in runs]
    widths = [max(map(len, column)) + 2 for column in zip(_HEADINGS, *rows, strict=True)]
    width = terminal_width() or sum(widths) + 80
    # A narrow terminal loses columns from the right, but never the id or the state.
    while len(widths) > 2 and sum(widths) - 2 > width:
        widths.pop()
    room = width - sum(widths)
    with_goal = len(widths) == len(_HEADINGS) and room >= _LEAST_GOAL
    out.print(Text(("".join(map(str.ljust, _HEADINGS, widths)) + "GOAL" * with_goal).rstrip(), "dim"))
    for run, row in zip(runs, rows, strict=True):
        name, state, *rest = map(str.ljust, row, widths)
        goal = one_line(run.goal, room) if with_goal else ""
        line = Text.assemble(name, (state, lines.TONES[headline_of(run).tone]), *rest, goal)
        line.rstrip()
        out.print(line)
    for run in runs:
        if run.state == "orphaned":
            out.print(f"\n{run.loop_id} has lost its worker. Go on with:\n  treadle resume {run.loop_id}")


def _cells(run: Status) -> tuple[str, ...]:
    return (
        one_line(run.loop_id),
        run.reason or run.state,
        str(run.iter),
        f"{sum(check.passed for check in run.checks)}/{len(run.checks)}" if run.checks else "-",
        money(run.cost_usd),
        f"{run.started_at.astimezone():%b %d %H:%M}" if run.started_at else "-",
    )
