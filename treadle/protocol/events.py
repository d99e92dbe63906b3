"""The events of a run. Logs, the live view, the report, alerts and telemetry only read these."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from treadle.protocol.drops import PROTECTED, Drop
from treadle.protocol.ending import How
from treadle.protocol.gain import Comparison
from treadle.protocol.handoff import Handoff, PlannedTask
from treadle.protocol.keys import RoleName
from treadle.protocol.preparation import Evidence
from treadle.protocol.spend import Usage
from treadle.protocol.standing import CheckMark
from treadle.protocol.status import Status
from treadle.protocol.steps import ShownCall
from treadle.protocol.tasks import TaskStatus
from treadle.protocol.value import Value


class TestCounts(Value):
    """From a JUnit report. A collection error is not a test."""

    __test__ = False

    passed: int = 0
    failed: int = 0
    skipped: int = 0


class Flake(Value):
    """A check that both passed and failed on one tree."""

    name: str
    tests: tuple[str, ...] = ()
    """The first few of its tests that did. None of a holdout's."""
    more: int = 0

    @property
    def listed(self) -> str:
        return ", ".join(self.tests) + (f" and {self.more:,} more" if self.more else "")

    @property
    def label(self) -> str:
        return f"'{self.name}' ({self.listed})" if self.tests else f"'{self.name}'"


class DiffStat(Value):
    files: int = 0
    insertions: int = 0
    deletions: int = 0
    paths: tuple[str, ...] = ()
    """The first twenty."""


class Review(Value):
    verdict: Literal["approved", "sent_back", "none"]
    text: str = ""


class RedCheck(Value):
    """A test writer's check, as it failed before the work."""

    name: str
    commit: str
    tests: tuple[str, ...] = ()
    output: str = ""


class Try(Value):
    """One of an iteration's several, as it was ranked: so its checks and measure leave the holdouts out."""

    number: int
    agent: str
    ending: How
    detail: str = ""
    checks: int = 0
    """How many ran on it."""
    checks_failing: int = 0
    measure: float | None = None
    diff: DiffStat = DiffStat()
    tokens: int = 0
    cost_usd: float | None = None
    review: Review | None = None
    summary: str = ""
    won: bool = False
    why_lost: str = ""
    ref: str | None = None
    """Where its work is kept, if not on the branch."""


IterationResult = Literal[
    "progress",
    "no_progress",
    "worse",
    "reverted",
    "conflict",
    "sent_back",
    "unchecked",
    "planned",
    "tested",
    "untested",
]


class BaseEvent(Value):
    event: str
    loop_id: str = ""
    time: datetime = datetime.min
    """UTC. `emit` fills in this and `loop_id`."""
    version: int = 1


class LoopStarted(BaseEvent):
    event: Literal["loop_started"] = "loop_started"
    goal: str
    repo: str
    branch: str
    base_commit: str
    agent: str
    max_iterations: int
    max_tokens_total: int
    max_cost_usd: float | None
    max_wall_clock_hours: float
    contact: str | None = None
    direction: Literal["up", "down"] = "up"
    """Which way the measure improves."""
    task_count: int = 0


class LoopResumed(BaseEvent):
    event: Literal["loop_resumed"] = "loop_resumed"
    actor: str
    changes: tuple[str, ...] = ()
    """Caps that were raised, an amended PRD, adopted commits, a new host."""


class Baseline(BaseEvent):
    event: Literal["baseline"] = "baseline"
    commit: str
    progress_metric: float | None
    checks: tuple[CheckMark, ...]
    progress_run: str | None = None
    """The command that gives the measure. Empty for a count of what passes, and None in older runs."""
    direction: Literal["up", "down"] | None = None


class IterStarted(BaseEvent):
    event: Literal["iter_started"] = "iter_started"
    iter: int
    role: RoleName = "work"
    lane: int = 0
    try_number: int | None = None
    """Here and below, None where the iteration has only one."""
    tries: int = 1
    agent: str
    task_id: str | None = None
    task_title: str | None = None


class ModelCall(BaseEvent):
    """One attempt at a call, by the built-in agent or through the gateway."""

    event: Literal["model_call"] = "model_call"
    iter: int
    try_number: int | None = None
    role: RoleName = "work"
    provider: Literal["anthropic", "openai"]
    model: str
    usage: Usage
    cost_usd: float | None
    duration_s: float
    stop_reason: str | None = None
    error: str | None = None


class ToolCall(BaseEvent):
    event: Literal["tool_call"] = "tool_call"
    iter: int
    try_number: int | None = None
    role: RoleName = "work"
    tool: str
    label: str
    gate: Literal["allowed", "approved", "denied", "invalid"]
    rule: str | None = None
    actor: str = "agent"
    failed: bool = False
    duration_s: float = 0


class Step(BaseEvent):
    """What is going on right now, in a line: set-up, a check, a model call, an outside agent's step."""

    event: Literal["step"] = "step"
    iter: int
    try_number: int | None = None
    text: str


class AcceptanceCheck(BaseEvent):
    event: Literal["acceptance_check"] = "acceptance_check"
    iter: int
    name: str
    phase: Literal["check", "confirm"] = "check"
    commit: str
    passed: bool
    exit_code: int | None = None
    duration_s: float = 0
    tests: TestCounts | None = None
    problem: str = ""
    task_id: str | None = None
    runs: int = 1
    flaky: Flake | None = None
    """From when it is known to be."""
    flaky_tests: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    """The first 200 tests that failed."""
    excused: bool = False
    """It passed, because those failed at the baseline too."""
    output: str = ""
    """Of a check that failed, trimmed."""
    holdout: bool = False
    """Then it has no output, and names no test."""


class Compared(Comparison, BaseEvent):
    """An iteration's work against the best commit."""

    event: Literal["compared"] = "compared"
    iter: int


class ChangesDropped(BaseEvent):
    event: Literal["changes_dropped"] = "changes_dropped"
    iter: int
    paths: tuple[str, ...]
    why: dict[str, str] = {}
    """By path."""
    ref: str | None = None
    """Where the work is kept with its changes to protected files."""

    @property
    def drops(self) -> list[Drop]:
        return [Drop(path=path, why=self.why.get(path, PROTECTED)) for path in self.paths]


class TaskChanged(BaseEvent):
    event: Literal["task_changed"] = "task_changed"
    iter: int
    task_id: str
    title: str
    status: TaskStatus
    why: str = ""
    checks_by: Literal["user", "model"] | None = None
    """None for a task with no checks."""
    evidence: Evidence | None = None
    """Once it is closed."""


class Planned(BaseEvent):
    event: Literal["planned"] = "planned"
    iter: int
    tasks: tuple[PlannedTask, ...]
    assumptions: tuple[str, ...] = ()
    instead_of: str | None = None
    """The task that stalled, where this splits one."""
    file: str | None = None
    """Where a person can edit a plan that waits."""


class IterCompleted(BaseEvent):
    event: Literal["iter_completed"] = "iter_completed"
    iter: int
    role: RoleName = "work"
    task_id: str | None = None
    ending: How
    detail: str = ""
    result: IterationResult
    duration_s: float
    tokens: int
    cost_usd: float | None
    cumulative_tokens: int
    cumulative_cost_usd: float | None
    progress_metric: float | None
    commit: str | None = None
    """None where nothing reached the branch."""
    diff: DiffStat = DiffStat()
    checks: tuple[CheckMark, ...] = ()
    handoff: Handoff = Handoff()
    recovered: tuple[str, ...] = ()
    """Paths that were dropped earlier, and have now been delivered."""
    review: Review | None = None
    red: tuple[RedCheck, ...] = ()
    tries: tuple[Try, ...] = ()
    """Where there were several. The spend above is that of all, and the rest is the winner's."""


class BudgetWarning(BaseEvent):
    event: Literal["budget_warning"] = "budget_warning"
    cap: Literal["max_iterations", "max_tokens_total", "max_cost_usd", "max_wall_clock_hours", "pool"]
    pool: str | None = None
    used: float
    limit: float
    cost_usd: float | None = None


class ApprovalRequested(ShownCall, BaseEvent):
    event: Literal["approval_requested"] = "approval_requested"
    iter: int
    request: str
    rule: str
    timeout_s: float


class Intervention(BaseEvent):
    """A person, or a timeout, acted on the run."""

    event: Literal["intervention"] = "intervention"
    action: Literal["kill", "pause", "resume", "steer", "approve", "deny"]
    actor: str
    text: str = ""


class Notice(BaseEvent):
    event: Literal["notice"] = "notice"
    level: Literal["info", "warning"] = "warning"
    text: str


class LoopHalt(Status, BaseEvent):
    event: Literal["loop_halt"] = "loop_halt"
    loop_id: str = ""
    exit_code: int
    diff: DiffStat = DiffStat()
    flaky: tuple[Flake, ...] = ()
    pull_request: str | None = None
    evidence: tuple[Evidence, ...] = ()
    """Of the first few tasks that a test writer had."""


Event = Annotated[
    LoopStarted
    | LoopResumed
    | Baseline
    | IterStarted
    | ModelCall
    | ToolCall
    | Step
    | AcceptanceCheck
    | Compared
    | ChangesDropped
    | TaskChanged
    | Planned
    | IterCompleted
    | BudgetWarning
    | ApprovalRequested
    | Intervention
    | Notice
    | LoopHalt,
    Field(discriminator="event"),
]
EVENT: TypeAdapter[Event] = TypeAdapter(Event, config=ConfigDict(defer_build=True))


def read_event(fields: object) -> Event | None:
    """None for one that only a newer treadle knows."""
    try:
        return EVENT.validate_python(fields)
    except ValidationError:
        return None
