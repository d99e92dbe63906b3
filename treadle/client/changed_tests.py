"""Answering the changed tests of a halted run. No workflow is there to tell, so `resume` takes them along."""

import posixpath
from datetime import UTC, datetime
from pathlib import Path

from treadle.client.approvals import AlreadyDecided
from treadle.errors import TreadleError
from treadle.protocol.changed_tests import Answer, ChangedTest
from treadle.protocol.status import Status
from treadle.protocol.steps import actor_of
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder, home


class _Answers(Value):
    each: tuple[Answer, ...] = ()


def with_answers(status: Status) -> Status:
    if not status.test_changes:
        return status
    given = {answer.change: answer for answer in (load(_file(status.loop_id), _Answers) or _Answers()).each}
    return status.but(test_changes=tuple(one.but(answer=given.get(one.id)) for one in status.test_changes))


def answers_in(status: Status) -> tuple[Answer, ...]:
    return tuple(change.answer for change in status.test_changes if change.answer)


def answer(status: Status, name: str | None, approved: bool, actor: str) -> list[ChangedTest]:
    """To the change with this id or path, or else to all that wait. The first answer to each stands."""
    run_id, changes = status.loop_id, status.test_changes
    named = [one for one in changes if not name or name == one.id or posixpath.normpath(name) == one.path]
    if not named:
        paths = one_line(", ".join(change.path for change in changes), 1_000)
        raise TreadleError(
            f"Name one of the changed tests that {run_id} waits for, or none for all: {paths}."
        )
    chosen = [change for change in named if change.answer is None]
    if not chosen and (first := named[0].answer):
        verb = "approved" if first.approved else "denied"
        raise AlreadyDecided(
            f"The change to {one_line(named[0].path)} was already {verb} by {first.actor}, "
            f"and the first decision stands. Go on with `treadle resume {run_id}`.",
            first.approved,
        )
    now = datetime.now(UTC)
    new = [Answer(change=one.id, approved=approved, actor=actor_of(actor), time=now) for one in chosen]
    save(_file(run_id), _Answers(each=(*answers_in(status), *new)))
    return chosen


def _file(run_id: str) -> Path:
    """A folder of the run's name would pass for the run itself, where another host holds that."""
    folder = RunFolder.of(run_id)
    return folder.path / "answers.json" if folder.prd.exists() else home() / "answers" / f"{run_id}.json"
