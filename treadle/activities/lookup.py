"""Asking Temporal about what may never have been there, or is gone."""

from collections.abc import Awaitable
from typing import TypeVar

from temporalio.service import RPCError, RPCStatusCode

T = TypeVar("T")


async def if_found(request: Awaitable[T]) -> T | None:
    """An outage raises, so it is never taken for an absence."""
    try:
        return await request
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
