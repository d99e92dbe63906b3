"""Asking for a run's ready branch, and finding out whether a run's work still merges."""

import time
from contextlib import suppress
from pathlib import Path

from treadle.errors import TreadleError
from treadle.git.command import showable
from treadle.git.origin import find_origin
from treadle.git.ready.base import newest_base, onto_for
from treadle.git.ready.outlook import outlook_if_known
from treadle.git.ready.signing import as_the_user
from treadle.git.remote import Remote
from treadle.git.store import Store, resolve
from treadle.host.ownership import is_local
from treadle.protocol.halts import Reason
from treadle.protocol.ready import ReadyRequest
from treadle.protocol.status import Outlook, Status
from treadle.reporting.phrases import has_landed_work
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run


async def ready_request(status: Status, asked: ReadyRequest) -> ReadyRequest:
    """Raises for what can be seen to be wrong, before the run is touched."""
    if status.reason is not Reason.ACCEPTED and not status.readying:
        state = f"halted as {status.reason}" if status.state == "halted" else status.state
        raise TreadleError(
            f"Only an accepted run can be made ready, and {status.loop_id} is {state}. "
            f"`treadle status {status.loop_id}` says how to go on."
        )
    folder = RunFolder.of(status.loop_id)
    if asked.onto is not None:
        asked = asked.but(onto=await _ref_in(status.repo, asked.onto))
    elif is_local(status.queue) and (state_here := load_checkpoint(folder)):
        await newest_base(
            Store(folder), Remote(status.repo, folder), state_here, onto_for(asked, frozen_run(folder).origin)
        )
    return await as_the_user(asked, status.repo)


async def with_outlook(status: Status) -> Status:
    """As it is where the run's folder is elsewhere, or its repository cannot be read."""
    folder = RunFolder.of(status.loop_id)
    if is_local(status.queue) and has_landed_work(status) and (state := load_checkpoint(folder)):
        return status.but(merge=await outlook_if_known(folder, state))
    return status


class Outlooks:
    """`with_outlook` for a page that asks every second: an answer stands a while, the longer the dearer."""

    def __init__(self) -> None:
        self._known: dict[object, tuple[float, Outlook | None]] = {}

    async def of(self, status: Status) -> Status:
        key, start = (status.loop_id, status.commit, status.ready, status.state), time.monotonic()
        self._known = {other: known for other, known in self._known.items() if known[0] > start}
        if (known := self._known.get(key)) is None:
            merge, now = (await with_outlook(status)).merge, time.monotonic()
            known = self._known[key] = (now + 10 * (now - start), merge)
        return status.but(merge=known[1])


async def _ref_in(repo: str, name: str) -> str:
    """A branch goes by its whole name, so that the run takes its newest commit each time."""
    remote = Remote(repo)
    if name and remote.path:
        with suppress(TreadleError):
            origin = await find_origin(str(remote.path), name, around=Path.cwd())
            return origin.branch or origin.base or name
    tips = await remote.tips()
    if remote.path or not resolve(name, tips):
        raise TreadleError(f"--onto {showable(name)!r} is not a branch, tag or commit in {showable(repo)}.")
    return ref if (ref := f"refs/heads/{name}") in tips else name
