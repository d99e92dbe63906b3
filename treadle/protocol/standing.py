"""Where a run stands after its last landing. Activities change it; the workflow just reads it."""

from collections.abc import Collection, Iterable
from typing import Any

from treadle.protocol.changed_tests import ChangedTest
from treadle.protocol.gain import Comparison, Spread
from treadle.protocol.memory import MemoryChange
from treadle.protocol.value import Value


class CheckMark(Value):
    name: str
    passed: bool


FINISH = -1
"""The task that ends every plan: make the run's own criteria pass. Other tasks go by their index."""
REMOVED = -2
"""The task of an open iteration, once an amendment has taken it out of the plan."""
MOST_DROPPED = 100


class CheckScore(CheckMark):
    count: int = 0
    """What it adds to the measure: its passing tests, or 1 for a passing check with no report."""
    skipped: int = 0


class Effort(Value):
    """The work so far on one task that is not closed."""

    stalled: int = 0
    silent: int = 0
    """Iterations in a row that left no handoff, where only a handoff can close the task."""
    setups: int = 0
    """Iterations that were excused, because they only waited for `setup`."""
    rung: int = 0
    best_count: int = 0
    """Of the task's own checks."""
    changed_files: bool = False
    broke: tuple[CheckScore, ...] = ()
    """How the checks that it broke stood before. It cannot be claimed until they are mended."""
    commits: tuple[str, ...] = ()
    """The latest few, for the reviewer."""
    times_sent_back: int = 0
    awaits_review: bool = False
    """Its work passes, but the reviewer could not judge it. So its next iteration is only a review."""
    unmerged: str | None = None
    """A commit of work that could not land, for the task's next iteration to start from."""
    conflicts: tuple[str, ...] = ()
    """With a new base. The head has the base's side of these files, and `unmerged` has both."""
    handoff: str | None = None
    unheard: bool = False
    """Changes of it were dropped, and no agent has been told yet. It cannot close until one has."""
    told: tuple[str, ...] = ()
    """The first few dropped paths that its agents are told of."""
    times_held: int = 0
    """How often it was kept open for that."""
    draft: str | None = None
    """A commit of tests that were not taken, for the next test writer to start from."""
    dispute: str = ""
    """Why the coder holds the task's written tests to be wrong, until a test writer has answered."""
    to_split: bool = False
    """It has stalled on the top rung, so the planner has its next iteration."""


class Confirmed(Value):
    """A head that lacked nothing but a person's answer, and where the journal has its confirmation."""

    head: str
    iteration: int
    key: str


class Standing(Value):
    head: str = ""
    checks: tuple[CheckScore, ...] = ()
    measure: float | None = None
    measured: bool = False
    """False until the baseline is checked, and again when a halt or an amendment calls for a new one."""
    known_head: str = ""
    """While `measured` is false: a head for which `checks` still hold, so that it needs no new baseline."""
    delivered: str = ""
    """The last head that is known to have reached the branch."""
    accepted: bool = False
    already_passing: bool = False
    evidenced: bool = False
    """A check has turned green or a task was verified: more than claims shows that work was done."""
    unplanned: bool = False
    """A planner has yet to turn the goal into tasks."""
    excused: tuple[str, ...] = ()
    """The first few tests that fail, as they did at the baseline, by the user's leave."""
    needs_review: str = ""
    """What waits for a person. While it is set, no iteration starts. A `resume` clears it."""
    test_changes: tuple[ChangedTest, ...] = ()
    """Those that wait for a person."""
    confirmed: Confirmed | None = None

    best: float | None = None
    best_commit: str = ""
    passed_at_best: tuple[str, ...] = ()
    spread: Spread | None = None
    compared: Comparison | None = None
    """The head against the best commit, where samples of a noisy measure were taken."""
    gain: Comparison | None = None
    """The latest best, or the head that met the goal, against the base."""

    tasks: str = ""
    """A letter a task: see `core.plan`."""
    ready: tuple[int, ...] = ()
    """The first few tasks that can be worked on, most urgent first."""
    goal_first: bool = False
    """Tasks were added to a plan of one, and wait until its goal is reached or stuck."""
    noted_after: int | None = None
    """The last iteration to start before a note that no agent has worked under yet."""
    efforts: dict[int, Effort] = {}
    reopenings: int = 0
    """How often closed tasks have been reopened."""
    gave_up: str = ""
    stalled: str = ""

    drift: str = ""
    worse_streak: int = 0
    recent_errors: tuple[bool, ...] = ()
    last_error: str = ""
    provider_failures: int = 0
    provider_refused: bool = False
    lowest_rung: int = 0
    """Agents below this rung lost their provider."""

    handoff: str | None = None
    """The name of the latest one, in the run's folder."""
    last_summary: str = ""
    dropped: tuple[str, ...] = ()
    """The first few paths whose latest change is not on the branch."""
    questions: tuple[str, ...] = ()
    """The latest few that agents have left for a person."""
    memory: MemoryChange = MemoryChange()

    @property
    def is_merging(self) -> bool:
        """Until the conflicts are resolved the head lacks some of the work, and stays off the branch."""
        return bool(self.effort(FINISH).conflicts)

    @property
    def for_the_branch(self) -> str:
        return self.delivered if self.is_merging else self.head

    def effort(self, task: int) -> Effort:
        return self.efforts.get(task, Effort())

    def with_effort(self, task: int, **changes: Any) -> "Standing":
        return self.but(efforts={**self.efforts, task: self.effort(task).but(**changes)})

    def heard_by(self, iteration: int) -> "Standing":
        return self.but(noted_after=None) if iteration > (self.noted_after or 0) else self

    def with_dropped(self, paths: Iterable[str]) -> "Standing":
        return self.but(dropped=tuple(sorted([*dict.fromkeys([*self.dropped, *paths])][:MOST_DROPPED])))

    def without_efforts(self, tasks: Collection[int]) -> "Standing":
        return self.but(efforts={task: effort for task, effort in self.efforts.items() if task not in tasks})
