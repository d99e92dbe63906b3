"""A run's events, folded into what its report tells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from treadle.core.plan import TaskLine
from treadle.prompts.roles import ROLES
from treadle.protocol import events as ev
from treadle.protocol.events import DiffStat
from treadle.protocol.status import Status
from treadle.protocol.steps import ShownCall
from treadle.protocol.text import counted
from treadle.protocol.value import Value
from treadle.reporting.phrases import HALTS, Tone, evidence_line, number, wish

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
_ENDINGS = {
    "limit": "It reached the limit of one iteration.",
    "allowance": "It used up its allowance.",
    "errored": "The agent failed.",
    "provider_failed": "The provider kept failing.",
    "provider_refused": "The provider refused.",
    "usage_limit": "The agent's plan is used up for now.",
    "stopped": "The run halted in the middle of it.",
}
_DONE_TO = {
    "kill": "Killed",
    "pause": "Paused",
    "resume": "Resumed",
    "steer": "Steered",
    "approve": "Approved",
    "deny": "Denied",
}
_TASK_ORDER = ("set_aside", "open", "claimed", "verified")


class Criterion(Value):
    name: str
    passed: bool
    passed_at_start: bool | None
    remark: str


class TaskRow(Value):
    id: str
    title: str
    why: str


class Happening(Value):
    """What a person, a cap or treadle itself did to the run."""

    time: datetime
    text: str
    tone: Tone = "plain"
    call: ShownCall | None = None


@dataclass
class IterationRow:
    number: int
    started: ev.IterStarted | None = None
    done: ev.IterCompleted | None = None
    step: str = ""
    dropped: tuple[str, ...] = ()

    @property
    def task(self) -> str:
        return (self.started and self.started.task_id and self.started.task_title) or ""

    @property
    def trouble(self) -> str:
        return f"{_ENDINGS.get(self.done.ending, '')} {self.done.detail}".strip() if self.done else ""


@dataclass
class Story:
    status: Status
    started: ev.LoopStarted | None = None
    baseline: ev.Baseline | None = None
    halt: ev.LoopHalt | None = None
    """The latest, even where the run has been resumed since."""
    iterations: list[IterationRow] = field(default_factory=list)
    criteria: list[Criterion] = field(default_factory=list)
    tasks: dict[str, list[TaskRow]] = field(default_factory=dict)
    """By status; those that need a person come first."""
    dropped: dict[str, list[int]] = field(default_factory=dict)
    """Paths whose changes are not on the branch, with the iterations that changed each."""
    why_dropped: dict[str, str] = field(default_factory=dict)
    flaky: dict[str, ev.Flake] = field(default_factory=dict)
    """By the check's name, the run's or a task's."""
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
        return self.started is not None and self.started.direction == "down"

    @property
    def measures(self) -> list[float]:
        """From the baseline on."""
        marks: list[ev.Baseline | ev.IterCompleted | None] = [self.baseline, *self.finished]
        return [mark.progress_metric for mark in marks if mark and mark.progress_metric is not None]

    @property
    def measure(self) -> float | None:
        """That of the branch, which is not the last iteration's where that was taken back."""
        known = self.status.progress_metric
        return self.measures[-1] if known is None and self.measures else known

    @property
    def questions(self) -> tuple[str, ...]:
        return self.status.questions or (self.finished[-1].handoff.questions if self.finished else ())

    @property
    def checks_line(self) -> str:
        return f"{sum(criterion.passed for criterion in self.criteria)} of {len(self.criteria)}"

    @property
    def tasks_line(self) -> str:
        return ", ".join(f"{len(rows):,} {name.replace('_', ' ')}" for name, rows in self.tasks.items())

    def result_of(self, iteration: IterationRow) -> tuple[str, Tone]:
        if iteration.done:
            failed = iteration.done.ending in ("errored", "provider_failed", "provider_refused")
            unchanged = iteration.done.result == "no_progress"
            return ("errored", "bad") if failed and unchanged else RESULTS[iteration.done.result]
        return ("cut short", "warn") if self.status.state in ("halted", "orphaned") else ("working", "live")


def tell(status: Status, events: Iterable[ev.Event], tasks: Sequence[TaskLine] = ()) -> Story:
    story = Story(status)
    iterations: dict[int, IterationRow] = {}
    checks: dict[str, ev.AcceptanceCheck] = {}
    reasons: dict[str, str] = {}

    def iteration(count: int) -> IterationRow:
        return iterations.setdefault(count, IterationRow(count))

    for event in events:
        match event:
            case ev.LoopStarted():
                story.started = event
            case ev.Baseline():
                story.baseline = story.baseline or event
            case ev.IterStarted() if not ROLES[event.role].judges_the_work:
                iteration(event.iter).started = event
            case ev.Step() if event.iter in iterations:
                iteration(event.iter).step = event.text
            case ev.IterCompleted():
                iteration(event.iter).done = event
                story.finished.append(event)
                story.dropped = {p: by for p, by in story.dropped.items() if p not in event.recovered}
            case ev.AcceptanceCheck():
                checks |= {event.name: event} if event.task_id is None else {}
                story.flaky |= {event.name: event.flaky} if event.flaky else {}
            case ev.ChangesDropped():
                iteration(event.iter).dropped += event.paths
                story.why_dropped |= {drop.path: drop.why for drop in event.drops}
                for path in event.paths:
                    story.dropped.setdefault(path, []).append(event.iter)
            case ev.TaskChanged():
                reasons[event.task_id] = (event.evidence and evidence_line(event.evidence)) or event.why
            case ev.Planned():
                story.assumptions += event.assumptions
            case ev.LoopHalt():
                story.halt = event
                story.dropped |= {path: [] for path in event.dropped if path not in story.dropped}
        if happening := _happening(event):
            story.happenings.append(happening)
    if (halt := story.halt) and story.halted and (halt.reason, halt.iter) == (status.reason, status.iter):
        # A status that came from the workflow's memo has its texts and lists cut short.
        story.status = status.but(
            goal=halt.goal, last_summary=halt.last_summary, checks=halt.checks, excused=halt.excused
        )
    story.iterations = [iterations[count] for count in sorted(iterations)]
    story.criteria = _criteria(story, checks)
    for name in _TASK_ORDER:
        rows = [TaskRow(id=t.id, title=t.title, why=reasons.get(t.id, "")) for t in tasks if t.status == name]
        story.tasks |= {name: rows} if rows else {}
    return story


def _criteria(story: Story, latest: dict[str, ev.AcceptanceCheck]) -> list[Criterion]:
    at_start = {mark.name: mark.passed for mark in story.baseline.checks} if story.baseline else {}
    marks = {mark.name: mark.passed for mark in story.status.checks}
    criteria = []
    for name, passed in (marks or {name: check.passed for name, check in latest.items()}).items():
        # The latest check may be of work that was taken back, and then says nothing of the branch.
        check = latest.get(name)
        remark = _remark(check) if check and check.passed == passed else ""
        criteria.append(
            Criterion(name=name, passed=passed, passed_at_start=at_start.get(name), remark=remark)
        )
    return sorted(criteria, key=lambda criterion: criterion.passed)


def _remark(check: ev.AcceptanceCheck) -> str:
    parts = []
    if tests := check.tests:
        parts.append(f"{tests.passed:,} of {counted(tests.passed + tests.failed, 'test')} passed")
        parts += [f"{tests.skipped:,} skipped"] if tests.skipped else []
    if not check.passed and (check.problem or not tests):
        parts.append(check.problem or f"exit code {check.exit_code}")
    if check.runs > 1 and check.passed:
        parts.append(f"run {check.runs} times")
    if check.phase == "confirm":
        parts.append("confirmed in a fresh copy" if check.passed else "in a fresh copy")
    return ", ".join(parts)


def _happening(event: ev.Event) -> Happening | None:
    tone: Tone = "plain"
    match event:
        case ev.Intervention():
            text = _with(f"{_DONE_TO[event.action]} by {event.actor}", event.text)
        case ev.LoopResumed():
            text = _with(f"Resumed by {event.actor}", "; ".join(event.changes))
        case ev.ApprovalRequested():
            text = f"Request {event.request} asked for approval to {wish(event)}"
            return Happening(time=event.time, text=text, tone="warn", call=event)
        case ev.BudgetWarning():
            text, tone = f"Used {number(event.used)} of {number(event.limit)} ({event.cap})", "warn"
        case ev.Notice():
            text, tone = event.text, "warn" if event.level == "warning" else "plain"
        case ev.LoopHalt() if event.reason:
            text, tone = _with(HALTS[event.reason].text, event.detail), HALTS[event.reason].tone
        case _:
            return None
    return Happening(time=event.time, text=text, tone=tone)


def _with(text: str, detail: str) -> str:
    return f"{text}: {detail}" if detail else text
