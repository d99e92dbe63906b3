"""The effects of a schedule's firing."""

from datetime import UTC, datetime

from temporalio import activity
from temporalio.client import Client, ScheduleDescription

from treadle.activities.lookup import if_found
from treadle.protocol.activities import Done
from treadle.protocol.schedule import FAILURES_THAT_PAUSE, Failing, ForSchedule, Leave, schedule_id
from treadle.reporting.alerts.listener import channels
from treadle.reporting.alerts.text import schedule_paused
from treadle.storage.folder import RunFolder


async def describe_schedule(client: Client, name: str) -> ScheduleDescription | None:
    return await if_found(client.get_schedule_handle(schedule_id(name)).describe())


async def may_fire(folder: RunFolder, call: ForSchedule) -> Leave:
    found = await describe_schedule(activity.client(), call.name)
    return Leave(granted=found is not None and not found.schedule.state.paused)


async def pause_schedule(folder: RunFolder, call: Failing) -> Done:
    # Temporal does not encrypt a note, so it holds nothing of the halt's detail.
    note = f"{FAILURES_THAT_PAUSE} firings in a row failed. The last, {call.run_id}, halted as {call.reason}."
    if found := await describe_schedule(activity.client(), call.name):
        await activity.client().get_schedule_handle(found.id).pause(note=note)
    return Done()


async def alert_of_pause(folder: RunFolder, call: Failing) -> Done:
    """Not through the run's log: a run that no host could take has none."""
    if channels() and await describe_schedule(activity.client(), call.name):
        from treadle.reporting.alerts.sender import send_now

        await send_now(call.run_id, schedule_paused(call, datetime.now(UTC)))
    return Done()
