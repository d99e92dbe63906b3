"""Starting a run that goes on without whoever asked for it."""

from treadle.client.control import Control
from treadle.client.detach import host_in_background
from treadle.client.intake import Intake
from treadle.client.pools import require_pool
from treadle.host.ownership import private_queue


async def require_its_pool(control: Control, intake: Intake) -> None:
    if intake.loaded.prd.budget.pool:
        await require_pool(control.client, intake.loaded.prd)


async def start_detached(control: Control, intake: Intake, *, packed: bool = True) -> None:
    """With a worker of its own, which gets this process's environment. `require_means` comes first."""
    queue = private_queue(intake.run_id)
    await control.require_free_id(intake.run_id)
    await require_its_pool(control, intake)
    await control.start(intake.request(packed=packed), intake.first_status(queue))
    await host_in_background(intake.run_id, queue)


async def hand_to_workers(control: Control, intake: Intake) -> None:
    await require_its_pool(control, intake)
    await control.start(intake.request(packed=True), intake.first_status(""))
