"""Waiting with a time limit, in a way that replays on every Python."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from temporalio import workflow


async def wait_until(condition: Callable[[], bool], limit: timedelta, summary: str | None = None) -> bool:
    """False if the time ran out first.

    The SDK's own limit is `asyncio.wait_for`, which cancels its timer one step later before Python 3.12.
    That changes the order of commands, so a history would replay on only one side of that version.
    """
    if limit > timedelta() and workflow.patched("timers-for-every-python"):
        timer = asyncio.create_task(workflow.sleep(limit, summary=summary))
        try:
            await workflow.wait_condition(lambda: condition() or timer.done())
            return not timer.done()
        finally:
            timer.cancel()
    try:
        await workflow.wait_condition(condition, timeout=limit, timeout_summary=summary)
    except TimeoutError:
        return False
    return True
