"""Ending a run: keep the work in hand, deliver it, and say why the run halted."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

from treadle.activities.admission import leave_pool
from treadle.activities.digest import digest
from treadle.activities.earlier_drops import with_earlier_drops
from treadle.activities.held_runs import HeldRuns
from treadle.activities.pools import Pools
from treadle.activities.wrap_up import refs_of, wrap_up
from treadle.checks.histories import flakes_among
from treadle.core.preparation import evidence_for
from treadle.errors import TreadleError
from treadle.git.lease import deliver_at_the_halt
from treadle.git.ready.branch import write_ready
from treadle.git.ready.outlook import outlook_if_known
from treadle.git.store import Store
from treadle.git.whereabouts import whereabouts_of
from treadle.protocol.activities import Advanced, WithState
from treadle.protocol.events import Intervention, LoopHalt, Notice
from treadle.protocol.halts import EXIT_CODES, Halt, Reason
from treadle.protocol.preparation import Evidence
from treadle.protocol.ready import ReadyRequest, short_name
from treadle.protocol.schedule import is_a_quiet_firing, why_quiet
from treadle.protocol.state import RunState
from treadle.protocol.status import Whereabouts
from treadle.protocol.tasks import is_closed
from treadle.reporting.pull_request import open_for_the_ready_branch, open_pull_request
from treadle.storage.checkpoint import open_iterations, save_checkpoint
from treadle.storage.deep_folders import remove
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.meter import iteration_spend
from treadle.storage.secrets import safe_line
from treadle.storage.stop_marker import Stopped, clear_stop, stop_requested, unless_stopped

_MOST_FLAKES = 20
_MOST_EVIDENCE = 12


async def close_run(held: HeldRuns, pools: Pools, folder: RunFolder, call: WithState) -> Advanced:
    """Whatever fails here, the workflow still learns the halt and the whole spend."""
    state = call.state.but(clock=call.state.clock.stopped(datetime.now(UTC)))
    if state.halt and is_a_quiet_firing(state.status(datetime.now(UTC))):
        state = state.but(halt=state.halt.but(detail=why_quiet(state.earlier_fix)))
    try:
        state = await leave_pool(pools, folder, state)
        return await _close(folder, state)
    except Exception as error:
        if not isinstance(error, TreadleError | OSError):
            logging.getLogger(__name__).exception("Closing the run failed")
        if state.is_writing_ready:
            detail = f"The ready branch was not written: {safe_line(str(error), 500)}"
            state = state.but(halt=Halt(reason=Reason.INTERNAL_ERROR, detail=detail))
        # The checkpoint is left as it was, so `resume` will wrap the open iterations up.
        state = state.but(whereabouts=Whereabouts(uncommitted=True))
        for number in open_iterations(folder, state):
            state = state.settled(number, iteration_spend(folder, number))
        with suppress(OSError):
            emit(
                folder, f"{_key(state)}/unclosed", Notice(text=f"The last work is not committed yet: {error}")
            )
            emit(folder, _key(state), _bare_halt_event(state))
        return Advanced(state=state)
    finally:
        held.release(call.run_id)


async def _close(folder: RunFolder, state: RunState) -> Advanced:
    assert state.halt is not None
    key = _key(state)
    _record_a_kill(folder, key, state.halt)
    cut_short = open_iterations(folder, state)
    state = with_earlier_drops(folder, await wrap_up(folder, state))
    found = whereabouts_of(folder, state)
    state = state.but(whereabouts=found.but(undelivered=True))
    save_checkpoint(folder, state)

    pull_request = None
    if state.standing.head and not state.standing.already_passing:
        try:
            # Until it is prepared, a resumed run does not know what people have made of its branch.
            if state.standing.measured or state.standing.head != state.standing.delivered or cut_short:
                await deliver_at_the_halt(folder, state.delivered(), refs_of(folder, cut_short))
            state = state.delivered().but(whereabouts=found)
            delivers_one = frozen_run(folder).prd.deliver == "pull-request"
            if state.is_writing_ready and (wanted := state.ready.wanted):
                readied = await _make_ready(folder, state, wanted)
                if (wanted.pull_request or delivers_one) and readied.ready.commit != state.base_commit:
                    opening = open_for_the_ready_branch(
                        folder, await _halt_to_publish(folder, readied), readied.ready, closes=wanted.closes
                    )
                    pull_request = await unless_stopped(folder, opening)
                if state.published:
                    await deliver_at_the_halt(folder, readied, {})
                state = readied
            elif delivers_one and not state.ready.wanted:
                pull_request = await open_pull_request(folder, await _halt_to_publish(folder, state))
        except Stopped as stop:
            state = state.but(halt=stop.halt)
            _record_a_kill(folder, key, stop.halt)
        except TreadleError as error:
            state = _undelivered(folder, key, state, error)
    else:
        state = state.but(whereabouts=found)

    halt = (await _halt_event(folder, state)).but(pull_request=pull_request)
    if halt.reason is Reason.ACCEPTED and not (halt.diff.files or halt.ready):
        text = "The run was accepted with no change to any file. Check that the criteria test what you meant."
        emit(folder, f"{key}/no-diff", Notice(text=text))
    emit(folder, key, halt)
    events, logged = digest(folder, state.logged)
    state = state.but(logged=logged)
    with suppress(OSError):
        save_checkpoint(folder, state)
    if is_a_quiet_firing(halt):
        # A clone and a set-up every hour would fill the disk, and nothing in them is the run's own.
        with suppress(OSError):
            for path in (folder.store / "created.json", folder.store, folder.copies):
                await asyncio.to_thread(remove, path)
    return Advanced(state=state, events=events)


def _record_a_kill(folder: RunFolder, key: str, halt: Halt) -> None:
    if halt.reason is Reason.KILLED:
        emit(
            folder,
            f"{key}/kill",
            Intervention(action="kill", actor=halt.actor or "unknown", text=halt.detail),
        )


async def _make_ready(folder: RunFolder, state: RunState, wanted: ReadyRequest) -> RunState:
    # Acceptance may have set the marker, to end other lanes. It would hide a kill.
    if (stop := stop_requested(folder)) and stop.reason is Reason.ACCEPTED:
        clear_stop(folder)
    ready = await unless_stopped(folder, write_ready(Store(folder), state, wanted))
    if ready.commit == state.base_commit:
        text = f"There is nothing to merge: {short_name(ready.onto)} has all of the run's work."
        emit(folder, f"{_key(state)}/ready", Notice(level="info", text=text))
    elif wanted.author is None:
        text = (
            "git does not know your name, so the commits are treadle's. Set user.name and user.email with "
            f"`git config`, then run `treadle ready {state.run_id}` again."
        )
        emit(folder, f"{_key(state)}/ready", Notice(text=text))
    return state.but(ready=ready.but(wanted=None))


def _undelivered(folder: RunFolder, key: str, state: RunState, error: TreadleError) -> RunState:
    """Only a delivered run is accepted. Any other halt keeps its own reason."""
    if state.halt and state.halt.reason is Reason.ACCEPTED:
        return state.but(halt=Halt(reason=Reason.DELIVERY_FAILED, detail=str(error)))
    if state.halt and state.halt.reason is not Reason.DELIVERY_FAILED:
        emit(folder, f"{key}/undelivered", Notice(text=str(error)))
    return state


def _key(state: RunState) -> str:
    return f"halt/{state.host.claim}"


def _bare_halt_event(state: RunState) -> LoopHalt:
    assert state.halt is not None
    return LoopHalt(**dict(state.status(datetime.now(UTC))), exit_code=EXIT_CODES[state.halt.reason])


def _evidence(folder: RunFolder, state: RunState) -> tuple[Evidence, ...]:
    loaded = frozen_run(folder).loaded
    tests, statuses = loaded.preparation.tests, state.standing.tasks
    closed = (task for n, task in enumerate(loaded.prd.tasks[: len(statuses)]) if is_closed(statuses, n))
    found = (evidence_for(loaded, task, state.standing.head) for task in closed if task.id in tests)
    return tuple(islice(found, _MOST_EVIDENCE))


async def _halt_to_publish(folder: RunFolder, state: RunState) -> LoopHalt:
    """A pull request also says whether the branch merges. An event does not, since that goes out of date."""
    return (await _halt_event(folder, state)).but(merge=await outlook_if_known(folder, state))


async def _halt_event(folder: RunFolder, state: RunState) -> LoopHalt:
    halt = _bare_halt_event(state)
    if state.standing.head and not is_a_quiet_firing(halt):
        halt = halt.but(diff=await Store(folder).diff_stat(state.base_commit, state.standing.head))
    flaky = flakes_among(folder, frozen_run(folder).criteria)[:_MOST_FLAKES]
    return halt.but(flaky=flaky, evidence=_evidence(folder, state))
