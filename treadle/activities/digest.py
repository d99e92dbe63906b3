"""A run's main events, cut short, ride in its activities' results. So any machine can read them back."""

import asyncio
from collections.abc import Iterator
from datetime import datetime
from itertools import islice, takewhile

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client

from treadle.protocol import events as kinds
from treadle.protocol.activities import Digest
from treadle.protocol.events import Event, read_event
from treadle.protocol.handoff import Handoff
from treadle.protocol.request import WORKFLOW
from treadle.protocol.text import last_lines, shorten
from treadle.storage.event_log import EventReader
from treadle.storage.folder import RunFolder

_STEP_EVENTS = (kinds.Step, kinds.ModelCall, kinds.ToolCall)
_MOST_OF_A_KIND = 100
_PAGE_SIZE = 10


def digest(folder: RunFolder, offset: int) -> tuple[Digest, int]:
    """The events from `offset` on, and the offset after them."""
    reader = EventReader(folder, offset)
    by_kind: dict[str, list[Event]] = {}
    for event in reader.read():
        if not isinstance(event, _STEP_EVENTS):
            by_kind.setdefault(event.event, []).append(event)
    kept = [_brief(event) for events in by_kind.values() for event in islice(events, _MOST_OF_A_KIND)]
    kept.sort(key=lambda event: event.time)
    return tuple(event.model_dump(mode="json") for event in kept), reader.offset


async def read_digest(client: Client, run_id: str) -> list[Event]:
    """From every execution of the run that Temporal still has."""
    return await DigestReader(client, run_id).read()


class DigestReader:
    """Each `read` fetches only the history that is new, so it costs the same however old the run is."""

    def __init__(self, client: Client, run_id: str, since: datetime | None = None) -> None:
        """Executions that ended before `since` are left out."""
        self._client, self._run_id, self._since = client, run_id, since
        self._read_up_to: dict[str, int] = {}
        self._latest = ""
        self._known: set[str] = set()
        self._reading = asyncio.Lock()
        self.events: list[Event] = []

    async def read(self) -> list[Event]:
        """All that were found so far."""
        async with self._reading:
            latest = await self._client.get_workflow_handle(self._run_id).describe()
            if latest.run_id != self._latest:
                pending = await self._executions_before(latest.run_id)
                while pending:
                    # The list lags, and may lack the execution that one was continued as.
                    successor = await self._take(pending.pop(0))
                    if successor and successor not in (*pending, latest.run_id):
                        pending.insert(0, successor)
                self._latest, self._since = latest.run_id, latest.start_time
            if latest.history_length > self._read_up_to.get(latest.run_id, 0):
                await self._take(latest.run_id)
            return self.events

    async def _executions_before(self, latest: str) -> list[str]:
        query = f"WorkflowId = '{RunFolder.of(self._run_id).run_id}' AND WorkflowType = '{WORKFLOW}'"
        if self._since:
            query += f" AND (ExecutionStatus = 'Running' OR CloseTime >= '{self._since.isoformat()}')"
        listed = sorted([(one.start_time, one.run_id) async for one in self._client.list_workflows(query)])
        found = dict.fromkeys([self._latest, *(execution for _, execution in listed)])
        return list(takewhile(lambda execution: execution != latest, filter(None, found)))

    async def _take(self, execution: str) -> str:
        """Returns the execution that it was continued as, if any."""
        successor, seen = "", self._read_up_to.get(execution, 0)
        for entry in await entries_after(self._client, self._run_id, execution, seen):
            payloads = entry.activity_task_completed_event_attributes.result.payloads
            for result in await self._client.data_converter.decode(payloads):
                for event in _events_in(result):
                    if (text := event.model_dump_json()) not in self._known:
                        self._known.add(text)
                        self.events.append(event)
            self._read_up_to[execution] = entry.event_id
            successor = entry.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
        return successor


async def entries_after(client: Client, workflow_id: str, execution: str, seen: int) -> list[HistoryEvent]:
    """Those of an execution's history whose id is above `seen`."""
    if not seen:
        handle = client.get_workflow_handle(workflow_id, run_id=execution)
        return [entry async for entry in handle.fetch_history_events()]
    # Temporal cannot start a history in its middle, but it can give one from its end.
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=client.namespace,
        execution=WorkflowExecution(workflow_id=workflow_id, run_id=execution),
        maximum_page_size=_PAGE_SIZE,
    )
    newest_first: list[HistoryEvent] = []
    while True:
        page = await client.workflow_service.get_workflow_execution_history_reverse(request)
        newest_first += page.history.events
        if not page.next_page_token or (newest_first and newest_first[-1].event_id <= seen + 1):
            return [entry for entry in reversed(newest_first) if entry.event_id > seen]
        request.next_page_token = page.next_page_token


def _events_in(result: object) -> Iterator[Event]:
    found = result.get("events") if isinstance(result, dict) else None
    return filter(None, map(read_event, found or ()))


def _brief(event: Event) -> Event:
    match event:
        case kinds.IterCompleted(handoff=handoff):
            summary, asked = shorten(handoff.summary, 300), (shorten(one, 300) for one in handoff.questions)
            return event.but(
                handoff=Handoff(status=handoff.status, summary=summary, questions=tuple(asked)),
                diff=event.diff.but(paths=()),
                review=event.review and event.review.but(text=shorten(event.review.text, 300)),
                red=(),
                tries=tuple(
                    one.but(summary=shorten(one.summary, 100), diff=one.diff.but(paths=()))
                    for one in event.tries
                ),
            )
        case kinds.Intervention() | kinds.Notice():
            return event.but(text=shorten(event.text, 500))
        case kinds.AcceptanceCheck():
            problem, output = shorten(event.problem, 200), last_lines(event.output, 300)
            return event.but(problem=problem, output=output, failures=(), flaky_tests=())
        case kinds.Compared():
            return event.but(problem=shorten(event.problem, 200))
        case kinds.ChangesDropped():
            return event.but(paths=event.paths[:20], why=dict(islice(event.why.items(), 20)))
        case kinds.ApprovalRequested():
            return event.cut_to(500)
        case kinds.Planned():
            return event.but(
                tasks=tuple(task.but(description=shorten(task.description, 200)) for task in event.tasks)
            )
        case kinds.LoopStarted():
            return event.but(goal=shorten(event.goal, 500))
    return event
