"""How the workflows call activities."""

from datetime import timedelta
from typing import cast

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, FailureError

from treadle.protocol.activities import HALTED, A, Activity, R
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.pace import QUICK, SPARING
from treadle.protocol.text import one_line

WORKFLOW_TASK_TIMEOUT = timedelta(seconds=2)
"""How long a workflow waits for a worker that died while it was deciding."""

# Activities keep their own time limits, and turn their own errors into halts. Temporal's retries are only
# for a worker that died, so they never give up.
_NO_LIMIT = timedelta(days=365)
_RETRIES = RetryPolicy(initial_interval=timedelta(milliseconds=50), maximum_interval=timedelta(seconds=1))


async def perform(
    activity: Activity[A, R],
    argument: A,
    summary: str,
    queue: str | None = None,
    patience: timedelta | None = None,
    activity_id: str | None = None,
    sparing: bool = False,
) -> R:
    """`patience` is how long to wait for a worker to take the activity up."""
    result = await workflow.execute_activity(
        activity.name,
        argument,
        result_type=activity.result,
        task_queue=queue,
        activity_id=activity_id,
        summary=as_markdown(summary),
        start_to_close_timeout=_NO_LIMIT,
        schedule_to_start_timeout=patience,
        heartbeat_timeout=(SPARING if sparing else QUICK).silence,
        retry_policy=_RETRIES,
    )
    return cast(R, result)


def cause_of(error: FailureError) -> BaseException:
    cause: BaseException = error
    while not isinstance(cause, ApplicationError) and cause.__cause__:
        cause = cause.__cause__
    return cause


def halt_for(error: FailureError) -> Halt:
    cause = cause_of(error)
    if isinstance(cause, ApplicationError) and cause.type == HALTED:
        return Halt.model_validate(cause.details[0])
    return Halt(reason=Reason.INTERNAL_ERROR, detail=one_line(str(cause), 500))


def as_markdown(text: str, limit: int = 150) -> str:
    """Temporal's UI reads summaries and details as Markdown, so links, images and tags are defused."""
    return one_line(text, limit).translate({ord(mark): f"\\{mark}" for mark in "\\[<"})
