"""Everything an agent needs during one iteration."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from treadle.agents.approvals import Approvals
from treadle.core.assignment import Assignment
from treadle.core.prices import model_of
from treadle.git.copies.working_copy import WorkingCopy
from treadle.prd.schema import Prd
from treadle.process.quiet import seconds_paused
from treadle.process.sandbox.box import Box
from treadle.process.suspensions import seconds_suspended
from treadle.prompts.roles import ROLES
from treadle.protocol.ending import Ending
from treadle.protocol.handoff import Handoff
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal
from treadle.storage.meter import Meter, Quote, Reservation
from treadle.storage.slow_commands import commands_are_slow
from treadle.storage.stop_marker import POLL_SECONDS


class CutShort(Exception):
    """Ends an agent's work at once."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class _Note(Handoff):
    taken_back: bool = False


class _Said(Value):
    text: str


class Lender(Protocol):
    """Stands between a quote and its reservation, for a run that has a pool."""

    async def reserve(
        self, session: "Session", quoted: Callable[[], Quote], min_output: int
    ) -> Reservation: ...

    async def repay(self, reservation: Reservation) -> None: ...


@dataclass(frozen=True)
class Session:
    folder: RunFolder
    prd: Prd
    assignment: Assignment
    copy: WorkingCopy
    journal: Journal
    meter: Meter
    deadline: datetime
    """When the iteration's time is up, but for suspensions and pauses since `started_at`."""
    started_at: datetime | None = None
    lender: Lender | None = None
    approvals: Approvals | None = None
    """For an outside agent. The built-in one waits between its steps."""

    @property
    def seconds_left(self) -> float:
        since = self.started_at
        slept = seconds_suspended(since) + seconds_paused(self.folder, since) if since else 0
        waited = self.approvals.seconds_waited if self.approvals else 0
        return (self.deadline - datetime.now(UTC)).total_seconds() + slept + waited

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        """Raises `TimeoutError` once the time is up. A pause meanwhile puts that off."""

        async def end_when_due(limit: asyncio.Timeout) -> None:
            while (left := self.seconds_left) > 0:
                await asyncio.sleep(max(left, POLL_SECONDS))
            limit.reschedule(0)

        async with asyncio.timeout(None) as limit:
            timer = asyncio.create_task(end_when_due(limit))
            try:
                yield
            finally:
                timer.cancel()

    @property
    def box(self) -> Box:
        return self.copy.box

    @property
    def may_write(self) -> bool:
        """Any role's commands can write, as tests and builds must. Only some roles' files are kept."""
        return ROLES[self.assignment.role].writes != "nothing"

    @property
    def model(self) -> str:
        """Empty for a command that chooses its own."""
        return model_of(self.assignment.agent) or ""

    @property
    def wants_long_cache(self) -> bool:
        cache = self.assignment.agent.cache
        return cache == "long" or (cache == "auto" and commands_are_slow(self.folder))

    @property
    def key(self) -> str:
        """Unique to this iteration and role, and the same after a crash: a prefix for event keys."""
        return self.journal.directory.name

    @property
    def environment(self) -> dict[str, str]:
        """What the commands of every kind of agent are told."""
        return {
            "TREADLE_RUN_ID": self.folder.run_id,
            "TREADLE_ITERATION": str(self.assignment.iteration),
            "TREADLE_ATTEMPT": str(self.assignment.try_number or 1),
            **({"TREADLE_TASK_ID": self.assignment.task_id} if self.assignment.task_id else {}),
        }

    def hand_off(self, handoff: Handoff | None) -> None:
        """None takes back what an earlier attempt left."""
        self.journal.put("note", handoff or _Note(taken_back=True))

    def said(self, text: str) -> None:
        """Keep the agent's latest words: they are the summary if it leaves no handoff."""
        self.journal.put("said", _Said(text=text))


def handed_off(journal: Journal) -> bool:
    note = journal.get("note", _Note)
    return note is not None and not note.taken_back


def handoff_of(journal: Journal) -> Handoff:
    """The agent's handoff, or one made of its last words."""
    handoff = journal.get("note", Handoff) or Handoff()
    said = journal.get("said", _Said)
    return handoff if handoff.summary or said is None else handoff.but(summary=said.text)
