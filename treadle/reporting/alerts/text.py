"""What an alert says: why it was sent, what the run has cost, and whom to ask."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from treadle.protocol import events as e
from treadle.protocol.schedule import FAILURES_THAT_PAUSE, Failing, is_a_quiet_firing
from treadle.protocol.text import counted, one_line
from treadle.protocol.value import Value
from treadle.reporting.phrases import (
    Tone,
    cut_notice,
    duration,
    headline_of,
    money,
    nearly_spent,
    next_command,
    wish,
)

ALERTING = (e.LoopHalt, e.BudgetWarning, e.ApprovalRequested)
_MOST_OF_A_COMMAND = 600
_MOST_LINES = 20
_MOST_CHANGES = 3
_MENTION = re.compile(r"(?<!\w)@")


class Alert(Value):
    time: datetime
    title: str
    lines: tuple[str, ...]
    brief: tuple[str, ...] = ()
    """For a channel that would cut `lines` short, and not say so."""
    tone: Tone
    halted: bool

    def body(self, links: list[str], room: int) -> str:
        full = "\n".join([*self.lines, *links])
        return "\n".join([*self.brief, *links]) if self.brief and len(self.title + full) >= room else full


class About(Value):
    goal: str
    contact: str | None = None


def alerts_of(events: Iterable[e.Event], about: About) -> Iterator[Alert]:
    cost: float | None = 0
    for event in events:
        match event:
            case e.ModelCall():
                cost = None if cost is None or event.cost_usd is None else cost + event.cost_usd
            case e.IterCompleted():
                total = event.cumulative_cost_usd
                cost = None if total is None else max(total, cost or 0)
            case e.LoopHalt() if not is_a_quiet_firing(event):
                yield _halted(event, about)
            case e.BudgetWarning():
                yield _nearly_spent(event, about, cost if event.cost_usd is None else event.cost_usd)
            case e.ApprovalRequested():
                yield _waiting(event, about, cost)


def _halted(halt: e.LoopHalt, about: About) -> Alert:
    halt = halt.but(state="halted")
    outcome, command = headline_of(halt), next_command(halt)
    failing = ", ".join(check.name for check in halt.checks if not check.passed)
    lines = [
        f"Why: {halt.reason}. {_quiet(halt.detail)}".strip(),
        f"Cost: {money(halt.cost_usd, halt.cost_status)} for {counted(halt.iter, 'iteration')} "
        f"in {duration(halt.elapsed_s)}",
        failing and f"Failing: {_quiet(failing, 100)}",
        *_about(about),
        halt.pull_request and f"Pull request: {halt.pull_request}",
        command and f"Next: {command}",
    ]
    alert = _alert(halt, outcome.text, outcome.tone, lines)
    if not halt.test_changes:
        return alert
    whole = f"Read all of it with `treadle status {halt.loop_id}`, and approve or deny."
    reasons = [f"{_quiet(one.path, 100)}: {_quiet(one.why)}" for one in halt.test_changes[:_MOST_CHANGES]]
    shown = []
    for reason, change in zip(reasons, halt.test_changes, strict=False):
        rows = change.lines[: _MOST_LINES // len(reasons)]
        is_whole = change.whole and rows == change.lines and all(len(row) <= 160 for row in rows)
        shown += [reason, *(f"│ {_unmentioned(row[:160])}" for row in rows), *([] if is_whole else ["│ CUT"])]
    why, *rest = alert.lines
    return alert.but(lines=(why, *shown, whole, *rest), brief=(why, reasons[0], whole, *rest))


def _nearly_spent(warning: e.BudgetWarning, about: About, cost: float | None) -> Alert:
    used, limit = warning.used, warning.limit
    name = {
        "max_iterations": "iteration",
        "max_tokens_total": "token",
        "max_cost_usd": "cost",
        "max_wall_clock_hours": "time",
        "pool": "pool's",
    }[warning.cap]
    halts = "Its runs halt" if warning.pool else "It halts"
    lines = [
        f"Why: the {nearly_spent(warning)}. {halts} at the cap.",
        f"Cost: {money(cost)} so far",
        *_about(about),
    ]
    return _alert(warning, f"{used / limit if limit else 1:.0%} of the {name} budget used", "warn", lines)


def _waiting(request: e.ApprovalRequested, about: About, cost: float | None) -> Alert:
    def alert(call: e.ApprovalRequested, shown: list[str]) -> Alert:
        return _alert(
            request,
            "Needs approval",
            "warn",
            [
                f"Why: the agent asks to {wish(call)}, under the rule {_quiet(request.rule, 60)}",
                None if call.whole else cut_notice(request.loop_id),
                *(f"│ {_unmentioned(line)}" for line in shown),
                f"With no answer in {duration(request.timeout_s)}, it is denied.",
                f"Cost: {money(cost)} so far",
                *_about(about),
                f"Next: treadle approve {request.loop_id} {request.request} (or deny)",
            ],
        )

    start = request.cut_to(min(_MOST_OF_A_COMMAND, len("\n".join(request.lines[:_MOST_LINES]))))
    return alert(start, start.lines).but(brief=alert(request.but(whole=False), []).lines)


def schedule_paused(last: Failing, time: datetime) -> Alert:
    lines = (
        f"Why: {FAILURES_THAT_PAUSE} firings in a row failed.",
        f"Last run: {last.run_id}, {last.reason}. {_quiet(last.detail)}".strip(),
        *_about(About(goal=last.goal, contact=last.contact)),
        f"Next: treadle schedule unpause {last.name}",
    )
    return Alert(
        time=time, title=f"treadle schedule {last.name}: Paused", lines=lines, tone="bad", halted=True
    )


def _about(about: About) -> list[str]:
    return [f"Goal: {_quiet(about.goal, 120)}", f"Contact: {one_line(about.contact or 'none given')}"]


def _alert(event: e.Event, headline: str, tone: Tone, lines: Iterable[str | None]) -> Alert:
    return Alert(
        time=event.time,
        title=f"treadle {event.loop_id}: {headline}",
        lines=tuple(filter(None, lines)),
        tone=tone,
        halted=isinstance(event, e.LoopHalt),
    )


def _quiet(text: str, limit: int = 240) -> str:
    """One line, in which an agent's `@everyone` calls nobody. Short, or a channel may cut off the links."""
    return _unmentioned(one_line(text, limit))


def _unmentioned(text: str) -> str:
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", text)
