"""Whether this machine, with this environment, can host a run."""

import asyncio

from treadle.prd.schema import Prd


async def require_means(prd: Prd) -> None:
    """The keys, programs, prices and sandbox that a run needs on this machine."""
    from treadle.agents.preflight import preflight
    from treadle.process.bash import sound_bash
    from treadle.process.sandbox.levels import sandbox_warning

    # In turn: if an error closed the event loop while the sandbox's trial was starting, it could hang.
    await asyncio.to_thread(preflight, prd)
    await sound_bash()
    await sandbox_warning(prd.sandbox)
