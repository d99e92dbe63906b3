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


async def take_turn(run: Run, number: int, try_number: int = 1) -> Ending:
    """While the agent cannot work, sleep, and go another round within the same iteration."""
    key = run.turn(number, try_number).iteration.key
    while run.turn(number, try_number).started or await _take_a_seat(run, key):
        try:
            if not (turn := run.turn(number, try_number)).started:
                run.change(number, try_number, edition=run.state.edition)
            child = _join(run, turn) if turn.started else await _start(run, turn)
            run.change(number, try_number, started=True)
            run.at_work[key] = turn.workflow_id(run.state.run_id)
            ending = await child
        finally:
            run.at_work.pop(key, None)
            run.seated.discard(key)
        if not (ending.waits and await _sleep_out(run, run.turn(number, try_number), ending)):
            return ending
        run.change(number, try_number, round=turn.round + 1, started=False)
    return STOPPED


async def _take_a_seat(run: Run, key: str) -> bool:
    """False once the run halts. Seats go in the order of asking, and none while the run continues as new."""

    def is_its_turn() -> bool:
        has_room = len(run.seated) < run.state.at_once and not run.landings_held
        return bool(run.halt) or run.state.most_tries == 1 or (has_room and run.unseated[0] == key)

    run.unseated.append(key)
    while not is_its_turn():
        await workflow.wait_condition(is_its_turn)
    run.unseated.remove(key)
    run.seated.add(key)
    return not run.halt


async def _start(run: Run, turn: OpenTurn) -> Awaitable[Ending]:
    state, policy = run.state, workflow.ParentClosePolicy
    return await workflow.start_child_workflow(
        AgentTurn.run,
        Turn(run_id=state.run_id, state=state, iteration=turn.iteration, role=turn.role, round=turn.round),
        id=turn.workflow_id(state.run_id),
        task_queue=state.host.queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        static_summary=f"Iteration {turn.iteration.key}: {turn.role}",
        # It must outlive a continue-as-new. Where the run is gone instead, `end_stray_turns` ends it.
        parent_close_policy=policy.TERMINATE if run.is_version_1 else policy.ABANDON,
    )


async def _join(run: Run, turn: OpenTurn) -> Ending:
    """A workflow can await only its own children, and an earlier execution started this one."""
    join = JoinTurn(run_id=run.state.run_id, workflow_id=turn.workflow_id(run.state.run_id))
    summary = f"Wait for iteration {turn.iteration.number}"
    return await run.perform(JOIN_TURN, join, summary, activity_id=join.workflow_id)


async def _sleep_out(run: Run, turn: OpenTurn, wait: Ending) -> bool:
    """False where the iteration must land as it is: a new PRD may name another agent, or the host leaves."""

    def is_over() -> bool:
        return turn.edition != run.state.edition or (run.draining and not run.is_version_1)

    # A reset time in the past, or none, must not make the run spin.
    least = min(2**turn.round, 900) if wait.how is How.USAGE_LIMIT else 1
    soonest = workflow.now() + timedelta(seconds=least)
    until = max(wait.until or soonest, soonest)
    run.asleep[turn.iteration.key] = wait.but(until=until)
    await wait_until(lambda: bool(run.halt) or is_over(), until - workflow.now(), "Wait for the agent")
    await workflow.wait_condition(lambda: bool(run.halt) or is_over() or not run.state.paused)
    del run.asleep[turn.iteration.key]
    return not is_over()
