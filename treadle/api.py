"""The Python API: submit a PRD to the standing workers, then follow, steer or kill its run."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from treadle.client import follow
from treadle.client.control import opened
from treadle.client.follow_ups import following_up
from treadle.client.intake import Intake
from treadle.client.kill_switch import local_actor
from treadle.client.readying import with_outlook
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.events import Event
from treadle.protocol.request import Resumption
from treadle.protocol.status import Status
from treadle.storage.folder import RunFolder


class Run:
    """A run, by its id. It holds no connection, and any process may make one."""

    def __init__(self, id: str) -> None:
        self.id = id

    async def status(self) -> Status:
        async with opened() as control:
            return await with_outlook(await control.status(self.id))

    async def events(self) -> AsyncIterator[Event]:
        """Every event from the first, until the run halts. The last is `loop_halt`."""
        async with opened() as control:
            async for event in follow.follow(control, self.id):
                yield event

    async def wait(self) -> Status:
        """The status once the run has halted, for whatever reason."""
        async with opened() as control:
            await follow.until_closed(control, self.id)
            return await control.status(self.id)

    async def steer(self, text: str) -> None:
        async with opened() as control:
            await control.steer(self.id, text, local_actor())

    async def pause(self) -> None:
        async with opened() as control:
            await control.pause(self.id, local_actor())

    async def resume(self, tasks: Sequence[str] = (), note: str = "") -> None:
        """Go on after a pause, a crash or a halt, in the background. It can ask for more."""
        asked = following_up(
            RunFolder.of(self.id), Resumption(actor=local_actor()), tasks, [note] if note else []
        )
        async with opened() as control:
            await control.resume(self.id, asked.actor, asked)

    async def kill(self, reason: str = "") -> None:
        async with opened() as control:
            await control.kill(self.id, reason, local_actor())


async def submit(
    prd: Path | str,
    *,
    repo: Path | str | None = None,
    base: str | None = None,
    id: str | None = None,
    labels: Sequence[str] = (),
) -> Run:
    """Hand a run to the standing workers, as `treadle submit` does."""
    where = None if repo is None else str(repo)
    intake = await Intake.of(prd, CapChanges(), repo=where, base=base, run_id=id, labels=labels)
    async with opened() as control:
        await control.start(intake.request(packed=True), intake.first_status(""))
    return Run(intake.run_id)
