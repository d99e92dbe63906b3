"""Hosting a run in a process that outlives the command that asked for it."""

import asyncio
import subprocess
import sys

from treadle.errors import TreadleError
from treadle.host.ownership import is_served, require_replaceable, worker_log


async def host_in_background(run_id: str, queue: str) -> None:
    """Returns once the new process serves the run, or has already seen it to its end."""
    require_replaceable(queue)
    log = worker_log(run_id)
    with log.open("ab") as output:
        # -P keeps a folder named treadle in the current one from being imported.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "treadle", "host", run_id],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    while not is_served(run_id, queue) and process.poll() is None:
        await asyncio.sleep(0.02)
    if process.returncode:
        raise TreadleError(
            f"The worker for {run_id} did not start. See {log}, then `treadle resume {run_id}`."
        )
