"""Telling the next agent, and people, how an iteration went."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from treadle.activities.lanes import Landing, Work
from treadle.activities.record import warn_near_caps
from treadle.core import plan
from treadle.core.ending import Ending, How
from treadle.core.events import ChangesDropped, IterCompleted, TaskChanged
from treadle.core.handoff import Handoff, still_failing
from treadle.core.results import CheckResult, Inspection
from treadle.core.standing import FINISH, Standing
from treadle.core.state import Lane, RunState
from treadle.core.text import one_line, shorten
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
    feedback: Sequence[str],
    checked: Inspection | None,
    *,
    remarks: Sequence[str] = (),
    taken_back: Sequence[CheckResult] = (),
    fruitless: bool = False,
) -> Standing:
    """`checked` is None where the branch did not move, so that the last failures still stand.

    A `fruitless` iteration failed before it did anything, so its task's last handoff goes on in its place.
    """
    notebook, name, task_id = Notebook(folder), f"{lane.iteration:05}", _task_id(folder, lane)
    latest = notebook.handoff(standing.handoff) or Handoff(iteration=0)
    handoff = Handoff(iteration=lane.iteration, task_id=task_id, note=work.note, taken_back=tuple(taken_back))
    if fruitless:
        earlier = notebook.handoff(standing.effort(lane.task).handoff) or latest
        handoff = earlier if earlier.iteration and earlier.task_id == task_id else handoff
    failing = latest.failing
    if checked:
        tasks = enumerate(frozen_run(folder).prd.tasks)
        open_tasks = {task.id for n, task in tasks if plan.status_of(standing.tasks, n) == "open"}
        failing = still_failing(failing, checked.checks, open_tasks - {task_id})
    handoff = handoff.but(
        remarks=_each_once(*handoff.remarks, *_remarks_on(work, checked), *remarks),
        feedback=_each_once(*handoff.feedback, *feedback),
        failing=failing,
    )
    notebook.write_handoff(name, handoff)
    if lane.task in standing.efforts:
        standing = standing.with_effort(lane.task, handoff=name)
    return standing.but(handoff=name, last_summary=one_line(work.note.summary, 500))


def _remarks_on(work: Work, checked: Inspection | None) -> Iterator[str]:
    if work.lost:
        yield "The last iteration's changes were lost: its working copy was deleted."
    if work.dropped:
        paths = one_line(", ".join(work.dropped[:20]), 2_000)
        yield f"Changes to these protected files were dropped: {paths}"
    if checked and checked.number_problem:
        yield shorten(checked.number_problem, 2_000)


def _each_once(*sentences: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(sentences))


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
    for position, notice in enumerate(landing.notices):
        emit(folder, f"{number}/notice/{position}", notice)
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
