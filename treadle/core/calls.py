"""The activities' names and signatures: all that the workflows know of them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from treadle.core.assignment import Role
from treadle.core.ending import Ending
from treadle.core.events import BudgetWarning, Event, Intervention, Notice
from treadle.core.halts import Halt
from treadle.core.request import RunRequest
from treadle.core.spend import Spend
from treadle.core.standing import Standing
from treadle.core.state import Lane, RunState
from treadle.core.steps import Decision, ModelStep, ToolStep
from treadle.core.value import Value

HALTED = "Halted"
"""The type of an activity's failure whose one detail is a `Halt`."""
ID_IN_USE = "IdInUse"


class ForRun(Value):
    run_id: str


class Claim(ForRun):
    request: RunRequest
    execution: str
    shared: bool


class WithState(ForRun):
    state: RunState


class Advanced(Value):
    """The state that an activity left, and a digest of the events for machines without the run's folder."""

    state: RunState
    events: tuple[Event, ...] = ()


class Watch(ForRun):
    knows_halt: bool = False
    knows_draining: bool = False


class News(Value):
    halt: Halt | None = None
    draining: bool = False


class Volunteer(Value):
    queue: str


class Stop(ForRun):
    halt: Halt


class Record(ForRun):
    key: str
    event: Intervention | BudgetWarning | Notice


class Shift(WithState):
    """One agent's turn at a lane. A usage limit splits an iteration into several rounds."""

    lane: Lane
    role: Role = "work"
    round: int = 0


class Begun(Value):
    builtin: bool
    agent: str
    retries: int


class StepCall(ForRun):
    iteration: int
    role: Role
    deadline: datetime
    round: int = 0
    step: int = 0
    attempt: int = 0
    index: int = 0
    decision: Decision | None = None


class Land(WithState):
    lane: Lane
    ending: Ending
    review: Ending | None = None


class Landed(Value):
    spend: Spend
    standing: Standing | None = None
    """None where the work must be reviewed before it can land."""
    logged: int = 0
    events: tuple[Event, ...] = ()


class Done(Value):
    pass


A = TypeVar("A", bound=ForRun)
R = TypeVar("R", bound=Value)


@dataclass(frozen=True)
class Call(Generic[A, R]):
    name: str
    argument: type[A]
    result: type[R]


CLAIM = Call("claim_run", Claim, Advanced)
VOLUNTEER = Call("volunteer", ForRun, Volunteer)
WATCH = Call("watch_run", Watch, News)
RELEASE = Call("release_run", WithState, Done)
PREPARE = Call("prepare_run", WithState, Advanced)
RECORD = Call("record_event", Record, Done)
STOP = Call("stop_run", Stop, Done)
CLOSE = Call("close_run", WithState, Advanced)
BEGIN = Call("begin_iteration", Shift, Begun)
CALL_MODEL = Call("call_model", StepCall, ModelStep)
CALL_TOOL = Call("call_tool", StepCall, ToolStep)
RUN_AGENT = Call("run_agent", StepCall, Ending)
LAND = Call("land_iteration", Land, Landed)
