"""Acting on what a person answered to the changed tests of a `needs_review` halt."""

from collections.abc import Iterator, Sequence

from treadle.checks.protection.frozen_tests import freeze_tests, frozen_versions
from treadle.core import acceptance
from treadle.core.handoff_record import HandoffRecord
from treadle.core.preparation import unrevised
from treadle.git.commits import commit_put_back
from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.protocol.changed_tests import Answer, ChangedTest
from treadle.protocol.events import ChangesDropped, Intervention, TaskChanged
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.state import RunState
from treadle.protocol.text import one_line
from treadle.storage.event_log import emit
from treadle.storage.files import save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.handoffs import Handoffs
from treadle.storage.pins import forget_requests

_DENIED = "a person denied that change"


async def apply_answers(folder: RunFolder, state: RunState, answers: Sequence[Answer]) -> RunState:
    """Doing it again from the same state has no further effect. An answer to another diff has none at all."""
    given, standing = {answer.change: answer for answer in answers}, state.standing
    answered = [(change, given[change.id]) for change in standing.test_changes if change.id in given]
    for change, answer in answered:
        action = Intervention(
            action="approve" if answer.approved else "deny",
            actor=answer.actor,
            text=f"the change to {one_line(change.path)}",
        )
        emit(folder, f"answer/{change.id}", action)
    if approved := [change for change, answer in answered if answer.approved]:
        versions = {c.path: Entry(c.mode, c.blob) if c.blob else None for c in approved}
        await freeze_tests(folder, versions, approved=True)
    standing = standing.but(test_changes=tuple(c for c in standing.test_changes if c.id not in given))
    if denied := [(change, answer) for change, answer in answered if not answer.approved]:
        standing = await _deny(
            folder, standing, [change for change, _ in denied], denied[0][1], state.iteration
        )
    return state.but(standing=standing)


async def _deny(
    folder: RunFolder, standing: Standing, changes: list[ChangedTest], answer: Answer, iteration: int
) -> Standing:
    prd, store, had = frozen_run(folder).prd, Store(folder), standing.head
    paths = tuple(change.path for change in changes)
    head = await commit_put_back(store, had, await frozen_versions(folder, paths), _DENIED, answer.time)
    await store.keep("head", head)
    # Where the base's side was kept, that is what was denied. So it must not pass for settled.
    forget_requests(folder, [change.path for change in changes if not change.given_up])
    dropped = ChangesDropped(iter=iteration, paths=paths, why=dict.fromkeys(paths, _DENIED), ref=had)
    emit(folder, f"put-back/{head}", dropped)

    askers = {task_id for change in changes for task_id in change.task_ids}
    frozen = frozen_run(folder)
    save(folder.prd, frozen.but(loaded=unrevised(frozen.loaded, askers).to(frozen.loaded)))
    tasks = [index for index, task in enumerate(prd.tasks) if task.id in askers]
    for index in tasks:
        task, why = prd.tasks[index], "its change to a test was denied"
        reopened = TaskChanged(iter=iteration, task_id=task.id, title=task.title, status="open", why=why)
        emit(folder, f"put-back/{head}/{index}", reopened)
    handoffs, name = Handoffs(folder), f"denied-{answer.change}"
    last = handoffs.handoff(standing.handoff) or HandoffRecord(iteration=0)
    handoffs.write_handoff(name, last.but(remarks=tuple(_remarks_on(changes, had)), feedback=()))
    return acceptance.denied(standing.but(head=head, handoff=name).with_dropped(paths), tasks or [FINISH])


def _remarks_on(denied: list[ChangedTest], had: str) -> Iterator[str]:
    if paths := [change.path for change in denied if not change.given_up]:
        yield (
            f"A person denied the changes to {one_line(', '.join(paths), 1_000)}, which are put back. "
            "Do the task so that those tests pass unchanged, or say that it is blocked. Tests that were only "
            f"added there may be added again: commit {had[:12]} has them."
        )
    if lost := [change for change in denied if change.given_up]:
        yield (
            f"A conflict in {one_line(', '.join(change.path for change in lost), 1_000)} was resolved to the "
            "base's side alone, and a person denied that. Bring back this run's changes too: commit "
            f"{lost[0].given_up[:12]} has them."
        )
