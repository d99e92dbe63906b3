"""A host's hold on a run: watching it, stopping it, and handing it over."""

import asyncio

from treadle.activities.held_runs import HeldRuns
from treadle.git.lease import deliver
from treadle.process.suspensions import suspensions
from treadle.protocol.activities import Done, ForRun, News, SeeksHost, Stop, Volunteer, Watch, WithState
from treadle.storage.checkpoint import save_checkpoint
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import obey_kill_files, request_stop, stop_requested

_POLL_SECONDS = 0.1


async def watch_run(held: HeldRuns, folder: RunFolder, watch: Watch) -> News:
    """Returns when there is something that the workflow does not know, or empty once the run has left."""
    held.hold(watch.run_id)
    while held.holds(watch.run_id):
        held.hold(watch.run_id)
        obey_kill_files(folder)
        if not watch.knows_halt and (halt := stop_requested(folder)):
            return News(halt=halt)
        if held.draining and not watch.knows_draining:
            return News(draining=True)
        if watch.knows_until and (slept := suspensions(watch.knows_until)):
            return News(suspensions=slept)
        await asyncio.sleep(_POLL_SECONDS)
    return News()


async def list_suspensions(folder: RunFolder, call: ForRun) -> News:
    return News(suspensions=suspensions())


async def stop_run(folder: RunFolder, stop: Stop) -> Done:
    request_stop(folder, stop.halt)
    return Done()


async def volunteer(held: HeldRuns, folder: RunFolder, call: SeeksHost) -> Volunteer:
    held.require_room(call)
    return Volunteer(queue=held.queue)


async def release_run(held: HeldRuns, folder: RunFolder, call: WithState) -> Done:
    save_checkpoint(folder, call.state)
    await deliver(folder, call.state)
    held.release(call.run_id)
    return Done()
