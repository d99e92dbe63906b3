"""Every way a run can end, with its exit code."""

from enum import StrEnum

from treadle.core.value import Value


class Reason(StrEnum):
    ACCEPTED = "accepted"
    SETUP_FAILED = "setup_failed"
    DELIVERY_FAILED = "delivery_failed"
    INTERNAL_ERROR = "internal_error"
    ITERATION_CAP = "iteration_cap"
    TOKEN_CAP = "token_cap"
    COST_CAP = "cost_cap"
    TIME_CAP = "time_cap"
    NO_PROGRESS = "no_progress"
    DRIFT = "drift"
    KILLED = "killed"
    ERROR_RATE = "error_rate"
    PROVIDER_ERROR = "provider_error"
    BLOCKED = "blocked"
    ALREADY_PASSING = "already_passing"


class Halt(Value):
    reason: Reason
    detail: str = ""
    actor: str | None = None
