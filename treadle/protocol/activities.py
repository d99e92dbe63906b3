"""The activities' names and signatures: all that the workflows know of them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import Field, JsonValue

from treadle.protocol.ending import Ending
from treadle.protocol.events import BudgetWarning, Intervention, Notice
from treadle.protocol.halts import Halt
from treadle.protocol.keys import RoleName
from treadle.protocol.pool import Shortfall
from treadle.protocol.request import Resumption, RunRequest
from treadle.protocol.spend import Allowance, Spend
from treadle.protocol.standing import Standing
from treadle.protocol.state import Iteration, OpenTurn, RunState
from treadle.protocol.steps import Decision, ModelStep, Stride, ToolStep
from treadle.protocol.value import Value

HALTED = "Halted"
"""The type of an activity's failure whose one detail is a `Halt`."""
ID_IN_USE = "IdInUse"
NO_ROOM = "NoRoom"


class ForRun(Value):
    run_id: str


class SeeksHost(ForRun):
    waits: bool = False
    """If it is refused, it waits in line. Otherwise Temporal asks again and again."""


class Claim(SeeksHost):
    called: bool = False
    request: RunRequest
    execution: str
    shared: bool


class Admit(ForRun):
    request: RunRequest
    anew: bool = False
    """It gives up the seat that it has."""


class Admission(Value):
    shortfall: Shortfall | None = None
    """None once the run is let in."""
    why: str = ""
    not_before: datetime | None = None
    """None where room may come at any moment."""


class WithState(ForRun):
    state: RunState


Digest = tuple[JsonValue, ...]
"""Events, for machines without the run's folder. A workflow never reads them: some may be new to it."""


class Advanced(Value):
    state: RunState
    events: Digest = ()


class Watch(ForRun):
    knows_halt: bool = False
    knows_draining: bool = False
    knows_until: datetime | None = None
    """Of the host's suspensions."""


class News(Value):
    halt: Halt | None = None
    draining: bool = False
    suspensions: tuple[tuple[datetime, datetime], ...] = ()


class Volunteer(Value):
    queue: str


class Amend(WithState):
    key: str
    amendment: Resumption
    caps_only: bool
    open_tasks: tuple[int, ...] = ()


class Amended(Value):
    state: RunState
    moves: dict[int, int] = {}
    """The new index of each open task that is still in the plan."""


class Stop(ForRun):
    halt: Halt


class Record(ForRun):
    key: str
    event: Intervention | BudgetWarning | Notice


class Turn(WithState):
    """One agent's turn at an iteration. A usage limit splits it into several rounds."""

    iteration: Iteration = Field(alias="lane")
    role: RoleName = "work"
    round: int = 0


class Begun(Value):
    builtin: bool = False
    agent: str = ""
    retries: int = 0
    step: int = 0
    """The first that is still to be taken."""
    seconds: float | None = None
    """What earlier rounds have left of the turn's time."""
    ending: Ending | None = None
    """Set where no agent is to run."""


class StepCall(ForRun):
    iteration: int
    try_number: int = 1
    role: RoleName
    deadline: datetime
    started_at: datetime | None = None
    round: int = 0
    step: int = 0
    retry: int = Field(default=0, alias="attempt")
    index: int = 0
    decision: Decision | None = None


class Land(WithState):
    iteration: Iteration = Field(alias="lane")
    ending: Ending
    review: Ending | None = None

    @classmethod
    def after(cls, turn: OpenTurn, ending: Ending, state: RunState) -> "Land":
        worked, review = (turn.worked, ending) if turn.worked else (ending, None)
        return cls(run_id=state.run_id, state=state, iteration=turn.iteration, ending=worked, review=review)


class TriesWanted(Value):
    tries: int = 1
    least: Allowance = Allowance(tokens=0, cost=None)
    """With less than this, a try is not worth starting."""
    pool_pays_for: int | None = None
    """Where that is fewer."""


class Choose(WithState):
    tries: tuple[OpenTurn, ...]


class Chosen(Value):
    next: Literal["review", "land"]
    try_number: int
    spend: Spend


class Evaluated(Value):
    next: Literal["review", "deliver"]
    spend: Spend


class Landed(Value):
    spend: Spend
    standing: Standing
    logged: int
    events: Digest = ()


class LandedInOneStep(Landed):
    """Version 1's answer, which has no standing where a review comes first."""

    standing: Standing | None = None  # type: ignore[assignment]
    logged: int = 0


class JoinTurn(ForRun):
    workflow_id: str


class Done(Value):
    pass


A = TypeVar("A", bound=ForRun)
R = TypeVar("R", bound=Value)


@dataclass(frozen=True)
class Activity(Generic[A, R]):
    name: str
    argument: type[A]
    result: type[R]


ADMIT = Activity("admit_run", Admit, Admission)
CLAIM = Activity("claim_run", Claim, Advanced)
VOLUNTEER = Activity("volunteer", SeeksHost, Volunteer)
WATCH = Activity("watch_run", Watch, News)
RELEASE = Activity("release_run", WithState, Done)
PREPARE = Activity("prepare_run", WithState, Advanced)
AMEND = Activity("amend_run", Amend, Amended)
SUSPENSIONS = Activity("list_suspensions", ForRun, News)
RECORD = Activity("record_event", Record, Done)
STOP = Activity("stop_run", Stop, Done)
CLOSE = Activity("close_run", WithState, Advanced)
BEGIN = Activity("begin_iteration", Turn, Begun)
CALL_MODEL = Activity("call_model", StepCall, ModelStep)
CALL_TOOL = Activity("call_tool", StepCall, ToolStep)
TAKE_STEPS = Activity("take_steps", StepCall, Stride)
RUN_AGENT = Activity("run_agent", StepCall, Ending)
PASS_DECISION = Activity("pass_decision", StepCall, Done)
JOIN_TURN = Activity("join_turn", JoinTurn, Ending)
COUNT_TRIES = Activity("count_tries", Turn, TriesWanted)
CHOOSE = Activity("choose_try", Choose, Chosen)
COLLECT = Activity("collect_work", Land, Done)
EVALUATE = Activity("evaluate_iteration", Land, Evaluated)
DELIVER = Activity("deliver_iteration", Land, Landed)
LAND = Activity("land_iteration", Land, LandedInOneStep)
