"""The argument of the `AutonomousAgentLoop` workflow."""

from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.changed_tests import Answer
from treadle.protocol.events import Intervention
from treadle.protocol.ready import ReadyRequest
from treadle.protocol.state import OpenTurn, RunState
from treadle.protocol.steps import ApprovalRequest
from treadle.protocol.value import Value

WORKFLOW = "AutonomousAgentLoop"
TURN_WORKFLOW = "AgentIteration"
SHARED_QUEUE = "treadle"
STEERING_TOKENS = 4_000


class Resumption(Value):
    actor: str = "unknown"
    caps: CapChanges = CapChanges()
    packed_prd: str | None = None
    tasks: tuple[str, ...] = ()
    """To add to the plan."""
    notes: tuple[str, ...] = ()
    """Steering that an agent hears before the run can be accepted."""
    answers: tuple[Answer, ...] = ()
    ready: ReadyRequest | None = None
    """For a halted run."""
    allow_failing: bool = False

    @property
    def changes_the_work(self) -> bool:
        return bool(self.packed_prd or self.tasks or self.notes or self.allow_failing)

    @property
    def amends(self) -> bool:
        return self.changes_the_work or self.caps != CapChanges()

    def then(self, later: "Resumption") -> "Resumption":
        return later.but(
            caps=self.caps.then(later.caps),
            packed_prd=later.packed_prd or self.packed_prd,
            tasks=(*self.tasks, *later.tasks),
            notes=(*self.notes, *later.notes),
            allow_failing=self.allow_failing or later.allow_failing,
        )


class RunRequest(Value):
    prd: str = ""
    """The PRD's path, as the worker sees it."""
    packed_prd: str | None = None
    """The PRD itself, for a worker that cannot see the file."""
    repo: str | None = None
    """A path or URL. The default is the repository around the PRD."""
    base: str | None = None
    base_branch: str | None = None
    """The ref that `base` was read from."""
    labels: tuple[str, ...] = ()
    caps: CapChanges = CapChanges()
    """`caps.pool` names the pool to borrow from, in place of the PRD's."""
    triggered: bool = False
    """No person started it, so it waits for room in its pool before it starts."""
    earlier_fix: str = ""
    """An accepted run of the same schedule, which may not be merged yet."""
    resume: Resumption | None = None

    # The rest is carried over continue-as-new.
    state: RunState | None = None
    needs_host: bool = False
    unrecorded: tuple[Intervention, ...] = ()
    turns: tuple[OpenTurn, ...] = ()
    approvals: dict[str, tuple[int, ApprovalRequest]] = {}


def read_request(argument: object) -> RunRequest:
    """People write a first request and caps by hand, where a misspelling must never mean the default.

    Any other field that is unknown comes from a newer treadle.
    """
    fields = {"prd": argument} if isinstance(argument, str) else argument
    request = RunRequest.model_validate(fields)
    if request.state is None and isinstance(fields, dict):
        caps = {"caps": fields["resume"].get("caps", {})} if request.resume else fields
        RunRequest.model_validate(caps, extra="forbid")
    return request
