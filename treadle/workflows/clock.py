"""The wall clock: it warns, halts the run at its cap, and stands still in a pause or a suspension."""

from datetime import timedelta

from temporalio import workflow

from treadle.protocol.activities import SUSPENSIONS, ForRun, News
from treadle.protocol.events import BudgetWarning
from treadle.protocol.halts import time_cap
from treadle.protocol.ledger import WARN_AT
from treadle.workflows.controls import record
from treadle.workflows.run import Run
from treadle.workflows.waiting import wait_until


async def keep_time(run: Run) -> None:
    while not await _runs_out(run, run.state.ledger.caps.seconds):
        pass
    # In version 1 an amendment waits for the open iterations. One that moves this cap must get there.
    pending = run.amendment if run.is_version_1 else None
    if not (pending and (pending.caps.max_wall_clock_hours or pending.packed_prd)):
        run.stop(time_cap(run.state.ledger.caps))


async def check_the_clock(run: Run, share: float = 1) -> None:
    """Timers fire as soon as a machine wakes. Before one counts, ask the host how long it slept."""
    if run.elapsed >= run.state.ledger.caps.seconds * share and not (run.is_version_1 or run.halt):
        discount(run, await run.perform(SUSPENSIONS, ForRun(run_id=run.state.run_id), "Check the clock"))
        await workflow.wait_condition(lambda: run.caps_are_current or bool(run.halt))


def discount(run: Run, news: News) -> None:
    for start, end in news.suspensions:
        run.state = run.state.but(clock=run.state.clock.without(start, end))


async def _runs_out(run: Run, cap: float) -> bool:
    """False as soon as the cap changes."""
    if run.elapsed < cap * WARN_AT:
        if not await _reaches(run, cap, WARN_AT):
            return False
        warning = BudgetWarning(cap="max_wall_clock_hours", used=run.elapsed / 3600, limit=cap / 3600)
        run.launch(record(run, warning, "Warn that time is running out"))
    return await _reaches(run, cap, 1)


async def _reaches(run: Run, cap: float, share: float) -> bool:
    def cap_changed() -> bool:
        return run.state.ledger.caps.seconds != cap

    while True:
        await check_the_clock(run, share)
        if cap_changed() or (left := cap * share - run.elapsed) <= 0:
            return not cap_changed()
        limit = timedelta(seconds=left) or timedelta.resolution
        changed = await wait_until(lambda: run.clock_stands or cap_changed(), limit, "Wall-clock cap")
        if run.is_version_1 and not changed:
            return True
        if run.clock_stands:
            run.state = run.state.but(clock=run.state.clock.stopped(workflow.now()))
            await workflow.wait_condition(lambda: not run.clock_stands)
            run.state = run.state.but(clock=run.state.clock.started(workflow.now()))
