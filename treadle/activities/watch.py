"""A host's hold on a run: watching it, stopping it, and handing it over."""

import asyncio

from treadle.activities.tenancy import Tenancy
from treadle.core.calls import Done, ForRun, News, Stop, Volunteer, Watch, WithState
from treadle.workspace.checkpoint import save_checkpoint
from treadle.workspace.folder import RunFolder
from treadle.workspace.kill_files import obey_kill_files
from treadle.workspace.lease import deliver
from treadle.workspace.stop import request_stop, stop_requested

_POLL_SECONDS = 0.1


async def watch_run(tenancy: Tenancy, folder: RunFolder, watch: Watch) -> News:
    """Returns when there is something that the workflow does not know, or empty once the run has left."""
    tenancy.hold(watch.run_id)
    while tenancy.holds(watch.run_id):
        tenancy.hold(watch.run_id)
        obey_kill_files(folder)
        if not watch.knows_halt and (halt := stop_requested(folder)):
            return News(halt=halt)
        if tenancy.draining and not watch.knows_draining:
            return News(draining=True)
        await asyncio.sleep(_POLL_SECONDS)
    return News()


async def stop_run(folder: RunFolder, stop: Stop) -> Done:
    request_stop(folder, stop.halt)
    return Done()


async def volunteer(tenancy: Tenancy, folder: RunFolder, call: ForRun) -> Volunteer:
    tenancy.require_room(call.run_id)
    return Volunteer(queue=tenancy.queue)


async def release_run(tenancy: Tenancy, folder: RunFolder, call: WithState) -> Done:
    save_checkpoint(folder, call.state)
    await deliver(folder, call.state)
    tenancy.release(call.run_id)
    return Done()
