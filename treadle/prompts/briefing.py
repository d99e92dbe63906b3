"""What the templates draw on."""

from treadle.core import handoff_record as handoffs
from treadle.core import measure
from treadle.core.handoff_record import HandoffRecord, LoggedChoice
from treadle.core.plan import lines, task_at
from treadle.core.preparation import pending_tests
from treadle.core.results import CheckResult
from treadle.prd.schema import LoadedPrd, Task
from treadle.protocol.drops import Drop
from treadle.protocol.events import Flake
from treadle.protocol.memory import Fact
from treadle.protocol.preparation import WrittenTests
from treadle.protocol.ready import short_name
from treadle.protocol.state import RunState
from treadle.protocol.tasks import closed_count
from treadle.protocol.value import Value


class Instructions(Value):
    """A file such as AGENTS.md."""

    path: str
    text: str
    is_cut: bool = False


class Repository(Value):
    """As the base commit and the PRD have it, and so the same in every turn."""

    commit: str = ""
    size: int = 0
    """In files."""
    map: str = ""
    instructions: tuple[Instructions, ...] = ()
    more_instructions: tuple[str, ...] = ()
    """The paths of those that hold for only some of the files."""
    has_tests: bool = False
    protected: tuple[str, ...] = ()
    """Files and parts of files, beyond the tests and the PRD's patterns."""
    network: bool | tuple[str, ...] = False
    remembers: bool = False
    """Its memory takes proposals."""


class Places(Value):
    """Where a name occurs, as `path:line`."""

    name: str
    definitions: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()


class Briefing(Value):
    """What the run knows that this turn should."""

    loaded: LoadedPrd
    state: RunState
    task: int
    repository: Repository = Repository()
    elapsed: float = 0
    record: HandoffRecord | None = None
    decisions: tuple[LoggedChoice, ...] = ()
    remarks: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    failing: tuple[CheckResult, ...] = ()
    taken_back: tuple[CheckResult, ...] = ()
    flaky: tuple[Flake, ...] = ()
    steering: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    """Since the base commit."""
    places: tuple[Places, ...] = ()
    facts: dict[int, Fact] = {}
    """From the memory, by number."""
    diff: str = ""
    asked: tuple[str, ...] = ()
    dropped: tuple[Drop, ...] = ()

    def notes(self, *, with_the_last: object = True) -> str:
        """The decisions, and the last handoff."""
        return handoffs.render(self.record if with_the_last else None, self.decisions)

    @property
    def own_task(self) -> Task | None:
        return task_at(self.loaded.prd, self.task)

    @property
    def tasks_closed(self) -> int:
        return closed_count(self.state.standing.tasks)

    @property
    def other_open_tasks(self) -> list[str]:
        every = enumerate(lines(self.loaded.prd.tasks, self.state.standing.tasks))
        return [line.title for index, line in every if index != self.task and line.status == "open"]

    @property
    def pending_tests(self) -> WrittenTests | None:
        return pending_tests(self.loaded, self.own_task)

    @property
    def why_untested(self) -> str:
        written = self.loaded.preparation.tests.get(task.id) if (task := self.own_task) else None
        return written.summary if written and not written.commit else ""

    @property
    def merged_in(self) -> str:
        return short_name(self.state.ready.onto)

    @property
    def why_worse(self) -> str:
        prd, standing = self.loaded.prd, self.state.standing
        is_worse = measure.versus_best(prd, standing) <= measure.Versus.WORSE
        return measure.why_worse(prd, standing) if is_worse else ""

    @property
    def measure(self) -> str:
        number = self.state.standing.measure
        return measure.shown(number) if self.loaded.prd.progress and number is not None else ""

    @property
    def budget_left(self) -> str:
        caps, spent = self.state.ledger.caps, self.state.ledger.spent
        money = "" if caps.cost is None else f"${max(caps.cost - spent.cost, 0):.2f}, "
        minutes = max(caps.seconds - self.elapsed, 0) / 60
        return f"{money}{max(caps.tokens - spent.tokens, 0):,} tokens and {minutes:.0f} minutes"
