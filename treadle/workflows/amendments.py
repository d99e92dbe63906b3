"""Changing an open run's caps or PRD. Neither waits for an agent."""

from temporalio import workflow

from treadle.protocol.activities import AMEND, Amend, Amended
from treadle.protocol.request import Resumption
from treadle.protocol.standing import REMOVED
from treadle.workflows.run import Run


async def bind_caps(run: Run) -> None:
    """Caps do not even wait for the checks that are running."""
    while not run.is_version_1:
        await workflow.wait_condition(lambda: not run.caps_are_current)
        amendment = run.amendment
        assert amendment
        capped = (await _amend(run, amendment, caps_only=True)).state
        ledger = run.state.ledger.under(capped.ledger.caps)
        run.state, run.bound = run.state.but(ledger=ledger, cap_changes=capped.cap_changes), amendment


async def apply_amendments(run: Run) -> None:
    """Between two landings. The agents at work finish their turns, and the new PRD judges them."""
    while not run.halt:
        await workflow.wait_condition(lambda: run.prepared and run.bound is not None)
        async with run.merge_queue:
            if run.halt or (amendment := run.bound) is None:
                return
            if amendment.changes_the_work:
                _take_plan(run, await _amend(run, amendment, caps_only=False))
            await run.prepare()
            if run.amendment is amendment:
                run.amendment = None
            if run.bound is amendment:
                run.bound = None


async def _amend(run: Run, amendment: Resumption, *, caps_only: bool) -> Amended:
    call = Amend(
        **dict(run.snapshot()),
        key=str(workflow.uuid4()),
        amendment=amendment,
        caps_only=caps_only,
        open_tasks=tuple(turn.iteration.task for turn in run.turns.values()),
    )
    return await run.perform(AMEND, call, "Change the caps" if caps_only else "Change the PRD")


def _take_plan(run: Run, amended: Amended) -> None:
    new = amended.state
    run.state = run.state.but(
        standing=new.standing,
        parallel=new.parallel,
        most_tries=new.most_tries,
        at_once=new.at_once,
        goal=new.goal,
        edition=new.edition,
    )
    for number, turn in run.turns.items():
        run.turns[number] = turn.on_task(amended.moves.get(turn.iteration.task, REMOVED))
