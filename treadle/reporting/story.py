"""A run's events, folded into what its report tells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from treadle.core.plan import TaskLine
from treadle.protocol import events as ev
from treadle.protocol.ending import FAILURES
from treadle.protocol.events import DiffStat
from treadle.protocol.status import Status
from treadle.protocol.steps import ShownCall
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.reporting.iterations import IterationRow, iterations_of, mended
from treadle.reporting.phrases import (
    DONE_TO,
    HALTS,
    Tone,
    as_code,
    gain_of,
    how_it_went,
    nearly_spent,
    used_of,
    wish,
)
from treadle.reporting.tasks import TaskRow, tasks_of

RESULTS: dict[str, tuple[str, Tone]] = {
    "progress": ("progress", "good"),
    "no_progress": ("no progress", "plain"),
    "worse": ("worse", "bad"),
    "reverted": ("reverted", "bad"),
    "conflict": ("merge conflict", "warn"),
    "sent_back": ("sent back", "warn"),
    "unchecked": ("unchecked", "warn"),
    "planned": ("planned", "good"),
    "tested": ("tests red", "good"),
    "untested": ("no tests", "warn"),
}
_A_NOTE = "a note: "


class Criterion(Value):
    name: str
    passed: bool
    passed_at_start: bool | None
    latest: ev.AcceptanceCheck | None
    mended: tuple[str, ...] = ()
    """Its tests that failed at the start, and pass now."""

    @property
    def remark(self) -> str:
        return how_it_went(self.latest) if self.latest else ""


class Question(Value):
    text: str
    iteration: int | None = None
    task_id: str | None = None
    blocks: bool = False
    """Its agent gave up for want of the answer."""


class Happening(Value):
    """What a person, a cap or treadle itself did to the run."""

    time: datetime
    text: str
    tone: Tone = "plain"
    call: ShownCall | None = None


@dataclass
class Story:
    status: Status
    started: ev.LoopStarted | None = None
    baseline: ev.Baseline | None = None
    measured_from: ev.Baseline | None = None
    """The first baseline of the present measure, which a new PRD may have changed."""
    measured_after: int = 0
    """How many iterations had finished by then."""
    halt: ev.LoopHalt | None = None
    """The latest, even where the run has been resumed since."""
    iterations: list[IterationRow] = field(default_factory=list)
    criteria: list[Criterion] = field(default_factory=list)
    tasks: dict[str, list[TaskRow]] = field(default_factory=dict)
    """By status; those that need a person come first."""
    dropped: dict[str, list[int]] = field(default_factory=dict)
    """Paths whose changes are not on the branch, with the iterations that changed each."""
    why_dropped: dict[str, str] = field(default_factory=dict)
    flaky: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The tests of each flaky check, the run's or a task's."""
    open_questions: list[Question] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    happenings: list[Happening] = field(default_factory=list)
    finished: list[ev.IterCompleted] = field(default_factory=list)
    """In the order in which they landed."""

    @property
    def halted(self) -> bool:
        return self.status.state == "halted"

    @property
    def diff(self) -> DiffStat | None:
        return self.halt.diff if self.halt and self.halted else None

    @property
    def pull_request(self) -> str | None:
        url = self.halt and self.halt.pull_request
        return url if url and url.startswith(("https://", "http://")) else None

    @property
    def contact(self) -> str | None:
        return self.started.contact if self.started else None

    @property
    def lower_is_better(self) -> bool:
        said = self.measured_from if self.measured_from and self.measured_from.direction else self.started
        return said is not None and said.direction == "down"

    @property
    def counts_tasks(self) -> bool:
        """Then the measure is not shown, as it counts claimed tasks with verified ones."""
        has_command = self.measured_from and self.measured_from.progress_run
        # Older runs say only which way their measure improves.
        return bool(self.tasks) and not (has_command or self.lower_is_better)

    @property
    def gain(self) -> str:
        return gain_of(self.status)

    @property
    def marks(self) -> dict[int, float]:
        """The present measure from its baseline on, by the number of iterations finished."""
        since: list[ev.Baseline | ev.IterCompleted | None]
        since = [self.measured_from, *self.finished[self.measured_after :]]
        counted = enumerate(since, self.measured_after)
        return {n: one.progress_metric for n, one in counted if one and one.progress_metric is not None}

    @property
    def measures(self) -> list[float]:
        return list(self.marks.values())

    @property
    def measure(self) -> float | None:
        """That of the branch, which is not the last iteration's where that was taken back."""
        known = self.status.progress_metric
        return self.measures[-1] if known is None and self.measures else known

    @property
    def questions(self) -> tuple[str, ...]:
        return tuple(question.text for question in self.open_questions)

    @property
    def task_rows(self) -> list[TaskRow]:
        return [task for tasks in self.tasks.values() for task in tasks]

    def task(self, task_id: str | None) -> TaskRow | None:
        return self._by_id.get(task_id or "")

    @cached_property
    def _by_id(self) -> dict[str, TaskRow]:
        return {task.id: task for task in self.task_rows}

    @property
    def at_work(self) -> list[IterationRow]:
        return [
            row for row in self.iterations if not row.done and self.status.state in ("running", "waiting")
        ]

    @property
    def checks_line(self) -> str:
        return f"{sum(criterion.passed for criterion in self.criteria)} of {len(self.criteria)}"

    @property
    def tasks_line(self) -> str:
        return ", ".join(f"{len(rows):,} {name.replace('_', ' ')}" for name, rows in self.tasks.items())

    def result_of(self, iteration: IterationRow) -> tuple[str, Tone]:
        if iteration.done:
            failed = iteration.done.ending in FAILURES
            unchanged = iteration.done.result == "no_progress"
            return ("errored", "bad") if failed and unchanged else RESULTS[iteration.done.result]
        return ("cut short", "warn") if self.status.state in ("halted", "orphaned") else ("working", "live")


def tell(status: Status, events: Iterable[ev.Event], tasks: Sequence[TaskLine] = ()) -> Story:
    story, events = Story(status), list(events)
    for event in events:
        match event:
            case ev.LoopStarted():
                story.started = event
            case ev.Baseline():
                story.baseline = story.baseline or event
                if not (last := story.measured_from) or last.progress_run not in (None, event.progress_run):
                    story.measured_from, story.measured_after = event, len(story.finished)
                else:
                    story.measured_from = last.but(direction=event.direction)
            case ev.IterCompleted():
                story.finished.append(event)
                story.dropped = {p: by for p, by in story.dropped.items() if p not in event.recovered}
            case ev.AcceptanceCheck() if event.flaky:
                story.flaky[event.name] = event.flaky_tests or event.flaky.tests
            case ev.ChangesDropped():
                story.why_dropped |= {drop.path: drop.why for drop in event.drops}
                for path in event.paths:
                    story.dropped.setdefault(path, []).append(event.iter)
            case ev.Planned():
                story.assumptions += event.assumptions
            case ev.LoopHalt():
                story.halt = event
                story.dropped |= {path: [] for path in event.dropped if path not in story.dropped}
                story.flaky = {flake.name: flake.tests for flake in event.flaky} | story.flaky
    story.happenings = list(_happenings(status, events))
    if (halt := story.halt) and story.halted and (halt.reason, halt.iter) == (status.reason, status.iter):
        # A status that came from the workflow's memo has its texts and lists cut short.
        story.status = status.but(
            goal=halt.goal, last_summary=halt.last_summary, checks=halt.checks, excused=halt.excused
        )
    story.iterations = iterations_of(events)
    story.criteria = _criteria(story, events)
    story.tasks = tasks_of(tasks, events, story.iterations)
    story.open_questions = _open_questions(status, events)
    return story


def _criteria(story: Story, events: Sequence[ev.Event]) -> list[Criterion]:
    at_start = {mark.name: mark.passed for mark in story.baseline.checks} if story.baseline else {}
    runs: dict[str, list[ev.AcceptanceCheck]] = {}
    for event in events:
        if isinstance(event, ev.AcceptanceCheck) and event.task_id is None:
            runs.setdefault(event.name, []).append(event)
    marks = {mark.name: mark.passed for mark in story.status.checks}
    criteria = []
    for name, passed in (marks or {name: checks[-1].passed for name, checks in runs.items()}).items():
        # A later check may be of work that was taken back, and then says nothing of the branch.
        alike = [check for check in runs.get(name, ()) if check.passed == passed]
        found = [check for check in alike if check.commit == story.status.commit] or alike
        criteria.append(
            Criterion(
                name=name,
                passed=passed,
                passed_at_start=at_start.get(name),
                latest=found[-1] if found else None,
                mended=mended(runs[name][0], found[-1]) if found else (),
            )
        )
    return sorted(criteria, key=lambda criterion: criterion.passed)


def _open_questions(status: Status, events: Sequence[ev.Event]) -> list[Question]:
    """A note answers the questions that it quotes, or else those over which an agent gave up."""
    waiting: dict[str, Question] = {}
    ever: set[str] = set()
    for event in events:
        notes = []
        match event:
            case ev.IterCompleted(handoff=handoff):
                blocks = handoff.status == "blocked"
                for text in handoff.questions:
                    asked = Question(text=text, iteration=event.iter, task_id=event.task_id, blocks=blocks)
                    waiting[_gist(text)] = asked
                    ever.add(_gist(text))
            case ev.Intervention(action="steer"):
                notes = [event.text]
            case ev.LoopResumed():
                notes = [change for change in event.changes if change.startswith(_A_NOTE)]
        for note in notes:
            quoted = {gist for gist in ever if gist in " ".join(note.split())}
            answered = quoted or {gist for gist, one in waiting.items() if one.blocks}
            waiting = {gist: one for gist, one in waiting.items() if gist not in answered}
    unlogged = [Question(text=text) for text in status.questions if _gist(text) not in ever]
    return sorted([*waiting.values(), *unlogged], key=lambda question: not question.blocks)


def _gist(question: str) -> str:
    """Enough to know it by where it was cut short."""
    return one_line(question, 150).removesuffix("…")


def _happenings(status: Status, events: Sequence[ev.Event]) -> Iterator[Happening]:
    askers: dict[int, str] = {}
    requests: dict[str, str] = {}
    for event in events:
        match event:
            case ev.IterStarted(task_title=str(title)):
                askers[event.iter] = f" ({title})"
            case ev.ApprovalRequested():
                asker, rule = f"{event.iter}{askers.get(event.iter, '')}", as_code(event.rule)
                requests[event.request] = f"{as_code(event.label)}, for iteration {asker}"
                text = (
                    f"Iteration {asker} asked to {wish(event)}: request {event.request}, by the rule {rule}"
                )
                yield Happening(time=event.time, text=text, tone="warn", call=event)
            case ev.Intervention(action="approve" | "deny"):
                event = event.but(text=requests.get(event.text, event.text))
        if happening := _happening(event):
            yield happening
    if events and status.state == "orphaned" and not status.suspended:
        text = "The run lost its worker, which was last heard from at this time."
        yield Happening(time=events[-1].time, text=text, tone="bad")


def _happening(event: ev.Event) -> Happening | None:
    tone: Tone = "plain"
    match event:
        case ev.Intervention():
            text = _with(f"{DONE_TO[event.action]} by {event.actor}", event.text)
        case ev.LoopResumed():
            text = _with(f"Resumed by {event.actor}", "; ".join(event.changes))
        case ev.BudgetWarning():
            text, tone = f"The {nearly_spent(event)}" if event.pool else f"Used {used_of(event)}", "warn"
        case ev.Notice():
            text, tone = event.text, "warn" if event.level == "warning" else "plain"
        case ev.LoopHalt() if event.reason:
            text, tone = _with(HALTS[event.reason].text, event.detail), HALTS[event.reason].tone
        case _:
            return None
    return Happening(time=event.time, text=text, tone=tone)


def _with(text: str, detail: str) -> str:
    return f"{text}: {detail}" if detail else text
