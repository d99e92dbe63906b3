"""A run's events, folded into where each task stands and what shows it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from treadle.core.plan import TaskLine
from treadle.protocol import events as ev
from treadle.protocol.handoff import PlannedTask
from treadle.protocol.tasks import TaskStatus
from treadle.protocol.text import counted, one_line
from treadle.reporting.iterations import IterationRow, mended
from treadle.reporting.phrases import evidence_line

_ORDER = ("set_aside", "open", "claimed", "verified")
_VERDICTS = {"approved": "approved", "sent_back": "sent back", "none": "no verdict"}


@dataclass(frozen=True)
class Proof:
    """One check, from where it failed to where it passed. Either may never have been seen."""

    check: str
    red: str | None = None
    green: str | None = None
    tests: tuple[str, ...] = ()
    red_output: str = ""
    author: str = ""
    """The agent that wrote its tests. Empty where it is the user's."""


@dataclass
class TaskRow:
    id: str
    title: str
    status: TaskStatus
    position: int
    change: ev.TaskChanged | None = None
    """The one that gave it this status."""
    planned: PlannedTask | None = None
    waits_for: str | None = None
    """The task whose failure set this one aside."""
    iterations: list[IterationRow] = field(default_factory=list)

    @property
    def why(self) -> str:
        """Why it is set aside, open again, or only claimed."""
        if self.waits_for:
            return f"It waits for {self.waits_for}."
        why = (self.change.why if self.change else "").removeprefix(f"Task {one_line(self.id, 60)}: ")
        return f"{why[0].upper()}{why[1:]}." if why.startswith(("it ", "its ", "iteration ")) else why

    @property
    def remark(self) -> str:
        """In a line: its evidence, or what it waits for."""
        if self.change and self.change.evidence and self.change.evidence.checks:
            return evidence_line(self.change.evidence)
        return self.why if self.waits_for else ""

    @property
    def gist(self) -> str:
        """Its evidence in a few words."""
        if self.waits_for:
            return f"waits for {self.waits_for}"
        turned = [proof for proof in self.proofs if proof.red and proof.green]
        tests = len({test for proof in turned for test in proof.tests})
        words = [f"{counted(tests, 'test')} red to green" if tests else "red to green"] if turned else []
        words += [_VERDICTS[review.verdict] for _, review in self.reviews[-1:]]
        return " · ".join(words)

    @property
    def failing(self) -> list[ev.AcceptanceCheck]:
        """On its latest work: its own checks that failed, or else those of the run that it broke."""
        last = next((row for row in reversed(self.iterations) if row.checks), None)
        if last is None or self.status in ("verified", "claimed"):
            return []
        failed = [check for check in last.checks.values() if not check.passed]
        broke = [
            c for c in failed if c.task_id is None and c.name in last.before and last.before[c.name].passed
        ]
        return [check for check in failed if check.task_id == self.id] or broke

    @property
    def reviews(self) -> list[tuple[int, ev.Review]]:
        return [(row.number, row.done.review) for row in self.iterations if row.done and row.done.review]

    @property
    def proofs(self) -> list[Proof]:
        """Of its own checks, and then of the run's that its work mended."""
        own = list(self._written() or self._given())
        named = {test for proof in own for test in proof.tests}
        return [*own, *(proof for proof in self._of_the_run() if not named.issuperset(proof.tests))]

    def _written(self) -> list[Proof]:
        evidence = self.change and self.change.evidence
        green = evidence.green if evidence else None
        for row in reversed(self.iterations):
            if row.done and row.done.red:
                author = row.started.agent if row.started else "a test writer"
                return [
                    Proof(one.name, one.commit, green, one.tests, one.output, author) for one in row.done.red
                ]
        if evidence and evidence.red:
            return [
                Proof(", ".join(evidence.checks), evidence.red, green, evidence.tests, "", evidence.author)
            ]
        return []

    def _given(self) -> Iterator[Proof]:
        if not (evidence := self.change and self.change.evidence):
            return
        for name in evidence.checks:
            seen = (
                one
                for row in self.iterations
                for one in (row.before.get(name), row.checks.get((self.id, name)))
            )
            red = next((check for check in seen if check and not check.passed), None)
            yield (
                Proof(name, red.commit, evidence.green, red.failures, red.output)
                if red
                else Proof(name, green=evidence.green)
            )

    def _of_the_run(self) -> Iterator[Proof]:
        for row in self.iterations:
            for name, before in row.before.items() if row.landed else ():
                if (after := row.checks.get((None, name))) and (tests := mended(before, after)):
                    yield Proof(name, before.commit, after.commit, tests)


def tasks_of(
    lines: Sequence[TaskLine], events: Sequence[ev.Event], iterations: Sequence[IterationRow]
) -> dict[str, list[TaskRow]]:
    """By status. Those that need a person come first, and a failure before what only waits for it."""
    rows = {line.id: TaskRow(line.id, line.title, line.status, at) for at, line in enumerate(lines, 1)}
    for iteration in iterations:
        if row := rows.get(iteration.task_id or ""):
            row.iterations.append(iteration)
    worked_on = {iteration.number: iteration.task_id for iteration in iterations}
    closed: set[str] = set()
    aside: dict[int, list[TaskRow]] = defaultdict(list)
    failed: dict[int, list[str]] = defaultdict(list)
    for event in events:
        if isinstance(event, ev.Planned):
            for planned in (one for one in event.tasks if one.id in rows):
                rows[planned.id].planned = planned
        elif isinstance(event, ev.TaskChanged) and (row := rows.get(event.task_id)):
            row.change = event if event.status == row.status else None
            # An iteration gives up on its own task, or on closed ones that broke. The rest go with those.
            if event.status == "set_aside" and (row.id == worked_on.get(event.iter) or row.id in closed):
                failed[event.iter].append(row.id)
            (closed.add if event.status in ("verified", "claimed") else closed.discard)(row.id)
    for row in rows.values():
        if row.status == "set_aside" and row.change:
            aside[row.change.iter].append(row)
    for number, together in aside.items():
        for row in together if failed[number] else ():
            row.waits_for = None if row.id in failed[number] else failed[number][0]
    ordered = sorted(rows.values(), key=lambda row: bool(row.waits_for))
    grouped = {status: [row for row in ordered if row.status == status] for status in _ORDER}
    return {status: tasks for status, tasks in grouped.items() if tasks}
