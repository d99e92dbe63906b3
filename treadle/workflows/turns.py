"""Having an agent take its turn, as a child workflow, and sleeping while it cannot."""

from collections.abc import Awaitable
from datetime import timedelta

from temporalio import workflow

from treadle.protocol.activities import JOIN_TURN, JoinTurn, Turn
from treadle.protocol.ending import Ending, How
from treadle.protocol.state import OpenTurn
from treadle.workflows.agent_turn import STOPPED, AgentTurn
from treadle.workflows.effects import WORKFLOW_TASK_TIMEOUT
from treadle.workflows.run import Run
from treadle.workflows.waiting import wait_until


async def take_turn(run: Run, number: int) -> Ending:
    """While the agent cannot work, sleep, and go another round within the same iteration."""
    while (turn := run.turns[number]).started or not run.halt:
        if not turn.started:
            run.turns[number] = turn.but(edition=run.state.edition)
        child = _join(run, turn) if turn.started else await _start(run, turn)
        run.turns[number] = run.turns[number].but(started=True)
        run.at_work[number] = turn.workflow_id(run.state.run_id)
        try:
            ending = await child
        finally:
            del run.at_work[number]
        if not (ending.waits and await _sleep_out(run, number, ending)):
            return ending
        run.turns[number] = run.turns[number].but(round=turn.round + 1, started=False)
    return STOPPED


async def _start(run: Run, turn: OpenTurn) -> Awaitable[Ending]:
    state, number, policy = run.state, turn.iteration.number, workflow.ParentClosePolicy
    return await workflow.start_child_workflow(
        AgentTurn.run,
        Turn(run_id=state.run_id, state=state, iteration=turn.iteration, role=turn.role, round=turn.round),
        id=turn.workflow_id(state.run_id),
        task_queue=state.host.queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        static_summary=f"Iteration {number}: {turn.role}",
        # It must outlive a continue-as-new. Where the run is gone instead, `end_stray_turns` ends it.
        parent_close_policy=policy.TERMINATE if run.is_version_1 else policy.ABANDON,
    )


async def _join(run: Run, turn: OpenTurn) -> Ending:
    """A workflow can await only its own children, and an earlier execution started this one."""
    join = JoinTurn(run_id=run.state.run_id, workflow_id=turn.workflow_id(run.state.run_id))
    summary = f"Wait for iteration {turn.iteration.number}"
    return await run.perform(JOIN_TURN, join, summary, activity_id=join.workflow_id)


async def _sleep_out(run: Run, number: int, wait: Ending) -> bool:
    """False where the iteration must land as it is: a new PRD may name another agent, or the host leaves."""

    def is_over() -> bool:
        return run.turns[number].edition != run.state.edition or (run.draining and not run.is_version_1)

    # A reset time in the past, or none, must not make the run spin.
    least = min(2 ** run.turns[number].round, 900) if wait.how is How.USAGE_LIMIT else 1
    soonest = workflow.now() + timedelta(seconds=least)
    until = max(wait.until or soonest, soonest)
    run.asleep[number] = wait.but(until=until)
    await wait_until(lambda: bool(run.halt) or is_over(), until - workflow.now(), "Wait for the agent")
    await workflow.wait_condition(lambda: bool(run.halt) or is_over() or not run.state.paused)
    del run.asleep[number]
    return not is_over()
