"""A run at a glance: what `status`, `list` and the last event say."""

from datetime import datetime
from typing import Literal

from treadle.protocol.changed_tests import ChangedTest
from treadle.protocol.gain import Comparison, Spread
from treadle.protocol.halts import Reason
from treadle.protocol.pool import Shortfall
from treadle.protocol.spend import CostStatus
from treadle.protocol.standing import CheckMark
from treadle.protocol.steps import ApprovalRequest
from treadle.protocol.tasks import TaskCounts
from treadle.protocol.text import shorten
from treadle.protocol.value import Value

MEMO_KEY = "status"
IN_LINE_KEY = "in_line"
"""A second memo: whether the run waits for a host to call it."""
EVALUATION = "via=eval"
"""The label of the runs of `treadle eval`. Their halts are results, and call for nobody."""
_MEMO_BYTES = 2_000

State = Literal["running", "paused", "waiting", "orphaned", "halted"]


class Whereabouts(Value):
    """Of the work that the branch does not show."""

    refs: tuple[str, ...] = ()
    undelivered: bool = False
    """The last push failed, so the newest commits may be in the run's store alone."""
    uncommitted: bool = False
    """Iterations are open, whose files are in the working copies alone."""


class Readied(Value):
    branch: str
    commit: str


class Outlook(Value):
    """What merging `branch` into `onto` would come to now. The counts are of the run's own changes."""

    branch: str
    onto: str
    state: Literal["fast_forward", "clean", "conflicts", "merged"]
    conflicts: tuple[str, ...] = ()
    behind: int = 0
    """How many commits `onto` has that `branch` lacks."""
    files: int = 0
    insertions: int = 0
    deletions: int = 0


class Status(Value):
    loop_id: str
    state: State = "running"
    reason: Reason | None = None
    detail: str = ""
    """Why it halted, or what it is doing or waiting for."""
    shortfall: Shortfall | None = None
    """Where that is a spent pool."""
    suspended: bool = False
    """An orphan whose worker is only stopped, as by Ctrl-Z."""
    pausing: bool = False
    """A pause was asked for, and work is still in hand."""
    halting: bool = False
    goal: str = ""
    iter: int = 0
    tokens_used: int = 0
    cache_read_tokens: int = 0
    cost_usd: float | None = 0
    cost_status: CostStatus = "exact"
    elapsed_s: float = 0
    max_iterations: int | None = None
    max_tokens_total: int | None = None
    max_cost_usd: float | None = None
    max_wall_clock_hours: float | None = None
    acceptance_passed: bool = False
    progress_metric: float | None = None
    spread: Spread | None = None
    """With `noise: auto`."""
    gain: Comparison | None = None
    """Of a noisy measure, over the base."""
    last_summary: str = ""
    repo: str = ""
    branch: str = ""
    base_commit: str | None = None
    commit: str | None = None
    readying: bool = False
    """`treadle ready` was asked for, and has not finished."""
    ready: Readied | None = None
    """While the ready branch holds all of the work."""
    merge: Outlook | None = None
    """Only where one run's status is asked for, on its own machine."""
    best_commit: str | None = None
    whereabouts: Whereabouts | None = None
    checks: tuple[CheckMark, ...] = ()
    skipped: dict[str, int] = {}
    """For each check that skips tests on the last commit, how many."""
    tasks: TaskCounts = TaskCounts()
    approvals: tuple[ApprovalRequest, ...] = ()
    dropped: tuple[str, ...] = ()
    """Paths whose changes are not on the branch."""
    questions: tuple[str, ...] = ()
    test_changes: tuple[ChangedTest, ...] = ()
    """Those that a `needs_review` halt waits for."""
    excused: tuple[str, ...] = ()
    """Tests that fail as they did at the start, under `allow_failing`."""
    labels: tuple[str, ...] = ()
    started_at: datetime | None = None
    shown_at: datetime | None = None
    """When `elapsed_s` was read."""
    queue: str = ""
    """The task queue of the worker that holds the working copies."""

    def for_memo(self) -> "Status":
        """Cut to the size that a workflow's memo should keep to."""
        brief = self
        for text, items in [(300, 20), (160, 10), (80, 5), (30, 1)]:
            if len(brief.model_dump_json().encode()) <= _MEMO_BYTES:
                break
            brief = self.but(
                goal=shorten(self.goal, text),
                detail=shorten(self.detail, text),
                last_summary=shorten(self.last_summary, text),
                checks=tuple(check.but(name=shorten(check.name, text)) for check in self.checks[:items]),
                skipped={shorten(name, text): count for name, count in list(self.skipped.items())[:items]},
                dropped=tuple(shorten(path, text) for path in self.dropped[:items]),
                excused=tuple(shorten(test, text) for test in self.excused[:items]),
                questions=tuple(shorten(question, text) for question in self.questions[-items:]),
                test_changes=tuple(
                    ChangedTest(id=one.id, path=shorten(one.path, text), why=shorten(one.why, text))
                    for one in self.test_changes[:items]
                ),
                approvals=tuple(
                    ask.cut_to(0).but(label=shorten(ask.label, text), turn="", task="", rule="")
                    for ask in self.approvals[:items]
                ),
            )
        return brief
