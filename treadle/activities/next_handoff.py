"""Telling the next agent how an iteration went."""

from collections.abc import Iterator, Sequence

from treadle.activities.choice import choice_in
from treadle.activities.work import Work, journal_for
from treadle.core.handoff_record import HandoffRecord, still_failing
from treadle.core.plan import task_at
from treadle.core.results import CheckResult, CheckResults
from treadle.git.copies.holdback.floods import is_among
from treadle.git.store import Store
from treadle.protocol.drops import described
from treadle.protocol.standing import MOST_DROPPED, Standing
from treadle.protocol.state import Iteration
from treadle.protocol.tasks import status_of
from treadle.protocol.text import plain, run_on, shorten
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.handoffs import Handoffs
from treadle.storage.secrets import redact

_MOST_QUESTIONS = 6


def leave_handoff(
    folder: RunFolder,
    standing: Standing,
    iteration: Iteration,
    work: Work,
    feedback: Sequence[str],
    checked: CheckResults | None,
    *,
    remarks: Sequence[str] = (),
    taken_back: Sequence[CheckResult] = (),
    fruitless: bool = False,
) -> Standing:
    """`checked` is None where the branch did not move, so that the last failures still stand.

    A `fruitless` iteration failed before it did anything, so its task's last handoff goes on in its place.
    """
    handoffs, name = Handoffs(folder), journal_for(folder, iteration).directory.name
    task_id = task.id if (task := task_at(frozen_run(folder).prd, iteration.task)) else None
    latest = handoffs.handoff(standing.handoff) or HandoffRecord(iteration=0)
    record = HandoffRecord(
        iteration=iteration.number, task_id=task_id, handoff=work.handoff, taken_back=tuple(taken_back)
    )
    if fruitless:
        earlier = handoffs.handoff(standing.effort(iteration.task).handoff) or latest
        record = earlier if earlier.iteration and earlier.task_id == task_id else record
    failing = latest.failing
    if checked:
        tasks = enumerate(frozen_run(folder).prd.tasks)
        open_tasks = {task.id for n, task in tasks if status_of(standing.tasks, n) == "open"}
        failing = still_failing(failing, checked.checks, open_tasks - {task_id})
    record = record.but(
        remarks=_each_once(*record.remarks, *_remarks_on(work, checked), *remarks),
        feedback=_each_once(*record.feedback, *feedback),
        failing=failing,
        other_tries=choice.told if (choice := choice_in(folder, iteration.number)) else record.other_tries,
    )
    handoffs.write_handoff(name, record)
    if iteration.task in standing.efforts:
        standing = standing.with_effort(iteration.task, handoff=name)
    return standing.but(
        handoff=name,
        last_summary=run_on(work.handoff.summary, 500),
        questions=_each_once(*standing.questions, *work.handoff.questions)[-_MOST_QUESTIONS:],
    )


def failing_on_the_branch(folder: RunFolder, standing: Standing) -> frozenset[str]:
    """The tests, as far as the run's checks name them."""
    latest = Handoffs(folder).handoff(standing.handoff) or HandoffRecord(iteration=0)
    return frozenset(test for check in latest.failing if check.task_id is None for test in check.failures)


async def with_drops_listed(store: Store, head_before: str, standing: Standing, work: Work) -> Standing:
    """A path leaves the list once a change to it has reached the branch."""
    if standing.dropped:
        delivered = {change.path for change in await store.changes(head_before, standing.head)}
        standing = standing.but(dropped=tuple(p for p in standing.dropped if not is_among(p, delivered)))
    paths = [*work.dropped, *(drop.path for drop in work.crashed)]
    # A name that is not UTF-8 cannot travel as JSON.
    return standing.with_dropped(plain(redact(path)) for path in paths[:MOST_DROPPED])


def _remarks_on(work: Work, checked: CheckResults | None) -> Iterator[str]:
    if work.lost:
        yield "The last iteration's changes were lost: its working copy was deleted."
    if work.dropped:
        yield f"The changes to these files were dropped: {described(work.drops)}."
    if checked and checked.number_problem:
        yield shorten(checked.number_problem, 2_000)


def _each_once(*sentences: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(sentences))
