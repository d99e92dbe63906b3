"""A run's events, folded into what each iteration did and what its checks found."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from treadle.core.results import MOST_FAILURES
from treadle.prompts.roles import ROLES
from treadle.protocol import events as ev
from treadle.protocol.drops import Drop
from treadle.reporting.tries import of_try

_ENDINGS = {
    "limit": "It reached the limit of one iteration.",
    "allowance": "It used up its allowance.",
    "errored": "The agent failed.",
    "provider_failed": "The provider kept failing.",
    "provider_refused": "The provider refused.",
    "usage_limit": "The agent's plan is used up for now.",
    "stopped": "The run halted in the middle of it.",
}


@dataclass
class IterationRow:
    number: int
    started: ev.IterStarted | None = None
    done: ev.IterCompleted | None = None
    step: str = ""
    compared: ev.Compared | None = None
    dropped: list[Drop] = field(default_factory=list)
    checks: dict[tuple[str | None, str], ev.AcceptanceCheck] = field(default_factory=dict)
    """The last run of each, by its task and name."""
    before: dict[str, ev.AcceptanceCheck] = field(default_factory=dict)
    """The run's own checks, on the branch as this iteration found it."""

    @property
    def task_id(self) -> str | None:
        return (self.done and self.done.task_id) or (self.started and self.started.task_id) or None

    @property
    def task(self) -> str:
        return (self.started and self.started.task_id and self.started.task_title) or ""

    @property
    def agent(self) -> str:
        """The winner's, where there were several tries."""
        winners = (one.agent for one in (self.done.tries if self.done else ()) if one.won)
        return next(winners, self.started.agent if self.started else "")

    @property
    def has_holdouts(self) -> bool:
        return any(check.holdout for check in self.checks.values())

    @property
    def trouble(self) -> str:
        return f"{_ENDINGS.get(self.done.ending, '')} {self.done.detail}".strip() if self.done else ""

    @property
    def landed(self) -> bool:
        return bool(self.done and self.done.commit)


def iterations_of(events: Iterable[ev.Event]) -> list[IterationRow]:
    rows: dict[int, IterationRow] = {}
    on_the_branch: dict[str, ev.AcceptanceCheck] = {}

    def row(number: int) -> IterationRow:
        return rows.setdefault(number, IterationRow(number))

    for event in events:
        # A baseline bears the number of the iteration before it.
        working = found if (found := rows.get(getattr(event, "iter", 0))) and not found.done else None
        match event:
            case ev.IterStarted() if ROLES[event.role].judges_the_work:
                row(event.iter).step = "The reviewer is at work"
            case ev.IterStarted():
                begun = row(event.iter)
                begun.started = (event.try_number and begun.started) or event
                begun.step = of_try(event.try_number, "Getting its files ready")
            case ev.Step() if working:
                working.step = of_try(event.try_number, event.text)
            case ev.ApprovalRequested() if working:
                working.step = "Waiting for approval"
            case ev.AcceptanceCheck() if working:
                working.checks[event.task_id, event.name] = event
            case ev.AcceptanceCheck(task_id=None):
                on_the_branch = on_the_branch | {event.name: event}
            case ev.Compared():
                row(event.iter).compared = event
            case ev.ChangesDropped():
                row(event.iter).dropped += event.drops
            case ev.IterCompleted():
                ended = row(event.iter)
                ended.done, ended.before = event, on_the_branch
                if ended.landed:
                    own = {check.name: check for check in ended.checks.values() if check.task_id is None}
                    on_the_branch = on_the_branch | own
    return [rows[number] for number in sorted(rows)]


def mended(before: ev.AcceptanceCheck, after: ev.AcceptanceCheck) -> tuple[str, ...]:
    """The tests that went from red to green. One that is merely no longer named may not have run."""
    still = set(after.failures)
    gone = tuple(test for test in before.failures if test not in still)
    if after.passed:
        return gone
    gained = after.tests.passed - before.tests.passed if before.tests and after.tests else 0
    return gone if 0 < len(still) < MOST_FAILURES and gained >= len(gone) else ()
