"""What one iteration passes to the next, and how much of it reaches a prompt."""

import hashlib
import json
from collections.abc import Callable, Container, Sequence
from typing import Any

from pydantic import Field

from treadle.core.results import CheckResult
from treadle.protocol.events import DiffStat
from treadle.protocol.handoff import AskedChange, Choice, Handoff, Lesson, PlannedTask
from treadle.protocol.text import count_tokens, one_line, plain, shorten
from treadle.protocol.value import Value

FORMAT = 1
HANDOFF_TOKENS = 12_000
_MOST_QUESTIONS = 3
_MOST_DECISIONS = 20
_MOST_LESSONS = 3
_MOST_TEST_CHANGES = 100
_MOST_FAILURES = 200


class HandoffRecord(Value):
    version: int = FORMAT
    iteration: int
    task_id: str | None = None
    handoff: Handoff = Field(default=Handoff(), alias="note")
    remarks: tuple[str, ...] = ()
    """treadle's own words to the next agent, whatever its task."""
    feedback: tuple[str, ...] = ()
    """The same for this task alone: why the work was taken back, sent back or not counted as done."""
    failing: tuple[CheckResult, ...] = ()
    """What is known to fail on the branch: the run's checks, and those of open tasks."""
    taken_back: tuple[CheckResult, ...] = ()
    """What failed on work that was reverted."""
    other_tries: tuple[str, ...] = ()
    """What each try that lost did."""


class Sealed(Value):
    """A stored handoff. The checksum covers the stored fields, so that later ones can be added."""

    content: dict[str, Any]
    sha256: str

    @classmethod
    def of(cls, record: HandoffRecord) -> "Sealed":
        content = record.model_dump(mode="json")
        return cls(content=content, sha256=_checksum(content))

    def open(self) -> HandoffRecord | None:
        return HandoffRecord.model_validate(self.content) if _checksum(self.content) == self.sha256 else None


class LoggedChoice(Choice):
    iteration: int


def still_failing(
    earlier: Sequence[CheckResult], now: Sequence[CheckResult], open_tasks: Container[str]
) -> tuple[CheckResult, ...]:
    """An iteration runs only its own task's checks, so the failures of `open_tasks` are carried along."""
    carried = [check for check in earlier if check.task_id is not None and check.task_id in open_tasks]
    return tuple([*(check for check in now if not check.passed), *carried][:_MOST_FAILURES])


def tidy(handoff: Handoff, diff: DiffStat, clean: Callable[[str], str]) -> Handoff:
    """Bound and clean what an agent wrote. Without a summary, the diff speaks for it."""

    def text(words: str, limit: int) -> str:
        return shorten(clean(plain(words)).strip(), limit)

    changed = f"Changed {', '.join(diff.paths[:8])}." if diff.files else "Changed no files."
    return Handoff(
        status=handoff.status,
        summary=text(handoff.summary, 3_000) or ("" if handoff.status == "blocked" else text(changed, 1_000)),
        failed=text(handoff.failed, 2_000),
        next=text(handoff.next, 2_000),
        questions=tuple(text(question, 400) for question in handoff.questions[:_MOST_QUESTIONS]),
        decisions=tuple(
            Choice(topic=text(choice.topic, 100), decision=text(choice.decision, 600))
            for choice in handoff.decisions[:_MOST_DECISIONS]
        ),
        test_changes=tuple(
            AskedChange(path=text(ask.path, 500), why=text(ask.why, 600))
            for ask in handoff.test_changes[:_MOST_TEST_CHANGES]
        ),
        tasks=tuple(
            PlannedTask(
                id=text(task.id, 100),
                title=" ".join(text(task.title, 200).split()),
                description=text(task.description, 6_000),
                depends_on=tuple(text(name, 200) for name in task.depends_on),
            )
            for task in handoff.tasks
        ),
        assumptions=tuple(text(one, 400) for one in handoff.assumptions[:_MOST_DECISIONS] if one.strip()),
        checks=tuple(text(command, 4_000) for command in handoff.checks if command.strip()),
        dispute=text(handoff.dispute, 2_000),
        remember=tuple(
            Lesson(fact=one_line(text(one.fact, 1_000), 300), file=text(one.file, 300))
            for one in handoff.remember[:_MOST_LESSONS]
        ),
        forget=handoff.forget[:_MOST_DECISIONS],
    )


def render(record: HandoffRecord | None, decided: Sequence[LoggedChoice]) -> str:
    """The last handoff and the decisions, within `HANDOFF_TOKENS`."""
    handoff = _render_handoff(record) if record and record.iteration else ""
    heading = "Decisions so far, oldest first:"
    decisions = _decisions_within(decided, HANDOFF_TOKENS - count_tokens(handoff) - count_tokens(heading) - 2)
    return "\n\n".join(
        part for part in [handoff, "\n".join([heading, *decisions]) if decisions else ""] if part
    )


def indented(text: str) -> str:
    """So that no line of an agent's can pass for one of the prompt's headings."""
    return text.replace("\n", "\n  ")


def _render_handoff(record: HandoffRecord) -> str:
    handoff = record.handoff
    task = f", on task {shorten(record.task_id, 100)}" if record.task_id else ""
    parts = [
        (f"Iteration {record.iteration}{task}, did", handoff.summary),
        ("What failed", handoff.failed),
        ("Next", handoff.next),
        *(("Open question", question) for question in handoff.questions),
        *(("Also tried", account) for account in record.other_tries),
    ]
    return "\n".join(indented(f"{label}: {words}") for label, words in parts if words)


def _decisions_within(decided: Sequence[LoggedChoice], room: int) -> list[str]:
    """Superseded decisions are the first to go, then the oldest."""
    latest = {" ".join(entry.topic.casefold().split()): index for index, entry in enumerate(decided)}
    in_force = set(latest.values())
    kept: dict[int, str] = {}
    for index in sorted(range(len(decided)), key=lambda n: (n in in_force, n), reverse=True):
        entry = decided[index]
        line = indented(f"- {'' if index in in_force else '(superseded) '}{entry.topic}: {entry.decision}")
        room -= count_tokens(line) + 1
        if room < 0:
            break
        kept[index] = line
    return [kept[index] for index in sorted(kept)]


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
