"""What a Temporal schedule starts: one run, under an id of its own, and the count of failures in a row.

A schedule cannot start the run itself. Its ids hold colons, which no branch can, and its own pause would
trip at the first halt, even one that found nothing to do.
"""

from temporalio import workflow
from temporalio.exceptions import ApplicationError, ChildWorkflowError, TerminatedError

from treadle.protocol.halts import Halt, Reason
from treadle.protocol.request import WORKFLOW
from treadle.protocol.schedule import (
    ALERT_OF_PAUSE,
    FAILURES_THAT_PAUSE,
    FIRED_KEY,
    FIRING_WORKFLOW,
    MAY_FIRE,
    PAUSE_SCHEDULE,
    Failing,
    Fired,
    Firing,
    ForSchedule,
)
from treadle.protocol.status import MEMO_KEY
from treadle.workflows.effects import WORKFLOW_TASK_TIMEOUT, as_markdown, halt_for, perform


@workflow.defn(name=FIRING_WORKFLOW)
class ScheduleFiring:
    @workflow.run
    async def run(self, firing: Firing) -> Fired:
        """It is open for as long as its run is, which is what keeps the schedule from overlapping."""
        last: Fired = workflow.get_last_completion_result(Fired) or Fired()
        run_id = f"{firing.name}-{workflow.now():%Y%m%d-%H%M}-{workflow.uuid4().hex[:6]}"
        # It may have waited for a worker, or behind another firing, since before a pause.
        leave = await perform(MAY_FIRE, ForSchedule(run_id=run_id, name=firing.name), "See if it is paused")
        if not leave.granted:
            return _shown(last)
        _shown(Fired(run_id=run_id, failures=last.failures))
        halt = await _run_once(firing, run_id, last.fix)
        fired = _shown(last.then(run_id, halt))
        if fired.failures < FAILURES_THAT_PAUSE:
            return fired
        failing = Failing(
            run_id=run_id,
            name=firing.name,
            reason=halt.reason,
            detail=halt.detail,
            goal=firing.first.goal,
            contact=firing.contact,
        )
        await perform(PAUSE_SCHEDULE, failing, "Pause the schedule")
        await perform(ALERT_OF_PAUSE, failing, "Send the alert", sparing=True)
        return _shown(fired.but(failures=0))


async def _run_once(firing: Firing, run_id: str, earlier_fix: str) -> Halt:
    first = firing.first.but(loop_id=run_id, branch=f"treadle/{run_id}", started_at=workflow.now())
    try:
        await workflow.execute_child_workflow(
            WORKFLOW,
            firing.request.but(earlier_fix=earlier_fix),
            id=run_id,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            memo={MEMO_KEY: first.for_memo()},
            static_summary=as_markdown(first.goal),
        )
    except ChildWorkflowError as error:
        if isinstance(cause := error.cause, TerminatedError):
            return Halt(reason=Reason.KILLED)
        if isinstance(cause, ApplicationError) and cause.type and cause.type in list(Reason):
            return Halt(reason=Reason(cause.type), detail=cause.message.removeprefix(f"{cause.type}: "))
        return halt_for(error)
    return Halt(reason=Reason.ACCEPTED)


def _shown(fired: Fired) -> Fired:
    workflow.upsert_memo({FIRED_KEY: fired})
    return fired
