"""The Python API: start a run from a sentence or a PRD, then follow, steer, approve or kill it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from treadle.client import follow
from treadle.client.control import opened
from treadle.client.follow_ups import following_up
from treadle.client.intake import Intake
from treadle.client.kill_switch import local_actor
from treadle.client.means import require_means
from treadle.client.readying import with_outlook
from treadle.client.sentence import prd_of_sentence
from treadle.client.starting import hand_to_workers, start_detached
from treadle.errors import TreadleError
from treadle.prd.loader import with_caps
from treadle.prd.schema import Budget
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.events import Event
from treadle.protocol.request import Resumption
from treadle.protocol.status import Status
from treadle.protocol.steps import ApprovalRequest
from treadle.storage.folder import RunFolder

Caps = Mapping[str, str | float | Decimal]
"""The keys of a PRD's `budget`, which they outrank."""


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

    async def approvals(self) -> AsyncIterator[ApprovalRequest]:
        """Each tool call that waits for a decision, once, until the run halts."""
        async with opened() as control:
            async for request in follow.approvals(control, self.id):
                yield request

    async def approve(self, request: str | None = None) -> None:
        """A waiting call by its id, or a changed test by its path. By default the one call, or all tests."""
        async with opened() as control:
            await control.decide(self.id, request, True, local_actor())

    async def deny(self, request: str | None = None) -> None:
        async with opened() as control:
            await control.decide(self.id, request, False, local_actor())

    async def steer(self, text: str) -> None:
        async with opened() as control:
            await control.steer(self.id, text, local_actor())

    async def pause(self) -> None:
        async with opened() as control:
            await control.pause(self.id, local_actor())

    async def resume(self, tasks: Sequence[str] = (), note: str = "", caps: Caps | None = None) -> None:
        """Go on after a pause, a crash or a halt, in the background. It can ask for more."""
        asked = Resumption(actor=local_actor(), caps=_changes(caps))
        asked = following_up(RunFolder.of(self.id), asked, tasks, [note] if note else [])
        async with opened() as control:
            await control.resume_or_warn(self.id, asked)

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
    caps: Caps | None = None,
) -> Run:
    """Hand a run to the standing workers, as `treadle submit` does."""
    where = None if repo is None else str(repo)
    intake = await Intake.of(prd, _changes(caps), repo=where, base=base, run_id=id, labels=labels)
    async with opened() as control:
        await hand_to_workers(control, intake)
    return Run(intake.run_id)


async def do(
    text: str,
    *,
    repo: Path | str | None = None,
    id: str | None = None,
    labels: Sequence[str] = (),
    caps: Caps | None = None,
    review_plan: bool = False,
    allow_failing: bool = False,
) -> Run:
    """Start a run from one sentence, as `treadle do --detach` does. It needs no standing worker."""
    here = Path(repo or ".").expanduser().resolve()
    loaded = await prd_of_sentence(text, here, review_plan=review_plan, allow_failing=allow_failing)
    intake = await Intake.of(loaded, _changes(caps), repo=str(here), run_id=id, labels=labels)
    await require_means(intake.loaded.prd)
    async with opened() as control:
        await start_detached(control, intake)
    return Run(intake.run_id)


def _changes(caps: Caps | None) -> CapChanges:
    """A misspelt name or a missing value must never mean the default, or no cap."""
    for name, value in (caps or {}).items():
        if name not in CapChanges.model_fields:
            raise TreadleError(f"There is no cap {name!r}. There are {', '.join(CapChanges.model_fields)}.")
        if value is None or not str(value).strip():
            raise TreadleError(f"The cap {name} has no value. Give one, or leave it out.")
    spelt = {name: str(value) for name, value in (caps or {}).items()}
    with_caps(Budget(), **spelt)
    return CapChanges(**spelt)
