"""Starting, reading and steering runs. The command line, the dashboard and the Python API all come here."""

import asyncio
import sys
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache, partial
from typing import Self

from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from treadle.activities.digest import DigestReader
from treadle.activities.lookup import if_found
from treadle.client import approvals, changed_tests
from treadle.client.ceiling import cap_here
from treadle.client.detach import host_in_background
from treadle.client.follow_ups import is_settled, with_the_edited_plan
from treadle.client.inbox import needs_a_person
from treadle.client.kill_switch import stop_here
from treadle.client.readying import Outlooks
from treadle.client.resuming import AtCap, require_means_here, require_room, require_the_new_pool
from treadle.client.statuses import folder_here, is_left_waiting, status_of, status_without_temporal
from treadle.core import plan
from treadle.core.plan import TaskLine
from treadle.errors import MissingKey, TreadleError, warn_once
from treadle.host.connect import connect, embedded, keeping_the_server_up
from treadle.host.database import damage_report
from treadle.host.ownership import (
    has_standing_worker,
    host_queue,
    is_attended,
    is_local,
    is_served,
    private_queue,
)
from treadle.protocol.changed_tests import ChangedTest
from treadle.protocol.events import Event, LoopHalt, TaskChanged
from treadle.protocol.request import SHARED_QUEUE, WORKFLOW, Resumption, RunRequest
from treadle.protocol.status import MEMO_KEY, Status
from treadle.protocol.steps import ApprovalRequest
from treadle.protocol.text import counted, one_line
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.event_log import EventReader
from treadle.storage.folder import RunFolder, id_in_use
from treadle.storage.frozen import frozen_run
from treadle.storage.handoffs import Handoffs, check_steering
from treadle.storage.secrets import redact
from treadle.workflows.effects import WORKFLOW_TASK_TIMEOUT, as_markdown

Account = tuple[Status, list[Event], list[TaskLine]]

_RUNS = f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus != 'ContinuedAsNew'"


class Control:
    def __init__(self, client: Client) -> None:
        self.client = client
        # The dashboard asks for the same runs over and over.
        self._digest_of = lru_cache(maxsize=32)(partial(DigestReader, client))
        self._inputs_of = lru_cache(maxsize=32)(partial(approvals.Inputs, client))
        self._outlooks = Outlooks()

    @classmethod
    async def open(cls) -> Self:
        return cls(await connect())

    async def start(self, request: RunRequest, first: Status, *, again: bool = False) -> None:
        """`first` is what `list` shows until a worker takes the run. With no queue, any worker may."""
        again = again or request.resume is not None
        try:
            await self.client.start_workflow(
                WORKFLOW,
                request,
                id=first.loop_id,
                task_queue=first.queue or SHARED_QUEUE,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE
                if again
                else WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={MEMO_KEY: first.for_memo()},
                static_summary=as_markdown(first.goal),
            )
        except WorkflowAlreadyStartedError:
            if not again:
                raise id_in_use(first.loop_id) from None

    async def require_free_id(self, run_id: str) -> None:
        if await self._describe(run_id):
            raise id_in_use(run_id)

    async def has_pollers(self) -> bool:
        """Of the shared queue. Temporal remembers a poller for some minutes after it has gone."""
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace, task_queue=TaskQueue(name=SHARED_QUEUE)
        )
        return bool((await self.client.workflow_service.describe_task_queue(request)).pollers)

    async def has_worker(self, run_id: str) -> bool:
        """Whether a worker holds the run, or is taking it up."""
        status, latest = await self.status(run_id), await self._describe(run_id)
        if status.state == "orphaned" or latest is None:
            # A host may stand by for the queue, while the one that held it leaves.
            return latest is not None and status.queue == host_queue() and is_attended(run_id)
        return is_local(status.queue) or not is_left_waiting(latest)

    async def status(self, run_id: str) -> Status:
        status = await self._status(run_id)
        if status.test_changes and not is_local(status.queue):
            # The memo has no room for their diffs.
            halts = [event for event in await self._digest_of(run_id).read() if isinstance(event, LoopHalt)]
            status = status.but(test_changes=halts[-1].test_changes) if halts else status
        return changed_tests.with_answers(status)

    async def _status(self, run_id: str) -> Status:
        folder = RunFolder.of(run_id)
        latest = await self._describe(run_id)
        if latest and (status := await status_of(latest)):
            return await approvals.with_whole_requests(self._inputs_of(run_id), status)
        if status := status_without_temporal(folder):
            return status
        async for execution in self.client.list_workflows(f"{_RUNS} AND WorkflowId = '{run_id}'"):
            if status := await status_of(execution):
                return status
        raise NoSuchRun(f"There is no run {run_id}. `treadle list` shows the runs.")

    async def runs(self, labels: Sequence[str] = (), limit: int | None = 200) -> list[Status]:
        """The newest first. Open runs are always included. Those that no key here opens are left out."""
        found: dict[str, Status] = {}
        sealed: dict[str, MissingKey] = {}
        async for listed in self.client.list_workflows(_RUNS):
            is_open = listed.status is WorkflowExecutionStatus.RUNNING
            if not is_open and limit is not None and len(found) >= limit:
                break
            # The list lags a moment behind, so what it calls open is asked again.
            execution = (await self._describe(listed.id) or listed) if is_open else listed
            try:
                status = None if listed.id in found or listed.id in sealed else await status_of(execution)
            except MissingKey as error:
                status, sealed[listed.id] = None, error
            if status and set(labels) <= set(status.labels):
                found[listed.id] = status
        for folder in RunFolder.all() if limit is None or len(found) < limit else []:
            state = None if folder.run_id in found or folder.run_id in sealed else load_checkpoint(folder)
            if state and set(labels) <= set(state.labels):
                found[folder.run_id] = await self.status(folder.run_id)
        if sealed:
            run_id, why = next(iter(sealed.items()))
            left_out = f"{counted(len(sealed), 'run')} cannot be read, such as {run_id}. {why}"
            if not found:
                raise MissingKey(left_out)
            warn_once(left_out)
        return sorted(found.values(), key=lambda s: s.started_at.timestamp() if s.started_at else 1e18)[::-1]

    async def overlooked(self, labels: Sequence[str], shown: Collection[str]) -> list[Status]:
        """The runs that still need a person, though they are too old to be among those `shown`."""
        seen, found = set(shown), []
        async for listed in self.client.list_workflows(_RUNS):
            # Every halt but `accepted` fails the workflow, and a run's latest execution is listed first.
            if listed.id not in seen and listed.status is WorkflowExecutionStatus.FAILED:
                status = await listed.memo_value(MEMO_KEY, None, type_hint=Status)
                if status and set(labels) <= set(status.labels) and needs_a_person(status):
                    found.append(status)
            seen.add(listed.id)
        return found

    async def events(self, run_id: str) -> list[Event]:
        """All of them where the run's folder is here, and else the main ones."""
        return await self._events(await self.status(run_id))

    async def _events(self, status: Status, without: Sequence[str] = ()) -> list[Event]:
        run_id = status.loop_id
        if folder := folder_here(status):
            return await asyncio.to_thread(list, EventReader(folder).read(without=without))
        # The server may have forgotten a run whose status is still in a folder here.
        return list(await self._digest_of(run_id).read()) if await self._describe(run_id) else []

    async def account(self, run_id: str) -> Account:
        """All that a report tells of, down to whether the branch merges."""
        return await self.account_of(await self._outlooks.of(await self.status(run_id)))

    async def account_of(self, status: Status, without: Sequence[str] = ()) -> Account:
        events = await self._events(status, ("model_call", "tool_call", *without))
        return status, events, _tasks_of(status, events)

    async def folder_of(self, run_id: str) -> RunFolder | None:
        return folder_here(await self.status(run_id))

    async def require_folder(self, run_id: str) -> RunFolder:
        if folder := await self.folder_of(run_id):
            return folder
        raise TreadleError(
            f"Transcripts and diffs stay on the machine that ran {run_id}. Ask for them there."
        )

    async def kill(self, run_id: str, reason: str, actor: str) -> None:
        """An orphan is given a host, so that its work is committed and its halt reported."""
        try:
            status = await self.status(run_id)
        except MissingKey as error:
            await self.signal(run_id, "kill")
            raise MissingKey(f"The kill was sent to {run_id}, but its halt cannot be read. {error}") from None
        if status.state == "halted":
            return
        stop_here(RunFolder.of(run_id), reason, actor)
        await self.signal(run_id, "kill", redact(reason), actor)
        if status.state == "orphaned" and is_local(status.queue):
            await host_in_background(run_id, status.queue)

    async def pause(self, run_id: str, actor: str) -> None:
        await self._open_status(run_id)
        await self.signal(run_id, "pause", actor)

    async def unpause(self, run_id: str, actor: str) -> None:
        """Unlike `resume`, it never starts a run that has halted meanwhile."""
        await self._open_status(run_id)
        await self.signal(run_id, "resume", actor)

    async def steer(self, run_id: str, text: str, actor: str) -> None:
        if not text.strip():
            raise TreadleError("Give the text to steer with.")
        check_steering([*Handoffs(RunFolder.of(run_id)).steering(), text])
        await self._open_status(run_id)
        await self.signal(run_id, "steer", redact(text), actor)

    async def decide(
        self, run_id: str, request: str | None, approved: bool, actor: str
    ) -> ApprovalRequest | list[ChangedTest]:
        """On a tool call, or on changed tests. Raises, and says who decided what, unless it is the first."""
        status = await self.status(run_id)
        if status.state == "halted" and status.test_changes:
            return changed_tests.answer(status, request, approved, actor)
        if status.state == "halted" and request and await self._describe(run_id):
            await approvals.require_undecided(self._inputs_of(run_id), request)
        status = await self._open_status(run_id)
        return await approvals.decide(self._inputs_of(run_id), self.signal, status, request, approved, actor)

    async def resume(self, run_id: str, actor: str, resumption: Resumption | None = None) -> None:
        """Go on in the background. A resume that is refused leaves the run as it was."""
        resumption = resumption or Resumption(actor=actor)
        status = await self.status(run_id)
        await require_the_new_pool(self.client, resumption)
        await require_room(self.client, status, resumption)
        await self._go_on(status, resumption)

    async def resume_or_warn(self, run_id: str, resumption: Resumption) -> None:
        """For programs, to which a spent cap is no error: they learn of the halt when they wait for it."""
        try:
            await self.resume(run_id, resumption.actor, resumption)
        except AtCap as at_cap:
            # Only an amendment is worth starting it for, since a later resume counts on that being kept.
            if resumption.amends:
                await self._go_on(await self.status(run_id), resumption)
            if sys.stderr and sys.stderr.isatty():
                print(f"warning: The run {run_id} is still at its cap. {at_cap.remedy}", file=sys.stderr)

    async def prepare_to_resume(self, status: Status, resumption: Resumption) -> str:
        """Gives the queue for `reopen`. Raises if a worker from this process would lack its means."""
        queue = await self.queue_to_resume_on(status.loop_id)
        await require_means_here(status, resumption, queue)
        cap_here(RunFolder.of(status.loop_id), resumption)
        return queue

    async def _go_on(self, status: Status, resumption: Resumption) -> None:
        run_id, queue = status.loop_id, await self.prepare_to_resume(status, resumption)
        restarted = await self.reopen(run_id, resumption, queue)
        # The worker of a run that has only just halted is still there, but on its way out.
        if is_local(queue) and (restarted or not is_served(run_id, queue)):
            await host_in_background(run_id, queue)

    async def queue_to_resume_on(self, run_id: str) -> str:
        """Empty for the standing workers."""
        status, latest = await self.status(run_id), await self._describe(run_id)
        if status.state != "halted":
            return status.queue
        if not is_local(status.queue):
            if latest and latest.task_queue != SHARED_QUEUE:
                raise TreadleError(f"The run {run_id} was started on another machine. Resume it there.")
            return ""
        return "" if status.queue == host_queue() and has_standing_worker() else private_queue(run_id)

    async def reopen(self, run_id: str, resumption: Resumption, queue: str) -> bool:
        """Undo a pause, or else start a halted run again from its checkpoint and return True."""
        status = await self.status(run_id)
        if status.state != "halted":
            if resumption.amends:
                await self.signal(run_id, "amend", resumption)
            await self.signal(run_id, "resume", resumption.actor)
            return False
        if await is_settled(status, resumption):
            raise TreadleError(f"The run {run_id} was accepted. To ask for more, resume it with --task TEXT.")
        resumption = resumption.but(answers=changed_tests.answers_in(status))
        resumption = with_the_edited_plan(RunFolder.of(run_id), resumption)
        request = RunRequest(resume=resumption, repo=status.repo, base=status.base_commit)
        first = status.but(
            state="running", reason=None, detail="", acceptance_passed=False, shown_at=None, test_changes=()
        )
        first = first.but(shortfall=None, readying=status.readying or resumption.ready is not None)
        await self.start(request, first.but(queue="" if queue == host_queue() else queue))
        return True

    async def _open_status(self, run_id: str) -> Status:
        status = await self.status(run_id)
        if status.state == "halted":
            raise TreadleError(f"The run {run_id} has already halted ({status.reason}).")
        return status

    async def signal(self, run_id: str, name: str, *arguments: object) -> None:
        try:
            await self.client.get_workflow_handle(run_id).signal(name, args=arguments)
        except RPCError as error:
            # The stop marker may have ended the run before its kill signal arrives.
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if name not in ("kill", "resume"):
                raise TreadleError(f"The run {run_id} has just halted.") from None

    async def _describe(self, run_id: str) -> WorkflowExecutionDescription | None:
        found = await if_found(self.client.get_workflow_handle(run_id).describe())
        return found if found and found.workflow_type == WORKFLOW else None


def _tasks_of(status: Status, events: Sequence[Event]) -> list[TaskLine]:
    """Away from the run's folder, only the tasks that have changed are known."""
    folder = folder_here(status)
    if folder and folder.prd.exists() and (state := load_checkpoint(folder)):
        return plan.lines(frozen_run(folder).prd.tasks, state.standing.tasks)
    changes = (event for event in events if isinstance(event, TaskChanged))
    return list({c.task_id: TaskLine(id=c.task_id, title=c.title, status=c.status) for c in changes}.values())


@asynccontextmanager
async def opened() -> AsyncIterator[Control]:
    """A `Control` whose trouble with the server is explained, with no traceback."""
    with explaining_outages(), keeping_the_server_up():
        yield await Control.open()


class NoSuchRun(TreadleError):
    pass


class Outage(TreadleError):
    """Lets the layers that know nothing of Temporal tell its outage from a person's mistake."""


@contextmanager
def explaining_outages() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        cause = one_line(error.message, 300)
        damage = damage_report() if embedded() else None
        raise Outage(
            damage or f"The Temporal server failed a request: {cause}. See `treadle doctor`."
        ) from error
