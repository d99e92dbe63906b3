"""A rehearsal: the set-up, the baseline checks and the first prompt, with no server, agent or branch."""

import asyncio
import secrets
from datetime import UTC, datetime

from treadle.activities.briefing import brief
from treadle.activities.claim import first_state
from treadle.activities.prepare import check_baseline, clone
from treadle.agents.preflight import preflight
from treadle.checks.preview import describe
from treadle.checks.unstarted import why_unstarted
from treadle.client.intake import Intake
from treadle.core.assignment import Prompt
from treadle.core.preparation import role_due
from treadle.errors import TreadleError
from treadle.process.sandbox.levels import sandbox_warning
from treadle.prompts.roles import ROLES
from treadle.protocol.events import Event, Notice
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.state import Host
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.deep_folders import remove
from treadle.storage.event_log import EventReader, emit
from treadle.storage.folder import RunFolder, home
from treadle.storage.frozen import freeze
from treadle.storage.handoffs import Handoffs

_CLAIM = "rehearsal"


class Rehearsal(Value):
    events: tuple[Event, ...]
    prompt: Prompt | None = None
    halt: Halt | None = None
    """Why a real run would end before its first iteration."""
    not_started: tuple[str, ...] = ()
    """A sentence for each check that could not even start."""


async def rehearse(intake: Intake) -> Rehearsal:
    folder = RunFolder(home() / "rehearsals" / f"{intake.run_id[:80]}-{secrets.token_hex(3)}")
    try:
        freeze(folder, intake.loaded, intake.origin, "")
        await _warn(folder, intake)
        try:
            prompt, halt = await _rehearse(folder, intake)
        except TreadleError as error:
            prompt, halt = None, Halt(reason=Reason.SETUP_FAILED, detail=str(error))
        not_started = _not_started(folder)
        events = [event.but(loop_id=intake.run_id) for event in EventReader(folder).read()]
        return Rehearsal(events=tuple(events), prompt=prompt, halt=halt, not_started=not_started)
    finally:
        await asyncio.to_thread(remove, folder.path)


def _not_started(folder: RunFolder) -> tuple[str, ...]:
    handoffs = Handoffs(folder)
    baseline = handoffs.handoff(f"baseline-{_CLAIM}")
    return tuple(
        f"The check {one_line(check.name, 80)!r} could not start: {why}"
        for check in (baseline.failing if baseline else ())
        if (why := why_unstarted(check))
    )


async def _warn(folder: RunFolder, intake: Intake) -> None:
    prd = intake.loaded.prd
    warnings = [*intake.loaded.warnings, *intake.origin.warnings, await sandbox_warning(prd.sandbox)]
    warnings += (await describe(intake.loaded, intake.origin)).warnings
    try:
        warnings += preflight(prd)
    except TreadleError as error:
        warnings.append(f"A real run would be refused. {error}")
    for warning in filter(None, warnings):
        emit(folder, warning, Notice(text=warning))


async def _rehearse(folder: RunFolder, intake: Intake) -> tuple[Prompt | None, Halt | None]:
    frozen, host = await clone(folder), Host(queue="", claim=_CLAIM, since=datetime.now(UTC))
    state = first_state(intake.run_id, frozen.loaded, frozen.origin, host)
    state = state.but(standing=await check_baseline(folder, state, frozen.base_commit))
    if halt := state.next_halt(0):
        return None, halt
    first, task = state.but(iteration=1), state.standing.ready[0]
    role = ROLES[role_due(frozen.loaded, state.standing, task)]
    return await brief(folder, frozen.loaded, first, role, task, frozen.base_commit), None
