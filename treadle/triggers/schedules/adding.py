"""Making a schedule from a PRD. A mistake is refused now, and not at three in the morning."""

import asyncio
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from treadle.activities.firing import describe_schedule
from treadle.client.control import Control
from treadle.client.intake import Intake
from treadle.client.pools import require_pool
from treadle.errors import TreadleError
from treadle.git.remote import Remote
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.request import SHARED_QUEUE
from treadle.protocol.schedule import FIRING_WORKFLOW, SCHEDULE_LABEL, Firing, schedule_id
from treadle.protocol.text import one_line
from treadle.storage.frozen import Origin
from treadle.triggers.schedules.reading import SECRET_KEY, firing_of, schedule_names
from treadle.workflows.effects import WORKFLOW_TASK_TIMEOUT

_NAME = re.compile(r"[a-z0-9](?!.*\.\.)[a-z0-9._-]{0,39}")
# After a time off, all the missed firings fall due together: the first starts, and the rest overlap it.
_POLICY = SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(days=365))
# Temporal deletes a schedule that has no time ahead of it, a week after it last fired.
_ONLY_WHEN_TRIGGERED = ScheduleSpec(calendars=[ScheduleCalendarSpec(year=[ScheduleRange(2099)])])
_CRON_HINT = 'Give five fields in quotes, such as "0 3 * * *" or "CRON_TZ=Europe/Paris 30 6 * * mon-fri".'
_SETTLE_SECONDS = 5


def schedule_name(written: str) -> str:
    if not _NAME.fullmatch(name := written.strip().lower()):
        raise TreadleError(
            f"{written[:60]!r} cannot name a schedule. Use up to 40 letters, digits, dots, dashes and "
            "underscores, such as keep-green."
        )
    return name


async def firing_for(
    client: Client,
    name: str,
    prd: Path,
    *,
    cron: str | None,
    pool: str | None,
    no_pool: bool,
    repo: str | None,
    base: str | None,
    labels: Sequence[str],
) -> Firing:
    if cron is not None and not (cron := " ".join(cron.split())):
        raise TreadleError(f"--cron is empty. {_CRON_HINT}")
    intake = await Intake.of(prd, CapChanges(), repo=repo, base=base, labels=[SCHEDULE_LABEL + name, *labels])
    pool = await require_pool(client, intake.loaded.prd, pool, no_pool=no_pool)
    request = intake.request(packed=True).but(
        base=await _branch_to_follow(intake.origin), caps=CapChanges(pool=pool), triggered=True
    )
    contact = intake.loaded.prd.escalation.human_contact
    return Firing(name=name, cron=cron, request=request, first=intake.first_status(""), contact=contact)


async def _branch_to_follow(origin: Origin) -> str | None:
    if origin.local and origin.base and origin.branch:
        return origin.branch
    if not origin.local:
        ref = f"refs/heads/{origin.base.removeprefix('refs/heads/')}" if origin.base else "HEAD"
        if await Remote(origin.location).tips(ref):
            return origin.base
    raise TreadleError(
        f"Each firing starts from the newest commit of a branch. Name one of {origin.location} with --base."
    )


async def add_schedule(control: Control, firing: Firing, *, replacing: bool) -> None:
    """One that is replaced keeps its secret and its pause, and still waits for a firing under way."""
    client, name = control.client, firing.name
    try:
        if replacing and (found := await describe_schedule(client, name)):
            await _replace(client, firing, found.schedule)
        else:
            await _create(control, firing)
    except ScheduleAlreadyRunningError:
        raise TreadleError(f"There is a schedule {name} already. To change it, give --replace.") from None
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT or not firing.cron:
            raise
        cause = one_line(error.message, 200).rstrip(".")
        raise TreadleError(f"Temporal refuses --cron {firing.cron[:80]!r}: {cause}. {_CRON_HINT}") from None


async def _create(control: Control, firing: Firing) -> None:
    client, name = control.client, firing.name
    left_over = await control.runs([SCHEDULE_LABEL + name], limit=0)
    if left_over and not await describe_schedule(client, name):
        run_id = left_over[0].loop_id
        raise TreadleError(
            f"The run {run_id}, of an earlier schedule {name}, is still going. Wait for it, or type "
            f"`treadle kill {run_id}`."
        )
    memo = {SECRET_KEY: secrets.token_hex(24)}
    handle = await client.create_schedule(schedule_id(name), _schedule_of(firing), memo=memo)
    if not (await handle.describe()).info.next_action_times:
        await handle.delete()
        raise _never(firing)
    # The list lags a moment behind.
    with suppress(TimeoutError):
        async with asyncio.timeout(_SETTLE_SECONDS):
            while name not in await schedule_names(client):
                await asyncio.sleep(0.05)


async def _replace(client: Client, firing: Firing, before: Schedule) -> None:
    handle = client.get_schedule_handle(schedule_id(firing.name))
    wanted = _schedule_of(firing)
    await handle.update(lambda now: ScheduleUpdate(replace(wanted, state=now.description.schedule.state)))
    if not (await handle.describe()).info.next_action_times:
        restored = replace(_schedule_of(await firing_of(client, before)), state=before.state)
        await handle.update(lambda now: ScheduleUpdate(restored))
        raise _never(firing)


def _schedule_of(firing: Firing) -> Schedule:
    action = ScheduleActionStartWorkflow(
        FIRING_WORKFLOW,
        firing,
        id=schedule_id(firing.name),
        task_queue=SHARED_QUEUE,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
    )
    spec = ScheduleSpec(cron_expressions=[firing.cron]) if firing.cron else _ONLY_WHEN_TRIGGERED
    return Schedule(action=action, spec=spec, policy=_POLICY)


def _never(firing: Firing) -> TreadleError:
    return TreadleError(f"--cron {firing.cron!r} names a time that never comes. {_CRON_HINT}")
