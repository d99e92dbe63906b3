"""One lane, from the agent's turn to the delivered commit: work, merge, check, review, push."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow

from treadle.core.assignment import Role
from treadle.core.calls import LAND, Land, Landed, Shift
from treadle.core.ending import Ending, How
from treadle.core.state import Lane
from treadle.workflows.effects import WORKFLOW_TASK_TIMEOUT
from treadle.workflows.iteration import STOPPED, AgentIteration
from treadle.workflows.run import Run


async def iterate(run: Run, lane: Lane) -> None:
    """An iteration that a halt cuts short keeps its loan, and the run's closing step commits its work."""
    try:
        ending = await _take_turn(run, lane, "work")
        landed = await _land(run, lane, ending, review=None)
        if landed and landed.standing is None:
            ledger, allowance = run.state.ledger.lend_again(lane.iteration, landed.spend)
            run.state = run.state.but(ledger=ledger)
            review = await _take_turn(run, lane.but(allowance=allowance), "review")
            await _land(run, lane, ending, review)
    finally:
        del run.lanes[lane.iteration]


async def _take_turn(run: Run, lane: Lane, role: Role) -> Ending:
    """Run an agent. While its plan is used up, sleep and try again within the same iteration."""
    number, round = lane.iteration, 0
    while not run.halt:
        state = run.snapshot().state
        suffix = ("-review" if role == "review" else "") + (f"-{round + 1}" if round else "")
        child = await workflow.start_child_workflow(
            AgentIteration.run,
            Shift(run_id=state.run_id, state=state, lane=lane, role=role, round=round),
            id=f"{state.run_id}/iteration-{number}{suffix}",
            task_queue=state.host.queue,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            static_summary=f"Review of iteration {number}" if role == "review" else f"Iteration {number}",
        )
        run.controls.iterations[number] = child
        try:
            ending: Ending = await child
        finally:
            del run.controls.iterations[number]
        if ending.how is not How.USAGE_LIMIT:
            return ending
        await _sleep_out(run, number, ending, round)
        round += 1
    return STOPPED


async def _sleep_out(run: Run, iteration: int, limit: Ending, round: int) -> None:
    # A reset time in the past, or none, must not make the run spin.
    soonest = workflow.now() + timedelta(seconds=min(2**round, 900))
    run.asleep[iteration] = max(limit.until or soonest, soonest)
    with suppress(TimeoutError):
        await workflow.wait_condition(
            lambda: run.halt is not None,
            timeout=run.asleep[iteration] - workflow.now(),
            timeout_summary="Wait for the usage limit to reset",
        )
    await workflow.wait_condition(lambda: run.halt is not None or not run.controls.paused)
    del run.asleep[iteration]


async def _land(run: Run, lane: Lane, ending: Ending, review: Ending | None) -> Landed | None:
    """One at a time, so that each result is checked on the newest head."""
    async with run.merge_queue:
        if run.halt or (review or ending).how is How.STOPPED:
            return None
        state = run.snapshot().state
        landing = Land(run_id=state.run_id, state=state, lane=lane, ending=ending, review=review)
        landed = await run.perform(LAND, landing, f"Check and deliver iteration {lane.iteration}")
        if landed.standing is not None:
            ledger = run.state.ledger.settle(lane.iteration, landed.spend, (review or ending).short_of)
            run.state = run.state.but(standing=landed.standing, ledger=ledger, logged=landed.logged)
        return landed
