"""A run's status, from its workflow's memo and, where this home has it, its folder. No worker is needed."""

from datetime import UTC, datetime

from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.client import WorkflowExecution, WorkflowExecutionDescription, WorkflowExecutionStatus

from treadle.git.whereabouts import whereabouts_of
from treadle.host.ownership import is_local, is_served, suspended_owner
from treadle.protocol.activities import CLAIM, WATCH
from treadle.protocol.halts import Reason
from treadle.protocol.state import RunState
from treadle.protocol.status import MEMO_KEY, Status, Whereabouts
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.folder import RunFolder
from treadle.storage.meter import live_spend

_TERMINATED = "The workflow was terminated."
_TAKEN_UP_SECONDS = 1.5
_REFUSALS = 3
_KNOWN_HERE = (
    "goal",
    "last_summary",
    "checks",
    "skipped",
    "dropped",
    "questions",
    "test_changes",
    "tokens_used",
    "cache_read_tokens",
    "cost_usd",
    "cost_status",
)


async def status_of(execution: WorkflowExecution) -> Status | None:
    """None for an execution that was refused its id."""
    is_open = execution.status is WorkflowExecutionStatus.RUNNING
    status: Status | None = await execution.memo_value(MEMO_KEY, None, type_hint=Status)
    if status is None:
        return (
            Status(loop_id=execution.id, state="waiting", detail="Waiting for a worker.") if is_open else None
        )
    if status.state != "halted" and not is_open:
        status = status.but(state="halted", reason=Reason.KILLED, detail=_TERMINATED, approvals=())
        status = status.but(pausing=False, halting=False)
    elif is_open and status.shown_at and status.state != "paused":
        status = status.but(elapsed_s=round(status.elapsed_s + _age(status.shown_at), 1))
    if is_local(status.queue) and (state := load_checkpoint(RunFolder.of(execution.id))):
        status = _with_local_detail(status, state)
    elif status.detail == _TERMINATED and status.iter:
        status = status.but(whereabouts=Whereabouts(uncommitted=True))
    if is_open and _is_orphaned(status, execution):
        pid = suspended_owner(status.queue) if is_local(status.queue) else None
        resume = f"`treadle resume {execution.id}`"
        stopped = f"Go on with `fg` or `kill -CONT {pid}`, or replace its worker with {resume}."
        detail = stopped if pid else f"Its worker is gone. Go on with {resume}."
        return status.but(state="orphaned", detail=detail, suspended=bool(pid))
    return status


def status_without_temporal(folder: RunFolder) -> Status | None:
    """For a run that the server has forgotten, or never knew."""
    if (state := load_checkpoint(folder)) is None:
        return None
    status = state.status(state.clock.since or datetime.now(UTC))
    if state.halt is None:
        detail = "This Temporal server does not know the run."
        status = status.but(state="halted", reason=Reason.KILLED, detail=detail)
    return _with_local_detail(status, state)


def folder_here(status: Status) -> RunFolder | None:
    """The run's folder, if it is here and no other host has taken the run since."""
    return RunFolder.of(status.loop_id) if is_local(status.queue) else None


def is_left_waiting(execution: WorkflowExecutionDescription) -> bool:
    """Whether no worker takes up its next step. The list of pollers cannot tell: it keeps those that left."""
    raw = execution.raw_description
    task = raw.pending_workflow_task
    if task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED:
        return _age(task.original_scheduled_time.ToDatetime(UTC)) > _TAKEN_UP_SECONDS
    # A run that has a host is always watched by it.
    if not (raw.HasField("pending_workflow_task") or raw.pending_activities):
        return True
    # One that cannot wait in line is refused again and again.
    return any(
        pending.activity_type.name == CLAIM.name and pending.attempt > _REFUSALS
        for pending in raw.pending_activities
    )


def _with_local_detail(status: Status, state: RunState) -> Status:
    """The memo is cut short, and knows of spend only once an iteration has landed."""
    ledger = state.ledger.but(spent=live_spend(RunFolder.of(state.run_id), state))
    saved = state.but(ledger=ledger).status(datetime.now(UTC))
    detail = saved.detail if state.halt and saved.reason == status.reason else status.detail
    found = status.whereabouts or whereabouts_of(RunFolder.of(state.run_id), state)
    return status.but(
        detail=detail, whereabouts=found, **{name: getattr(saved, name) for name in _KNOWN_HERE}
    )


def _is_orphaned(status: Status, execution: WorkflowExecution) -> bool:
    if is_local(status.queue):
        return not is_served(status.loop_id, status.queue)
    if not isinstance(execution, WorkflowExecutionDescription):
        return False
    for pending in execution.raw_description.pending_activities:
        if pending.activity_type.name == WATCH.name:
            started = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
            return not started and (pending.attempt > 1 or _age(pending.scheduled_time.ToDatetime(UTC)) > 2)
    # The watch of a host that stays away times out, and then it takes a worker to change the memo.
    return bool(status.queue) and is_left_waiting(execution)


def _age(moment: datetime) -> float:
    return max((datetime.now(UTC) - moment).total_seconds(), 0)
