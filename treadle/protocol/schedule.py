"""What a schedule hands to each of its firings, and what one firing tells the next."""

from treadle.protocol.activities import Activity, Done, ForRun
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.request import RunRequest
from treadle.protocol.status import Status
from treadle.protocol.value import Value

FIRING_WORKFLOW = "ScheduleFiring"
FIRED_KEY = "fired"
FAILURES_THAT_PAUSE = 3
SCHEDULE_LABEL = "schedule="


def schedule_id(name: str) -> str:
    return f"schedule:{name}"


def is_scheduled(labels: tuple[str, ...]) -> bool:
    return any(label.startswith(SCHEDULE_LABEL) for label in labels)


def is_a_quiet_firing(status: Status) -> bool:
    """It found nothing to do, and no person started it, so it wakes nobody and keeps next to nothing."""
    return is_scheduled(status.labels) and status.reason is Reason.ALREADY_PASSING


def why_quiet(earlier_fix: str) -> str:
    if not earlier_fix:
        return "The checks pass, so there is nothing to do."
    return f"The checks pass once treadle/{earlier_fix} is merged. For another fix, delete that branch."


class Firing(Value):
    name: str
    cron: str | None = None
    """As it was typed. Temporal keeps only what it means."""
    request: RunRequest
    """Its `base` is a branch, which the run reads when a worker takes it."""
    first: Status
    """What `list` shows until then."""
    contact: str | None = None


class Fired(Value):
    """A firing's memo and its result."""

    run_id: str | None = None
    reason: Reason | None = None
    failures: int = 0
    """In a row, since the schedule last paused itself."""
    fix: str = ""
    """The last accepted run, until the base passes without it."""

    def then(self, run_id: str, halt: Halt) -> "Fired":
        fired = self.but(run_id=run_id, reason=halt.reason)
        if halt.reason is Reason.ACCEPTED:
            return fired.but(failures=0, fix=run_id)
        if halt.reason is Reason.ALREADY_PASSING:
            return fired.but(failures=0, fix=self.fix if halt.detail == why_quiet(self.fix) else "")
        # A kill is a person's own doing, and tells nothing of the schedule.
        return fired.but(failures=self.failures + (halt.reason is not Reason.KILLED))


class ForSchedule(ForRun):
    name: str


class Leave(Value):
    granted: bool


class Failing(ForSchedule):
    reason: Reason
    detail: str
    goal: str
    contact: str | None = None


MAY_FIRE = Activity("may_fire", ForSchedule, Leave)
PAUSE_SCHEDULE = Activity("pause_schedule", Failing, Done)
ALERT_OF_PAUSE = Activity("alert_of_pause", Failing, Done)
