"""An iteration's tries, in the words that the terminal and both reports compare them in."""

from typing import NamedTuple

from treadle.protocol.events import IterCompleted, Try
from treadle.protocol.text import one_line
from treadle.reporting.phrases import money, number

HEADINGS = ("Try", "Agent", "Checks", "Measure", "Diff", "Cost", "Outcome")
WITHOUT_HOLDOUTS = "Tries are ranked without the holdouts, so these figures leave them out."


class TryRow(NamedTuple):
    number: str
    agent: str
    checks: str
    measure: str
    diff: str
    cost: str
    outcome: str


def of_try(try_number: int | None, text: str) -> str:
    return f"Try {try_number}: {text}" if try_number else text


def row_of(done: IterCompleted, one: Try) -> TryRow:
    return TryRow(
        number=str(one.number),
        agent=one.agent,
        checks=f"{one.checks - one.checks_failing}/{one.checks}" if one.checks else "-",
        measure="-" if one.measure is None else number(one.measure),
        diff=f"+{one.diff.insertions:,} -{one.diff.deletions:,}" if one.diff.files else "none",
        cost=money(one.cost_usd),
        outcome=_outcome(done, one),
    )


def _outcome(done: IterCompleted, one: Try) -> str:
    if done.result == "unchecked":
        return "unchecked, and got furthest" if one.won and one.ref else "unchecked"
    trouble = f". {one_line(one.detail, 160)}" if one.detail else ""
    return ("won" if one.won else f"lost: {one.why_lost}") + trouble
