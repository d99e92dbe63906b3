"""What the schedules are, and how their last firings went. No worker is needed."""

from datetime import datetime

from temporalio.api.common.v1 import Payload
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionExecutionStartWorkflow,
    ScheduleActionStartWorkflow,
    ScheduleDescription,
    ScheduleHandle,
    WorkflowExecutionStatus,
)

from treadle.activities.firing import describe_schedule
from treadle.activities.lookup import if_found
from treadle.errors import MissingKey, TreadleError, warn_once
from treadle.protocol.halts import Reason
from treadle.protocol.schedule import FIRED_KEY, Fired, Firing, schedule_id
from treadle.protocol.text import counted
from treadle.protocol.value import Value

SECRET_KEY = "secret"


class ScheduleLine(Value):
    """One schedule, as `schedule list --json` prints it."""

    name: str
    cron: str | None
    pool: str | None
    goal: str
    repo: str
    base: str | None
    paused: bool
    note: str
    """Why it is paused."""
    next_at: datetime | None
    firings: int
    firing: bool
    """One is under way, or waits for a worker."""
    last_run: str | None
    last_reason: Reason | None
    failures: int

    @property
    def when(self) -> str:
        if self.paused:
            return "paused"
        return f"{self.cron}, next at {self.next_at:%Y-%m-%d %H:%M} UTC" if self.next_at else "when triggered"

    @property
    def remarks(self) -> list[str]:
        if self.paused and self.note:
            said = [f"{self.note} Go on with `treadle schedule unpause {self.name}`."]
        else:
            said = [f"{counted(self.failures, 'failure')} in a row."] if self.failures else []
        if self.last_run:
            return [f"Last run: {self.last_run}, {self.last_reason or 'under way'}.", *said]
        return ["A firing waits for a worker.", *said] if self.firing else said


async def schedule_names(client: Client) -> list[str]:
    ids, prefix = [one.id async for one in await client.list_schedules()], schedule_id("")
    return sorted(one.removeprefix(prefix) for one in ids if one.startswith(prefix))


async def schedule_lines(client: Client) -> list[ScheduleLine]:
    """By name. Those that no key here opens are left out."""
    lines = []
    for name in await schedule_names(client):
        try:
            if found := await describe_schedule(client, name):
                lines.append(await _line_of(client, found))
        except MissingKey as error:
            warn_once(f"The schedule {name} cannot be read. {error}")
    return lines


async def schedule_line(client: Client, name: str) -> ScheduleLine:
    return await _line_of(client, await require_schedule(client, name))


async def require_schedule(client: Client, name: str) -> ScheduleDescription:
    if found := await describe_schedule(client, name):
        return found
    raise TreadleError(f"There is no schedule {name}. `treadle schedule list` shows them.")


async def handle_of(client: Client, name: str) -> ScheduleHandle:
    return client.get_schedule_handle((await require_schedule(client, name)).id)


async def secret_of(found: ScheduleDescription) -> str:
    return await found.memo_value(SECRET_KEY, type_hint=str)


async def firing_of(client: Client, schedule: Schedule) -> Firing:
    assert isinstance(schedule.action, ScheduleActionStartWorkflow)
    payloads = [one for one in schedule.action.args if isinstance(one, Payload)]
    firing: Firing = (await client.data_converter.decode(payloads, [Firing]))[0]
    return firing


async def _line_of(client: Client, found: ScheduleDescription) -> ScheduleLine:
    firing, state = await firing_of(client, found.schedule), found.schedule.state
    last, is_open = await _last_firing(client, found)
    ahead = found.info.next_action_times if firing.cron and not state.paused else ()
    return ScheduleLine(
        name=firing.name,
        cron=firing.cron,
        pool=firing.request.caps.pool,
        goal=firing.first.goal,
        repo=firing.first.repo,
        base=firing.request.base,
        paused=state.paused,
        note=(state.note or "") if state.paused else "",
        next_at=min(ahead, default=None),
        firings=found.info.num_actions,
        firing=is_open,
        last_run=last.run_id,
        last_reason=last.reason,
        failures=last.failures,
    )


async def _last_firing(client: Client, found: ScheduleDescription) -> tuple[Fired, bool]:
    """And whether it is open."""
    if not found.info.recent_actions:
        return Fired(), False
    started = found.info.recent_actions[-1].action
    assert isinstance(started, ScheduleActionExecutionStartWorkflow)
    handle = client.get_workflow_handle(started.workflow_id, run_id=started.first_execution_run_id)
    if (last := await if_found(handle.describe())) is None:
        return Fired(), False
    fired: Fired = await last.memo_value(FIRED_KEY, Fired(), type_hint=Fired)
    return fired, last.status is WorkflowExecutionStatus.RUNNING
