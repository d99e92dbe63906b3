"""What a person can do to a run from this process, as it stands. A page offers nothing else."""

from contextlib import suppress
from typing import Literal

from treadle.activities.planning import PLAN_WAITS
from treadle.client.control import Control
from treadle.client.resuming import (
    AtCap,
    PoolSpent,
    SpentCap,
    needs_an_agent,
    require_means_here,
    require_room,
    spent_caps,
)
from treadle.errors import TreadleError
from treadle.git.remote import Remote
from treadle.host.ownership import is_local, require_replaceable
from treadle.prd.planned import load_plan
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.events import Planned
from treadle.protocol.halts import Reason
from treadle.protocol.handoff import PlannedTask
from treadle.protocol.ready import ReadyRequest
from treadle.protocol.request import Resumption
from treadle.protocol.status import Status
from treadle.protocol.value import Value
from treadle.reporting.phrases import awaits_readying
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import kill_file_for

Action = Literal["steer", "pause", "unpause", "kill", "resume", "answer", "excuse", "task", "ready"]

_SOME_TASK = Resumption(tasks=("",))
_ASKING_FOR_MORE: dict[Action, Resumption] = {"task": _SOME_TASK, "answer": Resumption(notes=("",))}


class Plan(Value):
    tasks: tuple[PlannedTask, ...]
    assumptions: tuple[str, ...] = ()
    file: str | None = None


class Offers(Value):
    actions: dict[Action, tuple[SpentCap, ...]] = {}
    """Each with the caps that must be raised for it."""
    obstacle: str = ""
    """Why there are no more."""
    plan: Plan | None = None
    """The one that a resume approves."""


async def offers_for(control: Control, status: Status) -> Offers:
    actions: dict[Action, tuple[SpentCap, ...]] = dict.fromkeys(_signals(status), ())
    obstacle, plan = "", None
    for action, resumption in _resumptions(status).items():
        try:
            if action == "resume" and status.detail == PLAN_WAITS:
                plan = await _waiting_plan(control, status)
            await _require_a_way_on(control, status, resumption)
            await _require_room_in_its_pool(control, status, resumption)
            actions[action] = await _caps_to_raise(status, resumption)
        except TreadleError as error:
            obstacle = obstacle or str(error)
    return Offers(actions=actions, obstacle=obstacle, plan=plan)


def _signals(status: Status) -> list[Action]:
    if status.state == "halted" or (status.halting and status.state != "orphaned"):
        return []
    if status.state in ("paused", "orphaned"):
        return ["steer", "answer", "kill"]
    return ["steer", "answer", "unpause" if status.pausing else "pause", "kill"]


def _resumptions(status: Status) -> dict[Action, Resumption]:
    """Those that make sense, each with a likeness of what it would ask for."""
    if status.state in ("paused", "orphaned"):
        return {"resume": Resumption(), "task": _SOME_TASK}
    if status.state != "halted":
        # Adding a task would also undo the pause.
        return {} if status.pausing or status.halting else {"task": _SOME_TASK}
    if status.reason is Reason.ACCEPTED and awaits_readying(status):
        return {"ready": Resumption(ready=ReadyRequest()), **_ASKING_FOR_MORE}
    if status.reason in (Reason.ACCEPTED, Reason.ALREADY_PASSING):
        return _ASKING_FOR_MORE
    if status.test_changes:
        return {"resume": Resumption()} if all(one.answer for one in status.test_changes) else {}
    if status.detail == PLAN_WAITS:
        return {"resume": Resumption()}
    if status.reason is Reason.NEEDS_REVIEW:
        return {"resume": Resumption(), "excuse": Resumption(allow_failing=True)}
    return {"resume": Resumption(), **_ASKING_FOR_MORE}


async def _require_a_way_on(control: Control, status: Status, resumption: Resumption) -> None:
    queue, folder = await control.queue_to_resume_on(status.loop_id), RunFolder.of(status.loop_id)
    if status.state == "orphaned" and not is_local(queue):
        raise TreadleError("The run goes on when a worker takes it. Start one, or bring its own back.")
    if status.state not in ("halted", "orphaned"):
        return
    if is_local(status.queue) and folder.prd.exists():
        require_replaceable(status.queue)
        if kill_file := kill_file_for(folder):
            raise TreadleError(f"{kill_file} would kill the run again. Remove that file first.")
        if (repo := Remote(status.repo).path) and not repo.exists():
            raise TreadleError(f"Its repository is no longer at {repo}.")
    elif status.state == "halted" and (is_local(status.queue) or not status.base_commit):
        raise TreadleError("Nothing of this run is here to go on from. Start a new one.")
    try:
        await require_means_here(status, resumption, queue)
    except TreadleError as lack:
        raise TreadleError(
            f"{lack}\nThen start the dashboard again, or use `treadle resume` there."
        ) from None


async def _require_room_in_its_pool(control: Control, status: Status, resumption: Resumption) -> None:
    """A form can raise a run's own cap, but not a pool's."""
    if status.shortfall:
        try:
            with suppress(AtCap):
                await require_room(control.client, status, resumption)
        except PoolSpent:
            pool = status.shortfall.pool
            raise TreadleError(
                f"It can once the pool {pool} has room. `treadle pool set {pool} --per-day USD` raises it."
            ) from None


async def _caps_to_raise(status: Status, resumption: Resumption) -> tuple[SpentCap, ...]:
    """Where no agent has to work, only time counts."""
    spent = spent_caps(status, CapChanges()) if status.state == "halted" else []
    approved = [one.answer and one.answer.approved for one in status.test_changes]
    if (approved and all(approved)) or not await needs_an_agent(status, resumption):
        return tuple(cap for cap in spent if cap.reason is Reason.TIME_CAP)
    return tuple(spent)


async def _waiting_plan(control: Control, status: Status) -> Plan | None:
    """As a person has edited it, since that is what a resume takes. Raises for a mistake in the file."""
    if (file := RunFolder.of(status.loop_id).plan).exists():
        tasks, assumptions = load_plan(file)
        planned = tuple(PlannedTask(**dict(task)) for task in tasks if not task.done)
        return Plan(tasks=planned, assumptions=assumptions, file=str(file))
    plans = [event for event in await control.events(status.loop_id) if isinstance(event, Planned)]
    return Plan(tasks=plans[-1].tasks, assumptions=plans[-1].assumptions) if plans else None
