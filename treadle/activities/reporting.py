"""Telling the next agent, and people, how an iteration went."""

from collections.abc import Sequence
from datetime import UTC, datetime

from treadle.activities.lanes import Landing, Work
from treadle.activities.record import warn_near_caps
from treadle.core import plan
from treadle.core.ending import Ending, How
from treadle.core.events import ChangesDropped, IterCompleted, Notice, TaskChanged
from treadle.core.handoff import Handoff
from treadle.core.results import CheckResult
from treadle.core.standing import FINISH, Standing
from treadle.core.state import Lane, RunState
from treadle.core.text import one_line
from treadle.workspace.checkpoint import iteration_spend
from treadle.workspace.emit import emit
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run
from treadle.workspace.notebook import Notebook

_MOST_PATHS = 200


def leave_handoff(
    folder: RunFolder,
    standing: Standing,
    lane: Lane,
    work: Work,
    remarks: Sequence[str],
    failing: Sequence[CheckResult] | None,
) -> Standing:
    """`failing` is None where the branch did not move, so that the last failures still stand."""
    notebook, name = Notebook(folder), f"{lane.iteration:05}"
    if failing is None:
        last = notebook.handoff(standing.handoff)
        failing = last.failing if last else ()
    if work.dropped:
        paths = one_line(", ".join(work.dropped[:20]), 2_000)
        remarks = [f"Changes to these protected files were dropped: {paths}", *remarks]
    if work.lost:
        remarks = ["The last iteration's files were lost: its working copy was deleted.", *remarks]
    handoff = Handoff(
        iteration=lane.iteration,
        task_id=_task_id(folder, lane),
        note=work.note,
        remarks=tuple(remarks),
        failing=tuple(failing),
    )
    notebook.write_handoff(name, handoff)
    efforts = {task: e.but(handoff=name) if task == lane.task else e for task, e in standing.efforts.items()}
    return standing.but(handoff=name, efforts=efforts, last_summary=one_line(work.note.summary, 500))


def report_landing(
    folder: RunFolder,
    before: RunState,
    after: RunState,
    lane: Lane,
    work: Work,
    landing: Landing,
    ending: Ending,
) -> None:
    number, now, standing = lane.iteration, datetime.now(UTC), after.standing
    if work.dropped:
        emit(folder, f"{number}/dropped", ChangesDropped(iter=number, paths=work.dropped[:_MOST_PATHS]))
    spend, status = iteration_spend(folder, number), after.status(now)
    completed = IterCompleted(
        iter=number,
        task_id=_task_id(folder, lane),
        ending=ending.how,
        detail=ending.detail,
        result=landing.result,
        duration_s=round((now - lane.started_at).total_seconds(), 3),
        tokens=spend.tokens,
        cost_usd=spend.cost_usd,
        cumulative_tokens=status.tokens_used,
        cumulative_cost_usd=status.cost_usd,
        progress_metric=landing.measure,
        commit=standing.head if standing.head != before.standing.head else None,
        diff=work.diff,
        checks=() if ending.how is How.STOPPED and landing.result == "unchecked" else status.checks,
        handoff=work.note,
    )
    emit(folder, f"{number}/completed", completed)
    if landing.notice:
        emit(folder, f"{number}/notice", Notice(level="info", text=landing.notice))
    _report_tasks(folder, number, before.standing, standing)
    if not standing.accepted:
        warn_near_caps(folder, after, after.ledger.spent)


def _report_tasks(folder: RunFolder, iteration: int, before: Standing, after: Standing) -> None:
    reasons = {
        "open": "its checks fail again",
        "set_aside": after.gave_up if after.gave_up != before.gave_up else after.stalled,
    }
    for index, task in enumerate(frozen_run(folder).prd.tasks):
        if before.tasks[index] != after.tasks[index]:
            status = plan.status_of(after.tasks, index)
            why = reasons.get(status, "")
            changed = TaskChanged(iter=iteration, task_id=task.id, title=task.title, status=status, why=why)
            emit(folder, f"{iteration}/task/{index}", changed)


def _task_id(folder: RunFolder, lane: Lane) -> str | None:
    return None if lane.task == FINISH else frozen_run(folder).prd.tasks[lane.task].id
