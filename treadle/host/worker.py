"""The Temporal worker: a standing one for every run of a home, or a private one for a single run."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial

from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from treadle.activities import registry
from treadle.activities.held_runs import HeldRuns
from treadle.activities.line import call_the_waiting
from treadle.activities.open_turns import end_stray_turns
from treadle.activities.record import warn_after_model_calls
from treadle.errors import MissingKey, TreadleError, warn_once
from treadle.host.awake import keep_awake
from treadle.host.connect import is_sparing
from treadle.host.namespace import ensure_search_attributes
from treadle.host.ownership import host_queue, is_attended, own
from treadle.host.pools import serving_pools
from treadle.host.recovery import honour_pending_kill, identity_on, record_the_loss, release_dead_work
from treadle.host.runner import RUNNER
from treadle.process.suspensions import suspensions
from treadle.process.watchdog import after_suspension
from treadle.protocol.pace import QUICK
from treadle.protocol.request import SHARED_QUEUE, WORKFLOW
from treadle.protocol.status import MEMO_KEY, Status
from treadle.reporting.alerts.listener import alerting
from treadle.reporting.otlp.listener import telemetry
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.event_log import listeners
from treadle.storage.folder import RunFolder
from treadle.workflows.agent_turn import AgentTurn
from treadle.workflows.firing import ScheduleFiring
from treadle.workflows.lifecycle import AutonomousAgentLoop

WORKFLOWS = [AutonomousAgentLoop, AgentTurn, ScheduleFiring]

# Runs are limited, never activities: a kill must always find a slot.
_ACTIVITY_SLOTS = 10_000
# As on Linux. No more, since commands inherit the limit, and `select` takes no higher descriptor.
_OPEN_FILES = 1_024


@asynccontextmanager
async def hosting(
    client: Client, queue: str, *, only: str | None = None, max_runs: int = 1
) -> AsyncIterator[HeldRuns]:
    """Serve `queue`, and `treadle` as well if that is this host's own. Raises `Owned` if another does."""
    # Temporal warns of each failed activity with a traceback, though a halt already says why.
    logging.getLogger("temporalio").setLevel(logging.ERROR)
    logging.getLogger("temporalio.worker._workflow").addFilter(_unless_a_key_is_missing)
    allow_enough_open_files()
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(own(queue, standing=only is None))
        await stack.enter_async_context(alerting())
        await stack.enter_async_context(telemetry())
        listeners.append(warn_after_model_calls)
        stack.callback(listeners.remove, warn_after_model_calls)

        searchable = await ensure_search_attributes(client)
        stands_in = only is not None and queue == host_queue()
        held = HeldRuns(queue, searchable, max_runs, await is_sparing(client))
        # Before the effects, which repay their loans as they end.
        pools = await stack.enter_async_context(serving_pools(client))
        stack.push_async_callback(held.effects.cancel_all)
        suspensions()  # from now on
        if stands_in:
            held.serves = is_attended
        stack.callback(asyncio.create_task(keep_awake(lambda: bool(held.runs))).cancel)
        after_suspension.append(ask_for_halt := partial(honour_pending_kill, client))
        stack.callback(after_suspension.remove, ask_for_halt)
        await end_stray_turns(client, queue)
        candidates = [only] if only and not stands_in else await _open_runs(client, queue)
        still_open = [run_id for run_id in candidates if await release_dead_work(client, run_id, queue)]
        for run_id in still_open:
            if _is_held(run_id, queue):
                held.hold(run_id)
                if held.serves(run_id):
                    await record_the_loss(client, run_id)
                held.recovering[run_id] = asyncio.create_task(honour_pending_kill(client, run_id))
                stack.callback(held.recovering[run_id].cancel)
        roaming, local = registry.for_any_host(held, pools), registry.for_this_host(held, pools)
        worker = partial(_worker, client, identity_on(client, queue))
        await stack.enter_async_context(worker(queue, [*roaming, *local]))
        if queue == host_queue():
            await stack.enter_async_context(worker(SHARED_QUEUE, roaming))
            stack.callback(asyncio.create_task(call_the_waiting(client, held)).cancel)
        yield held


def allow_enough_open_files() -> None:
    """macOS starts with 256, which one install through the sandbox's proxy can use up."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES <= hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


def _worker(client: Client, identity: str, queue: str, activities: Sequence[registry.Bound]) -> Worker:
    return Worker(
        client,
        identity=identity,
        task_queue=queue,
        workflows=WORKFLOWS,
        activities=activities,
        workflow_runner=RUNNER,
        # The default hashes every loaded module, which takes a good part of a second.
        build_id="treadle",
        max_concurrent_activities=_ACTIVITY_SLOTS,
        max_cached_workflows=200,
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(3),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        max_heartbeat_throttle_interval=timedelta(seconds=QUICK.beat_seconds),
    )


def _unless_a_key_is_missing(record: logging.LogRecord) -> bool:
    """One line, in place of a traceback at every try."""
    if record.exc_info and isinstance(error := record.exc_info[1], MissingKey):
        warn_once(f"A run waits for a worker that can read it. {error}")
        return False
    return True


async def _open_runs(client: Client, queue: str) -> list[str]:
    """Those on `queue`, and those that no host has: the dead worker may have been claiming one."""
    found = []
    async for run in client.list_workflows(f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Running'"):
        try:
            status = await run.memo_value(MEMO_KEY, None, type_hint=Status)
        except MissingKey as error:
            if _is_held(run.id, queue):
                raise MissingKey(f"This worker holds the run {run.id}. {error}") from None
            continue
        if status is None or status.queue in ("", queue):
            found.append(run.id)
    return found


def _is_held(run_id: str, queue: str) -> bool:
    with suppress(TreadleError):
        state = load_checkpoint(RunFolder.of(run_id))
        return state is not None and state.host.queue == queue
    return False
