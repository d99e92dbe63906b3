"""Staying with a run until it halts: passing on its events, and hosting it if nobody else does."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError, RPCStatusCode

from treadle.activities.digest import DigestReader
from treadle.client.control import Control
from treadle.host.ownership import (
    Owned,
    has_live_owner,
    has_standing_worker,
    host_queue,
    is_local,
    own,
    private_queue,
)
from treadle.host.recovery import honour_pending_kill
from treadle.protocol.events import Event, LoopHalt
from treadle.protocol.halts import EXIT_CODES, Reason
from treadle.protocol.steps import ApprovalRequest
from treadle.storage.event_log import EventReader
from treadle.storage.folder import RunFolder

_POLL_SECONDS = 0.05
_REMOTE_POLL_SECONDS = 1
_APPROVALS_POLL_SECONDS = 0.25
_KILL_PATIENCE_SECONDS = 60


async def attend(
    control: Control,
    run_id: str,
    queue: str,
    on_event: Callable[[Event], None],
    begin: Callable[[], Awaitable[None]] | None = None,
) -> LoopHalt:
    """`begin` starts or reopens the workflow once its worker is ready. Only later events are passed on."""
    since = datetime.now(UTC)
    async with AsyncExitStack() as stack:
        # A standing worker is restarted by its operator, and must then find its queue free.
        may_host = is_local(queue) and not (queue == host_queue() and has_standing_worker())
        if may_host and queue == host_queue():
            await _ask_for_service(stack, control, run_id)
        hosted = may_host and await _host_if_orphaned(stack, control, run_id, queue)
        if begin:
            await begin()

        async def stand_by() -> None:
            while may_host and not (hosted or await _host_if_orphaned(stack, control, run_id, queue)):
                await asyncio.sleep(0.5)

        standing_by = asyncio.create_task(stand_by())
        try:
            async for event in follow(control, run_id, since):
                # A reader that stalls, as a pager does, must not hold up the worker or a kill.
                await asyncio.to_thread(on_event, event)
        finally:
            standing_by.cancel()
    assert isinstance(event, LoopHalt)
    return event


async def _ask_for_service(stack: AsyncExitStack, control: Control, run_id: str) -> None:
    if has_live_owner(host_queue()):
        await honour_pending_kill(control.client, run_id)
    with suppress(Owned):
        await stack.enter_async_context(own(private_queue(run_id)))


async def _host_if_orphaned(stack: AsyncExitStack, control: Control, run_id: str, queue: str) -> bool:
    if not has_live_owner(queue):
        from treadle.host.worker import hosting

        with suppress(Owned):
            await stack.enter_async_context(hosting(control.client, queue, only=run_id))
            return True
    return False


async def follow(control: Control, run_id: str, since: datetime | None = None) -> AsyncIterator[Event]:
    """The run's events as they come. The last is always its halt."""
    closing = asyncio.create_task(until_closed(control, run_id))
    feed = _Feed(control, run_id, since)
    halt: LoopHalt | None = None
    try:
        while True:
            closed = closing.done()
            for event in await feed.read():
                # A halt is held back: it is the last word only if the run was not resumed after it.
                if halt:
                    yield halt
                halt = event if isinstance(event, LoopHalt) else None
                if halt is None:
                    yield event
            if closed:
                break
            await asyncio.wait([closing], timeout=_POLL_SECONDS if feed.reader else _REMOTE_POLL_SECONDS)
    finally:
        closing.cancel()
    yield halt or await halt_of(control, run_id)


async def approvals(control: Control, run_id: str) -> AsyncIterator[ApprovalRequest]:
    """From the status, since a request is in the log a moment before it can be decided, and ever after."""
    seen: set[str] = set()
    while (status := await control.status(run_id)).state != "halted":
        if request := next((one for one in status.approvals if one.id not in seen), None):
            seen.add(request.id)
            yield request
        else:
            await asyncio.sleep(_APPROVALS_POLL_SECONDS)


async def halt_of(control: Control, run_id: str) -> LoopHalt:
    """For a run that ended without the event: terminated, refused by its worker, or on a full disk."""
    status = await control.status(run_id)
    code = EXIT_CODES[status.reason or Reason.INTERNAL_ERROR]
    return LoopHalt(**dict(status), exit_code=code, time=datetime.now(UTC))


class _Feed:
    """Reads the run's log while it is in this home, and its workflow history while it is not."""

    def __init__(self, control: Control, run_id: str, since: datetime | None) -> None:
        self._control, self._run_id, self._since = control, run_id, since
        self._digest = DigestReader(control.client, run_id, since)
        self._passed_on = 0
        self.reader: EventReader | None = None

    async def read(self) -> list[Event]:
        if self.reader is None:
            with suppress(RPCError):
                if await self._control.folder_of(self._run_id) is None:
                    events = (await self._digest.read())[self._passed_on :]
                    self._passed_on += len(events)
                    return self._new(events)
                self._since = max(
                    (event.time for event in self._new(self._digest.events)), default=self._since
                )
                self.reader = EventReader(RunFolder.of(self._run_id))
        return self._new(list(self.reader.read())) if self.reader else []

    def _new(self, events: list[Event]) -> list[Event]:
        return [event for event in events if self._since is None or event.time > self._since]


async def halts_soon(control: Control, run_id: str) -> None:
    """Wait for a killed run's halt, unless there is no worker to report it."""
    closing = asyncio.create_task(until_closed(control, run_id))
    try:
        for _ in range(_KILL_PATIENCE_SECONDS * 2):
            if (await asyncio.wait([closing], timeout=0.5))[0] or not await control.has_worker(run_id):
                return
    finally:
        closing.cancel()


async def until_closed(control: Control, run_id: str) -> None:
    while True:
        try:
            await control.client.get_workflow_handle(run_id).result()
        except WorkflowFailureError:
            return
        except RPCError as error:
            # The server may be restarting.
            if error.status != RPCStatusCode.NOT_FOUND:
                await asyncio.sleep(0.2)
                continue
        return
