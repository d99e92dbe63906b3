"""What goes on beside the loop: the wall clock, halting, passing on decisions, and keeping the record."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from treadle.core.calls import RECORD, STOP, Record, Stop
from treadle.core.halts import time_cap
from treadle.workflows.run import Run


async def keep_time(run: Run) -> None:
    while (left := run.state.ledger.caps.seconds - run.elapsed) > 0:
        try:
            await workflow.wait_condition(lambda: run.at_rest, timeout=left, timeout_summary="Wall-clock cap")
        except TimeoutError:
            break
        run.state = run.state.but(clock=run.state.clock.stopped(workflow.now()))
        await workflow.wait_condition(lambda: not run.at_rest)
        run.state = run.state.but(clock=run.state.clock.started(workflow.now()))
    run.controls.stop(time_cap(run.state))


async def enforce_halt(run: Run) -> None:
    """Cancelling activities would wait for their heartbeats; the stop marker ends them at once."""
    await workflow.wait_condition(lambda: run.halt is not None)
    if run.halt and (run.lanes or not run.prepared):
        stop = Stop(run_id=run.state.run_id, halt=run.halt)
        await run.perform(STOP, stop, "Stop every process of the run")
        await run.signal_iterations("stop")


async def pass_on_decisions(run: Run) -> None:
    controls = run.controls
    while True:
        await workflow.wait_condition(lambda: bool(controls.decisions))
        number, decision = controls.decisions.pop(0)
        if iteration := controls.iterations.get(number):
            with suppress(FailureError):
                await iteration.signal("decide", decision)


async def record_interventions(run: Run) -> None:
    unrecorded = run.controls.unrecorded
    while unrecorded:
        record = Record(run_id=run.state.run_id, key=str(workflow.uuid4()), intervention=unrecorded[0])
        await run.perform(RECORD, record, f"Record: {unrecorded[0].action} by {unrecorded[0].actor}")
        del unrecorded[0]
