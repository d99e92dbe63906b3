"""Landing a planner's turn: its tasks join the run, or go back to it with the cause."""

from treadle.activities.next_handoff import leave_handoff
from treadle.activities.work import Landing, Work
from treadle.core import preparation
from treadle.core.judge import judge_unlanded
from treadle.core.outcome import Outcome
from treadle.core.plan import ready_tasks, task_at
from treadle.core.preparation import Addition
from treadle.prd.planned import plan_text, sound_tasks
from treadle.prd.schema import MAX_TASKS, LoadedPrd, Task
from treadle.prd.source import Mistake
from treadle.protocol.activities import Land
from treadle.protocol.events import Notice, Planned
from treadle.protocol.handoff import Handoff, PlannedTask
from treadle.protocol.preparation import Preparation
from treadle.protocol.text import one_line
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

PLAN_WAITS = "The plan waits for you."


async def land_plan(folder: RunFolder, call: Land, work: Work, outcome: Outcome) -> Landing:
    loaded, standing = frozen_run(folder).loaded, call.state.standing
    stalled, addition, fault = task_at(loaded.prd, outcome.task), None, ""
    if work.handoff.status != "blocked" and (work.handoff.tasks or outcome.had_its_chance):
        try:
            addition = _addition(loaded, stalled, work.handoff)
        except Mistake as mistake:
            fault = f"The plan was not taken: {one_line(str(mistake), 600)}"
    judgement = judge_unlanded(
        loaded.prd, standing, outcome, "planned" if addition else "no_progress", stalls=not addition
    )
    standing = judgement.standing
    if addition:
        prd = addition.to(loaded).prd
        standing = standing.without_efforts([outcome.task]).but(
            tasks=standing.tasks.ljust(len(prd.tasks), "o"), unplanned=False, goal_first=False, questions=()
        )
        waits = prd.plan == "review" and not stalled
        standing = standing.but(ready=ready_tasks(prd, standing), needs_review=PLAN_WAITS if waits else "")
    elif fault and not standing.ready:
        standing = standing.but(stalled=f"{standing.stalled} {fault}")
    feedback = [*judgement.feedback, *filter(None, [fault, outcome.ending.detail if not addition else ""])]
    return Landing(
        commit=standing.head,
        standing=leave_handoff(folder, standing, call.iteration, work, feedback, None),
        result=judgement.result,
        measure=standing.measure,
        notices=(Notice(text=fault),) if fault else (),
        addition=addition,
    )


def report_plan(folder: RunFolder, iteration: int, addition: Addition, *, waits: bool) -> None:
    """A plan that waits is also written where a person can edit it."""
    loaded, added = frozen_run(folder).loaded, addition.preparation
    if waits:
        text = plan_text(folder.run_id, loaded.prd.tasks, loaded.preparation.assumptions)
        folder.plan.write_text(text, encoding="utf-8")
    planned = Planned(
        iter=iteration,
        tasks=tuple(PlannedTask(**dict(task)) for task in addition.tasks if task.id not in added.parts),
        assumptions=added.assumptions,
        instead_of=next(iter(added.parts), None),
        file=str(folder.plan) if waits else None,
    )
    emit(folder, f"{iteration}/planned", planned)


def _addition(loaded: LoadedPrd, stalled: Task | None, handoff: Handoff) -> Addition:
    tasks = sound_tasks(handoff.tasks, {task.id for task in loaded.prd.tasks})
    if len(tasks) + len(loaded.prd.tasks) > MAX_TASKS:
        raise Mistake(None, f"a run takes {MAX_TASKS:,} tasks at most.")
    if stalled is None:
        return Addition(tasks=tasks, preparation=Preparation(planned=True, assumptions=handoff.assumptions))
    if len(tasks) < 2:
        raise Mistake(None, "a task is split into two or more.")
    if any(tasks[-1].id in task.depends_on for task in tasks):
        raise Mistake(None, "the last task waits for all the others, so none can depend on it.")
    return preparation.split(loaded, stalled, tasks, handoff.assumptions)
