"""Several tries at one iteration: sharing its allowance out, taking their turns, and choosing the best."""

import asyncio

from treadle.protocol.activities import CHOOSE, COUNT_TRIES, Choose, Turn
from treadle.protocol.ending import Ending, How
from treadle.protocol.state import OpenTurn
from treadle.workflows.agent_turn import STOPPED
from treadle.workflows.run import Run
from treadle.workflows.turns import take_turn


async def open_tries(run: Run, number: int) -> None:
    """As many as the PRD wants for this iteration, and the budget can pay for."""
    turn, state = run.turns[number], run.state
    if state.most_tries == 1 or run.is_version_1 or turn.tries or turn.started or turn.round or turn.worked:
        return
    call = Turn(run_id=state.run_id, state=state, iteration=turn.iteration)
    wanted = await run.perform(COUNT_TRIES, call, f"Count the tries of iteration {number}")
    ledger, count, allowance = run.state.ledger.share_out(
        number, wanted.pool_pays_for or wanted.tries, wanted.least
    )
    iteration = run.turns[number].iteration.but(allowance=allowance, tries=count, tries_wanted=wanted.tries)
    tries = tuple(OpenTurn(iteration=iteration.but(try_number=n)) for n in range(1, count + 1))
    run.state = run.state.but(ledger=ledger)
    run.turns[number] = OpenTurn(iteration=iteration, tries=tries if count > 1 else ())


async def take_tries(run: Run, number: int) -> Ending:
    """Those that have not ended yet. If one fails, the run halts, and that ends the others."""

    async def take(try_number: int) -> None:
        run.change(number, try_number, ended=await take_turn(run, number, try_number))

    due = [one.iteration.try_number for one in run.turns[number].tries if not one.ended]
    await asyncio.gather(*(run.guarded(take(try_number)) for try_number in due))
    all_ran = all(one.ended and one.ended.how is not How.STOPPED for one in run.turns[number].tries)
    return Ending(how=How.FINISHED) if all_ran else STOPPED


async def choose(run: Run, number: int) -> Ending | None:
    """The best try becomes the iteration's only one. None where the reviewer must first see a try."""
    call = Choose(run_id=run.state.run_id, state=run.state, tries=run.turns[number].tries)
    chosen = await run.perform(CHOOSE, call, f"Check and rank the tries of iteration {number}")
    one = run.turn(number, chosen.try_number)
    if chosen.next == "land":
        run.turns[number] = one
        return one.ended
    ledger, allowance = run.state.ledger.grant_again(number, chosen.spend)
    run.state = run.state.but(ledger=ledger)
    review = OpenTurn(iteration=one.iteration.but(allowance=allowance), role="review", worked=one.ended)
    run.change(number, chosen.try_number, **dict(review))
    return None
