"""Running a command's coroutine against the Temporal server."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from treadle.client.control import Control

T = TypeVar("T")


def with_control(work: Callable[["Control"], Awaitable[T]]) -> T:
    from treadle.client.control import opened

    async def connected() -> T:
        async with opened() as control:
            return await work(control)

    return asyncio.run(connected())


async def has_workers_or_warn(control: "Control") -> bool:
    if not (found := await control.has_pollers()):
        print("warning: No worker is polling. Start one with `treadle worker`.", file=sys.stderr)
    return found
