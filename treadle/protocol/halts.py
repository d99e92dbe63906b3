"""Every way a run can end: its reason, its exit code, and the order in which they are judged."""

from enum import StrEnum

from treadle.protocol.ledger import Caps, Ledger
from treadle.protocol.pool import Shortfall
from treadle.protocol.standing import Standing
from treadle.protocol.value import Value

ERROR_WINDOW = 10
ERRORS_THAT_HALT = 5
PROVIDER_FAILURES_THAT_HALT = 3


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
    NEEDS_REVIEW = "needs_review"


EXIT_CODES = {
    Reason.ACCEPTED: 0,
    Reason.SETUP_FAILED: 1,
    Reason.DELIVERY_FAILED: 1,
    Reason.INTERNAL_ERROR: 1,
    Reason.ITERATION_CAP: 3,
    Reason.TOKEN_CAP: 3,
    Reason.COST_CAP: 3,
    Reason.TIME_CAP: 3,
    Reason.NO_PROGRESS: 4,
    Reason.DRIFT: 5,
    Reason.KILLED: 6,
    Reason.ERROR_RATE: 7,
    Reason.PROVIDER_ERROR: 7,
    Reason.BLOCKED: 8,
    Reason.ALREADY_PASSING: 9,
    Reason.NEEDS_REVIEW: 10,
}


class Halt(Value):
    reason: Reason
    detail: str = ""
    actor: str | None = None
    shortfall: Shortfall | None = None
    """With the `cost_cap` of a spent pool, once the run has closed."""


def next_halt(standing: Standing, ledger: Ledger, iteration: int, elapsed: float) -> Halt | None:
    """The first halt that the state calls for.

    The other four come from outside the state and cut in at any moment: a kill, and the failure of set-up,
    of delivery or of treadle itself.
    """
    caps, idle = ledger.caps, not ledger.allowances
    beside = (
        ", beside what is kept back for the reviewer" if caps.review_share and not ledger.review_owed else ""
    )
    cost = f"{caps.cost:.2f}" if caps.cost and caps.cost == round(caps.cost, 2) else caps.cost
    nothing_to_do = idle and not standing.ready
    in_order = [
        (Reason.ACCEPTED, standing.accepted, "Every criterion passes on the delivered commit."),
        (
            Reason.ALREADY_PASSING,
            standing.already_passing,
            "The checks pass before any work, so they cannot tell when the goal is met. "
            "Add a check that fails today, or a task.",
        ),
        (Reason.NEEDS_REVIEW, idle and standing.needs_review, standing.needs_review),
        (
            Reason.PROVIDER_ERROR,
            standing.provider_refused or standing.provider_failures >= PROVIDER_FAILURES_THAT_HALT,
            standing.last_error,
        ),
        (
            Reason.ERROR_RATE,
            sum(standing.recent_errors) >= ERRORS_THAT_HALT,
            f"{sum(standing.recent_errors)} of the last {len(standing.recent_errors)} iterations errored. "
            f"The last error: {standing.last_error}",
        ),
        (Reason.BLOCKED, nothing_to_do and standing.gave_up, standing.gave_up),
        (Reason.DRIFT, standing.drift, standing.drift),
        (
            Reason.COST_CAP,
            ledger.out_of == "cost",
            f"What is left of max_cost_usd (${cost}) cannot pay for another model call{beside}.",
        ),
        (Reason.COST_CAP, ledger.out_of == "pool", "Its pool cannot pay for another model call."),
        (
            Reason.TOKEN_CAP,
            ledger.out_of == "tokens",
            f"What is left of max_tokens_total ({caps.tokens:,}) cannot cover another model call{beside}.",
        ),
        (Reason.TIME_CAP, elapsed >= caps.seconds, time_cap(caps).detail),
        (
            Reason.ITERATION_CAP,
            idle and iteration >= caps.iterations,
            f"The run has used all of max_iterations ({caps.iterations}).",
        ),
        (Reason.NO_PROGRESS, nothing_to_do, standing.stalled),
    ]
    return next((Halt(reason=reason, detail=detail) for reason, due, detail in in_order if due), None)


def time_cap(caps: Caps) -> Halt:
    hours = caps.seconds / 3600
    return Halt(reason=Reason.TIME_CAP, detail=f"The run has used all of max_wall_clock_hours ({hours:g}).")
