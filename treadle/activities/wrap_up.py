"""Accounting for the iterations that a halt cut short, and keeping their work."""

from treadle.activities.choice import journal_that_lands, refs_of_losers, remove_copies_of_tries
from treadle.activities.deliver import add_to_the_prd, report_landing
from treadle.activities.tries import choose_at_a_halt
from treadle.activities.unchecked import land_unchecked
from treadle.activities.work import Landing, Start, harvest, journal_for, landing_in, refs_beside_the_branch
from treadle.core.assignment import Assignment
from treadle.protocol.ending import Ending, How
from treadle.protocol.handoff import Handoff
from treadle.protocol.state import RunState
from treadle.storage.checkpoint import open_iterations
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.meter import iteration_spend


async def wrap_up(folder: RunFolder, state: RunState) -> RunState:
    def was_judged(number: int) -> bool:
        journal = journal_that_lands(folder, number)
        return bool(landing_in(journal)) and journal.get("landing/unchecked", Landing) is None

    # A landing that was judged holds a whole standing, so it must come before any other changes that.
    numbers = sorted(open_iterations(folder, state), key=was_judged, reverse=True)
    for number in numbers:
        settled = state.settled(number, iteration_spend(folder, number))
        await choose_at_a_halt(folder, number)
        start = journal_that_lands(folder, number).get("start", Start)
        state = await _keep(folder, state, settled, start.under(frozen_run(folder).prd)) if start else settled
    for number in numbers:
        await remove_copies_of_tries(folder, number)
    return state


def refs_of(folder: RunFolder, iterations: list[int]) -> dict[str, str]:
    """The work of these that is not on the branch."""
    each = [
        refs_beside_the_branch(journal_that_lands(folder, n)) | refs_of_losers(folder, n) for n in iterations
    ]
    return {name: commit for refs in each for name, commit in refs.items()}


async def _keep(folder: RunFolder, before: RunState, after: RunState, start: Start) -> RunState:
    iteration, journal = start.iteration, journal_for(folder, start.iteration)
    work = await harvest(folder, iteration)
    if journal.get("assignment", Assignment) is None:
        work = work.but(handoff=Handoff(summary="Halted before it began."))
    landing = landing_in(journal) or await journal.once(
        "landing/unchecked",
        Landing,
        lambda: land_unchecked(folder, before, iteration, work, bool(start.conflicts)),
    )
    add_to_the_prd(folder, landing)
    after = after.but(standing=landing.standing)
    how = How.STOPPED if landing.result == "unchecked" else How.FINISHED
    report_landing(folder, before, after, iteration, work, landing, Ending(how=how))
    return after
