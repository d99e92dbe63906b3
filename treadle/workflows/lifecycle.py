"""The workflow around the loop: it finds the run a host, keeps its history short, and closes it."""

import asyncio
from typing import Any, NoReturn

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from treadle.protocol.activities import CLOSE, ID_IN_USE, RELEASE
from treadle.protocol.halts import Reason
from treadle.protocol.request import WORKFLOW, RunRequest, read_request
from treadle.protocol.status import MEMO_KEY, Status
from treadle.workflows.admission import wait_for_room
from treadle.workflows.amendments import apply_amendments, bind_caps
from treadle.workflows.clock import keep_time
from treadle.workflows.controls import Controls, enforce_halt, pass_on_decisions, record_the_rest
from treadle.workflows.effects import WORKFLOW_TASK_TIMEOUT, cause_of, halt_for
from treadle.workflows.hosting import claim, watch_host
from treadle.workflows.loop import iterate, loop
from treadle.workflows.run import Run
from treadle.workflows.showing import keep_showing, show, status_of


@workflow.defn(name=WORKFLOW)
class AutonomousAgentLoop(Controls):
    @workflow.init
    def __init__(self, argument: Any = "") -> None:
        try:
            self._run = Run(read_request(argument))
        except ValidationError as error:
            # Only the workflow's task fails, so a carried request waits for a worker that can read it.
            if isinstance(argument, dict) and argument.get("state"):
                raise
            raise ApplicationError(str(error), type="ValidationError", non_retryable=True) from None

    @workflow.run
    async def run(self, argument: Any = "") -> Status:
        run, work = self._run, asyncio.create_task(_host_the_loop(self._run))
        while not (work.done() or run.host_lost):
            try:
                await workflow.wait_condition(lambda: work.done() or run.host_lost)
            except asyncio.CancelledError:
                self.kill("The workflow was cancelled.", "a Temporal cancellation")
        if work.done():
            work.result()
        if not run.closed:
            _continue_as_new(run)
        status = show(run)
        if status.reason is not Reason.ACCEPTED:
            raise ApplicationError(
                f"{status.reason}: {status.detail}", type=status.reason, non_retryable=True
            )
        return status

    @workflow.query
    def status(self) -> Status:
        return status_of(self._run)


async def _host_the_loop(run: Run) -> None:
    try:
        await wait_for_room(run)
        if not (run.halt and run.shortfall):
            await claim(run)
    except FailureError as error:
        cause = cause_of(error)
        if isinstance(cause, ApplicationError) and cause.type == ID_IN_USE:
            # Leave no memo: `status` must go on showing the run that owns the id.
            raise ApplicationError(cause.message, type=ID_IN_USE, non_retryable=True) from None
        run.stop(halt_for(error))
    if not run.claimed:
        run.closed = True
        return
    run.state = run.state.but(clock=run.state.clock.started(workflow.now()))
    for number in run.turns:
        run.launch(iterate(run, number))
    for work in _BESIDE_THE_LOOP:
        run.launch(work(run))
    await run.guarded(_loop_and_hand_over(run))
    if run.halt and not run.released:
        await workflow.wait_condition(lambda: not run.turns)
        # An amendment may be under way.
        async with run.merge_queue:
            await run.guarded(record_the_rest(run))
        run.state = (await run.perform(CLOSE, run.snapshot(), "Commit what is left, and report")).state
        run.closed = True


async def _loop_and_hand_over(run: Run) -> None:
    await loop(run)
    if run.draining and not (run.halt or run.turns):
        async with run.merge_queue:
            await run.perform(RELEASE, run.snapshot(), "Hand the run over")
        run.released = True


async def _keep_short(run: Run) -> None:
    """Continue as new between two landings. The agents work on, and the next execution joins them."""
    await workflow.wait_condition(lambda: run.history_is_long and run.prepared and not run.is_version_1)
    async with run.merge_queue:
        run.landings_held = True
        await workflow.wait_condition(lambda: bool(run.halt) or run.winding_down)
        run.landings_held = False


def _continue_as_new(run: Run) -> NoReturn:
    moves = run.host_lost or run.released
    # Until the baseline is done, a new host has nothing to go on but the first request.
    request = (RunRequest() if run.prepared else run.request).but(
        state=run.state.but(ledger=run.state.ledger.write_off()) if moves else run.state,
        needs_host=moves,
        resume=run.amendment,
        unrecorded=tuple(run.unrecorded),
        turns=() if moves else tuple(run.turns.values()),
        approvals={} if moves else run.approvals,
    )
    # Without one, the next execution would show this one's first memo until its own first task is done.
    status = status_of(run).but(queue="") if moves else status_of(run)
    workflow.continue_as_new(request, task_timeout=WORKFLOW_TASK_TIMEOUT, memo={MEMO_KEY: status.for_memo()})


# In this order, which histories replay.
_BESIDE_THE_LOOP = (
    *(watch_host, keep_time, enforce_halt, pass_on_decisions, keep_showing),
    *(_keep_short, bind_caps, apply_amendments),
)
