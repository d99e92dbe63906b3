"""Runs that find no room wait in line, at no cost. A host with room calls the oldest.

The line is stored nowhere: it is Temporal's list of the open runs that have no host.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription
from temporalio.service import RPCError

from treadle.activities.held_runs import HeldRuns
from treadle.activities.open_turns import open_execution
from treadle.errors import MissingKey, warn_once
from treadle.protocol.activities import CLAIM
from treadle.protocol.request import SHARED_QUEUE, WORKFLOW
from treadle.protocol.status import IN_LINE_KEY, MEMO_KEY, Status

_OPEN = f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Running' AND TaskQueue = '{SHARED_QUEUE}'"
# Lists are not billed, but Temporal Cloud limits their rate for the whole namespace.
_LOOK_SECONDS, _SPARING_LOOK_SECONDS = 1, 5
_REFUSED_WITHIN = timedelta(seconds=2)


@dataclass(frozen=True, order=True)
class _Place:
    since: datetime
    run_id: str
    awaits_call: bool


async def call_the_waiting(client: Client, held: HeldRuns) -> None:
    """For as long as the worker lives. It looks at once when a run leaves."""
    with suppress(RPCError):
        # Its own runs, which gave up on it while it was down, need no room.
        for place in await _line(client, held):
            if place.awaits_call and place.run_id in held.runs:
                await _call(client, held, place)
    while True:
        room = held.room
        with suppress(RPCError):
            for place in await _front(client, held, await _line(client, held) if room else []):
                if place.awaits_call:
                    await _call(client, held, place)
        due = time.monotonic() + (_SPARING_LOOK_SECONDS if held.sparing else _LOOK_SECONDS)
        while held.room == room and time.monotonic() < due:
            await asyncio.sleep(0.1)


async def others_come_first(client: Client, held: HeldRuns, run_id: str) -> bool:
    """Whether older runs would fill this host. With no list to be had, none does."""
    with suppress(RPCError):
        ahead = list(takewhile(lambda place: place.run_id != run_id, await _line(client, held)))
        if len(ahead) >= held.room:
            return len(await _front(client, held, ahead)) >= held.room
    return False


async def _call(client: Client, held: HeldRuns, place: _Place) -> None:
    await client.get_workflow_handle(place.run_id).signal("room_at", held.queue)


async def _line(client: Client, held: HeldRuns) -> list[_Place]:
    places = [await _place_of(run) async for run in client.list_workflows(_OPEN) if held.serves(run.id)]
    return sorted(filter(None, places))


async def _front(client: Client, held: HeldRuns, line: list[_Place]) -> list[_Place]:
    """As many as there is room for. The list lags, so each is asked again."""
    front: list[_Place] = []
    for listed in line:
        if len(front) >= held.room:
            break
        run = await open_execution(client, listed.run_id)
        if run and not _is_passed_over(run) and (place := await _place_of(run)):
            front.append(place)
        front = [place for place in front if place.run_id not in held.runs]
    return front


async def _place_of(run: WorkflowExecution) -> _Place | None:
    """A run that has worked before keeps its age, through a hand-over or a halt."""
    try:
        status: Status | None = await run.memo_value(MEMO_KEY, None, type_hint=Status)
        awaits_call: bool = await run.memo_value(IN_LINE_KEY, False)
    except MissingKey as error:
        warn_once(f"The run {run.id} is left to other workers. {error}")
        return None
    if status and (status.queue or status.shortfall) and not awaits_call:
        return None
    return _Place((status and status.iter and status.started_at) or run.start_time, run.id, awaits_call)


def _is_passed_over(run: WorkflowExecutionDescription) -> bool:
    """Neither a run whose workflow is stuck, nor one that a host is slow in taking, holds up the rest."""
    raw = run.raw_description
    return raw.pending_workflow_task.attempt > 2 or any(
        pending.activity_type.name == CLAIM.name
        and pending.HasField("last_started_time")
        and datetime.now(UTC) - pending.last_started_time.ToDatetime(UTC) > _REFUSED_WITHIN
        for pending in raw.pending_activities
    )
