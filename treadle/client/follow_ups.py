"""Asking a run for more. What is checked here costs nothing when it is wrong."""

from collections.abc import Sequence

from treadle.errors import TreadleError
from treadle.git.remote import DeliveryFailed, Remote
from treadle.prd.loader import pack
from treadle.prd.planned import load_plan
from treadle.protocol.halts import Reason
from treadle.protocol.preparation import Preparation
from treadle.protocol.request import Resumption
from treadle.protocol.status import Status
from treadle.protocol.text import plain
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.handoffs import Handoffs, check_steering
from treadle.storage.secrets import redact

# It travels in workflow history.
_MOST_CHARACTERS = 100_000


def following_up(
    folder: RunFolder, resumption: Resumption, tasks: Sequence[str], notes: Sequence[str]
) -> Resumption:
    tasks, notes = ([redact(plain(text)).strip() for text in texts] for texts in (tasks, notes))
    if not all([*tasks, *notes]):
        raise TreadleError('--task and --note each need some text, as in --task "Document the new flag".')
    if sum(map(len, tasks)) > _MOST_CHARACTERS:
        raise TreadleError(
            f"The tasks have over {_MOST_CHARACTERS:,} characters. Put them in the PRD, and give it to --prd."
        )
    if notes:
        check_steering([*Handoffs(folder).steering(), *notes])
    return resumption.but(tasks=tuple(tasks), notes=tuple(notes))


def with_the_edited_plan(folder: RunFolder, resumption: Resumption) -> Resumption:
    """Raises for a mistake in the file, so that the plan goes on waiting."""
    if resumption.packed_prd or not folder.plan.exists():
        return resumption
    loaded, (tasks, assumptions) = frozen_run(folder).loaded, load_plan(folder.plan)
    if (tasks, assumptions) == (loaded.prd.tasks, loaded.preparation.assumptions):
        return resumption
    # Those of a task file stay its own, and are ticked there.
    in_the_file = {task.id for task in loaded.prd.tasks} - set(loaded.added)
    edited = loaded.but(
        prd=loaded.prd.but(tasks=tasks),
        added=tuple(task.id for task in tasks if task.id not in in_the_file),
        preparation=Preparation(planned=True, assumptions=assumptions),
    )
    return resumption.but(packed_prd=pack(edited))


async def is_settled(status: Status, resumption: Resumption) -> bool:
    """Whether the run is accepted, nothing more is asked, and nobody has changed its branch since."""
    if (
        status.reason is not Reason.ACCEPTED
        or resumption.changes_the_work
        or resumption.ready
        or status.readying
    ):
        return False
    return not await branch_has_moved(status)


async def branch_has_moved(status: Status) -> bool:
    ref = f"refs/heads/{status.branch}"
    try:
        return (await Remote(status.repo).tips(ref)).get(ref) not in (None, status.commit)
    except DeliveryFailed:
        return False
