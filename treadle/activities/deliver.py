"""Delivering an evaluated iteration: push, report, checkpoint. Doing it again has no further effect."""

from datetime import UTC, datetime

from treadle.activities.choice import choice_in, refs_of_losers, remove_copies_of_tries
from treadle.activities.digest import digest
from treadle.activities.evaluate import evaluate_iteration
from treadle.activities.planning import report_plan
from treadle.activities.record import warn_near_caps
from treadle.activities.work import (
    Landing,
    Work,
    dropped_ref,
    journal_for,
    landing_in,
    refs_beside_the_branch,
    role_of,
    work_of,
)
from treadle.core.plan import task_at
from treadle.core.preparation import checks_by, evidence_for
from treadle.git.lease import deliver
from treadle.protocol.activities import Land, Landed, LandedInOneStep
from treadle.protocol.ending import Ending, How
from treadle.protocol.events import ChangesDropped, IterCompleted, TaskChanged
from treadle.protocol.standing import Standing
from treadle.protocol.state import Iteration, RunState
from treadle.protocol.tasks import is_closed, status_of
from treadle.storage.checkpoint import save_checkpoint
from treadle.storage.event_log import emit
from treadle.storage.fault_points import fault_point
from treadle.storage.files import save
from treadle.storage.folder import RunFolder, ref_of
from treadle.storage.frozen import frozen_run
from treadle.storage.meter import iteration_spend

_MOST_PATHS = 200


async def deliver_iteration(folder: RunFolder, call: Land) -> Landed:
    iteration, before = call.iteration, call.state
    landing = landing_in(journal_for(folder, iteration))
    assert landing, "it was evaluated first"
    add_to_the_prd(folder, landing)
    spend = iteration_spend(folder, iteration.number)
    after = before.settled(iteration.number, spend, landing.standing, (call.review or call.ending).short_of)
    refs = refs_beside_the_branch(journal_for(folder, iteration)) | refs_of_losers(folder, iteration.number)
    if after.published or refs or after.standing.head != before.standing.head:
        after = after.delivered()
        await deliver(folder, after, refs)
    report_landing(folder, before, after, iteration, await work_of(folder, iteration), landing, call.ending)
    events, logged = digest(folder, before.logged)
    save_checkpoint(folder, after.but(logged=logged))
    await remove_copies_of_tries(folder, iteration.number)
    return Landed(spend=spend, standing=after.standing, logged=logged, events=events)


async def land_in_one_step(folder: RunFolder, call: Land) -> LandedInOneStep:
    """For executions that version 1 began."""
    evaluated = await evaluate_iteration(folder, call)
    if evaluated.next == "review":
        return LandedInOneStep(spend=evaluated.spend)
    return LandedInOneStep(**dict(await deliver_iteration(folder, call)))


def add_to_the_prd(folder: RunFolder, landing: Landing) -> None:
    if landing.addition:
        frozen = frozen_run(folder)
        save(folder.prd, frozen.but(loaded=landing.addition.to(frozen.loaded)))
        fault_point(f"addition-{landing.result}:saved")


def report_landing(
    folder: RunFolder,
    before: RunState,
    after: RunState,
    iteration: Iteration,
    work: Work,
    landing: Landing,
    ending: Ending,
) -> None:
    number, now, standing = iteration.number, datetime.now(UTC), after.standing
    if why := {drop.path: drop.why for drop in [*work.drops, *work.crashed][:_MOST_PATHS]}:
        ref = ref_of(folder.run_id, dropped_ref(iteration)) if work.with_dropped else None
        emit(
            folder,
            f"{iteration.key}/dropped",
            ChangesDropped(iter=number, paths=tuple(why), why=why, ref=ref),
        )
    spend, status = iteration_spend(folder, number), after.status(now)
    task = task_at(frozen_run(folder).prd, iteration.task)
    choice, kept_at = choice_in(folder, number), landing.ref and ref_of(folder.run_id, landing.ref)
    completed = IterCompleted(
        iter=number,
        role=role_of(folder, iteration),
        task_id=task.id if task else None,
        ending=ending.how,
        detail=ending.detail,
        result=landing.result,
        duration_s=round((now - iteration.started_at).total_seconds(), 3),
        tokens=spend.tokens,
        cost_usd=spend.cost_usd,
        cumulative_tokens=status.tokens_used,
        cumulative_cost_usd=status.cost_usd,
        progress_metric=landing.measure,
        commit=standing.head if standing.head != before.standing.head else None,
        diff=work.diff,
        checks=() if ending.how is How.STOPPED and landing.result == "unchecked" else status.checks,
        handoff=work.handoff,
        recovered=tuple(path for path in before.standing.dropped if path not in standing.dropped),
        review=landing.review,
        red=landing.red,
        tries=tuple(one.but(ref=kept_at) if one.won else one for one in (choice.tries if choice else ())),
    )
    emit(folder, f"{iteration.key}/completed", completed)
    for position, notice in enumerate(landing.notices):
        emit(folder, f"{iteration.key}/notice/{position}", notice)
    if landing.addition and landing.result == "planned":
        report_plan(folder, number, landing.addition, waits=bool(standing.needs_review))
    idle = not (work.diff.files or before.standing.effort(iteration.task).changed_files)
    _report_tasks(folder, iteration, before.standing, landing, idle=idle)
    if not standing.accepted:
        warn_near_caps(folder, after, after.ledger.spent)


def _report_tasks(
    folder: RunFolder, iteration: Iteration, before: Standing, landing: Landing, *, idle: bool
) -> None:
    after, number = landing.standing, iteration.number
    reasons = {
        "claimed": "it changed no file" if idle else "",
        "open": "its checks fail again",
        "set_aside": after.gave_up if after.gave_up != before.gave_up else after.stalled,
    }
    loaded = frozen_run(folder).loaded
    for index, task in enumerate(loaded.prd.tasks[: len(before.tasks)]):
        if before.tasks[index] != after.tasks[index]:
            status = status_of(after.tasks, index)
            why = reasons.get(status, "")
            if status == "open" and index in landing.undone:
                why = f"iteration {number} put all of its files back as they were"
            elif status == "set_aside" and index != iteration.task and not is_closed(before.tasks, index):
                why = "it waits for a task that failed"
            evidence = evidence_for(loaded, task, after.head) if is_closed(after.tasks, index) else None
            changed = TaskChanged(
                iter=number,
                task_id=task.id,
                title=task.title,
                status=status,
                why=(evidence and evidence.why_untested) or why,
                checks_by=checks_by(loaded, task),
                evidence=evidence,
            )
            emit(folder, f"{number}/task/{index}", changed)
