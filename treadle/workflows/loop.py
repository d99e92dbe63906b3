"""The loop: start an iteration for each free lane and ready task, and land each, until a halt is due."""

from temporalio import workflow

from treadle.protocol.activities import COLLECT, DELIVER, EVALUATE, Land
from treadle.protocol.ending import Ending, How
from treadle.protocol.state import OpenTurn, next_iteration, with_iteration
from treadle.workflows.admission import wait_for_room_again
from treadle.workflows.clock import check_the_clock
from treadle.workflows.controls import record_interventions
from treadle.workflows.run import Run
from treadle.workflows.tries import choose, open_tries, take_tries
from treadle.workflows.turns import take_turn
from treadle.workflows.version1 import land_in_one_step


async def loop(run: Run) -> None:
    """Returns when the run must halt, or is ready to continue as new."""
    if not run.prepared and not run.halt:
        await run.prepare()
    while True:
        await wait_for_room_again(run)
        await record_interventions(run)
        await check_the_clock(run)
        run.stop(None if run.amendment else run.state.next_halt(run.elapsed))
        if run.halt or run.leaving or (run.winding_down and not run.turns):
            return
        while run.may_start and (iteration := next_iteration(run.state, run.turns.values(), workflow.now())):
            run.state = with_iteration(run.state, iteration)
            run.turns[iteration.number] = OpenTurn(iteration=iteration)
            run.launch(iterate(run, iteration.number))
        await run.next_change()


async def iterate(run: Run, number: int) -> None:
    """Work, choose a try, evaluate, review, deliver. What a halt cuts short, closing the run commits."""
    try:
        await open_tries(run, number)
        landed = False
        while not landed:
            ending = await (take_tries if run.turns[number].tries else take_turn)(run, number)
            await _free_the_lane(run, number, ending)
            # One at a time, so that each result is checked on the newest head.
            async with run.merge_queue:
                if run.halt or ending.how is How.STOPPED:
                    return
                landed = await (land_in_one_step if run.is_version_1 else _land)(run, number, ending)
    finally:
        del run.turns[number]


async def _free_the_lane(run: Run, number: int, ending: Ending) -> None:
    turn = run.turns[number]
    if run.state.has_backlog and not (run.is_version_1 or run.halt or turn.worked or turn.tries):
        await run.perform(COLLECT, Land.after(turn, ending, run.state), f"Collect iteration {number}")
        run.turns[number] = run.turns[number].but(holds_lane=False)


async def _land(run: Run, number: int, ending: Ending) -> bool:
    """False where the reviewer's turn comes first."""
    if run.turns[number].tries:
        best = await choose(run, number)
        return best is not None and await _land(run, number, best)
    work = Land.after(run.turns[number], ending, run.state)
    evaluated = await run.perform(EVALUATE, work, f"Merge and check iteration {number}")
    if evaluated.next == "review":
        run.send_to_review(number, ending, evaluated.spend)
        return False
    work = work.but(state=run.state)
    run.settle(number, ending, await run.perform(DELIVER, work, f"Deliver iteration {number}"))
    return True
