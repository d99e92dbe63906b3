"""Reading and deciding approval requests. Temporal's history orders the decisions, so no worker is needed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.service import RPCError

from treadle.activities.digest import entries_after
from treadle.errors import TreadleError
from treadle.host.ownership import is_local
from treadle.protocol.events import ApprovalRequested
from treadle.protocol.status import Status
from treadle.protocol.steps import ApprovalRequest, Decision, actor_of
from treadle.storage.event_log import EventReader
from treadle.storage.folder import RunFolder

_PATIENCE_SECONDS = 60


class AlreadyDecided(TreadleError):
    """`approved` is the decision that stands, which may be the one that was wanted."""

    def __init__(self, text: str, approved: bool) -> None:
        super().__init__(text)
        self.approved = approved


@dataclass
class _Requests:
    """As the workflow has them, once it has read all that it was sent."""

    waiting: dict[str, ApprovalRequest] = field(default_factory=dict)
    decided: dict[str, Decision] = field(default_factory=dict)

    def settle(self, request: str, approved: bool, actor: str) -> None:
        if self.waiting.pop(request, None):
            self.decided[request] = Decision(request=request, approved=approved, actor=actor)


class Inputs:
    """What a workflow's latest execution was given. Each `read` fetches only the history that is new."""

    def __init__(self, client: Client, workflow_id: str) -> None:
        self.client, self._workflow_id = client, workflow_id
        self._execution, self._seen = "", 0
        self._found: list[tuple[str, list[Any]]] = []
        self._reading = asyncio.Lock()

    async def read(self) -> list[tuple[str, list[Any]]]:
        """The arguments, two at least, of its start, of its activities, and of each signal by name."""
        async with self._reading:
            latest = await self.client.get_workflow_handle(self._workflow_id).describe()
            if latest.run_id != self._execution:
                self._execution, self._seen, self._found = latest.run_id, 0, []
            if latest.history_length > self._seen:
                for entry in await entries_after(self.client, self._workflow_id, latest.run_id, self._seen):
                    # A later one may be of a workflow task that is not stored, whose id a signal then takes.
                    if entry.event_id <= latest.history_length:
                        self._found += [given async for given in self._given_in(entry)]
                        self._seen = entry.event_id
            return self._found

    async def _given_in(self, entry: HistoryEvent) -> AsyncIterator[tuple[str, list[Any]]]:
        signal = entry.workflow_execution_signaled_event_attributes
        for kind, given in (
            ("start", entry.workflow_execution_started_event_attributes.input),
            ("activity", entry.activity_task_scheduled_event_attributes.input),
            (signal.signal_name, signal.input),
        ):
            if given.payloads or kind not in ("start", "activity", ""):
                yield kind, [*await self.client.data_converter.decode(given.payloads), None, None]


async def with_whole_requests(run: Inputs, status: Status) -> Status:
    """The memo has no room for long commands, and without a worker it lists requests that are decided."""
    requests = status.approvals
    if requests and (status.state == "orphaned" or not all(request.whole for request in requests)):
        requests = await _from_the_folder(status, *(await _read(run)).waiting.values())
    return status.but(approvals=requests)


async def decide(
    run: Inputs,
    signal: Callable[..., Awaitable[None]],
    status: Status,
    name: str | None,
    approved: bool,
    actor: str,
) -> ApprovalRequest:
    """Returns only if this is the decision that stands."""
    run_id = status.loop_id
    request = _chosen(await _read(run), run_id, name)
    ours = Decision(request=request.id, approved=approved, actor=actor_of(actor))
    await signal(run_id, "approve" if approved else "deny", request.id, actor)

    async def first_in_the_run() -> Decision | None:
        requests = await _read(run)
        if request.id not in requests.waiting | requests.decided:
            raise TreadleError(f"The run has moved on from {request.id}. See `treadle logs {run_id}`.")
        return requests.decided.get(request.id)

    first = await _recorded(first_in_the_run, run_id)
    if first == ours and request.turn:
        # The turn keeps the timeout, which would come first if the decision had to wait for a worker.
        with suppress(RPCError):
            await run.client.get_workflow_handle(request.turn).signal("decide", ours)
        turn = Inputs(run.client, request.turn)
        first = await _recorded(lambda: _first_in_the_turn(turn, request), run_id)
    if first != ours:
        raise _too_late(first)
    return (await _from_the_folder(status, request))[0]


async def require_undecided(run: Inputs, name: str) -> None:
    if first := (await _read(run)).decided.get(name):
        raise _too_late(first)


def _chosen(requests: _Requests, run_id: str, name: str | None) -> ApprovalRequest:
    waiting, decided = requests.waiting, requests.decided
    if name in waiting or (not name and len(waiting) == 1):
        return waiting[name or next(iter(waiting))]
    if name in decided:
        raise _too_late(decided[name])
    if waiting:
        raise TreadleError(f"Name one of the requests that {run_id} waits for: {', '.join(waiting)}.")
    latest = "" if name or not decided else _too_late(decided[next(reversed(decided))])
    raise TreadleError(f"The run {run_id} is not waiting for an approval. {latest}".strip())


def _too_late(first: Decision) -> AlreadyDecided:
    verb = "approved" if first.approved else "denied"
    text = f"Request {first.request} was already {verb} by {first.actor}, and the first decision stands."
    return AlreadyDecided(text, first.approved)


async def _recorded(read: Callable[[], Awaitable[Decision | None]], run_id: str) -> Decision:
    """Temporal holds a signal back from the history while a worker has a task of that workflow."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while (decision := await read()) is None:
                await asyncio.sleep(0.1)
            return decision
    raise TreadleError(f"The decision was sent, but may not be the first. See `treadle logs {run_id}`.")


async def _read(run: Inputs) -> _Requests:
    requests = _Requests()
    for kind, (first, second, *_) in await run.read():
        if kind == "start" and isinstance(first, dict):
            carried = (ApprovalRequest.model_validate(one) for _, one in first.get("approvals", {}).values())
            requests.waiting = {request.id: request for request in carried}
        elif kind == "approval_wanted":
            requests.waiting[second["id"]] = ApprovalRequest.model_validate(second)
        elif kind == "approval_over":
            requests.settle(first, False, "timeout")
        elif kind in ("approve", "deny"):
            name = str(first) if first else next(iter(requests.waiting), "")
            requests.settle(name, kind == "approve", actor_of(second))
        elif kind == "kill":
            for name in list(requests.waiting):
                requests.settle(name, False, f"a kill from {actor_of(second)}")
    return requests


async def _first_in_the_turn(turn: Inputs, request: ApprovalRequest) -> Decision | None:
    for kind, (first, *_) in await turn.read():
        decision = first if kind == "decide" else first.get("decision") if kind == "activity" else None
        if decision and decision["request"] == request.id:
            return Decision.model_validate(decision)
    return None


async def _from_the_folder(status: Status, *requests: ApprovalRequest) -> tuple[ApprovalRequest, ...]:
    if all(request.whole for request in requests) or not is_local(status.queue):
        return requests
    reader = EventReader(RunFolder.of(status.loop_id))
    events = await asyncio.to_thread(list, reader.read(only="approval_requested"))
    whole = {e.request: e.command for e in events if isinstance(e, ApprovalRequested) and e.whole}
    return tuple(r.but(command=whole[r.id], whole=True) if r.id in whole else r for r in requests)
