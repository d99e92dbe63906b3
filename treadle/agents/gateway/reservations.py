"""Shares one allowance among calls that are made at the same time."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from treadle.agents.accounting import Account
from treadle.agents.models.api import Demand
from treadle.agents.models.token_bound import Count, least_size_of
from treadle.agents.output_limit import output_limit
from treadle.agents.session import Session
from treadle.storage.meter import OutOfAllowance, Reservation


class Reservations:
    """A call in flight holds its worst case, and mostly gives nearly all of it back. So a call that does not
    fit whole waits its turn, and is cut short or refused only on what has really been spent."""

    def __init__(self) -> None:
        self.counts: deque[Count] = deque(maxlen=8)
        """Several conversations can be under way at once: an agent's and its sub-agents'."""
        self._turn = asyncio.Lock()
        self._in_flight = 0
        self._one_ended = asyncio.Event()

    @asynccontextmanager
    async def reserved(self, account: Account, demand: Demand) -> AsyncIterator[Reservation]:
        async with self._turn:
            reservation = await self._when_it_fits(account, demand)
        self._in_flight += 1
        try:
            yield reservation
        finally:
            self._in_flight -= 1
            self._one_ended.set()
            if account.session.lender:
                await account.session.lender.repay(reservation)

    async def _when_it_fits(self, account: Account, demand: Demand) -> Reservation:
        model, most = demand.input.model, _output_for(account.session, demand)

        async def reserve(least: int) -> Reservation:
            # Only now: a call that ended meanwhile may have given a count, or shown a dearer price.
            size = least_size_of(demand.input, self.counts)
            return await account.reserve(model, size, most, least, hour_cache=demand.hour_cache)

        while self._in_flight:
            self._one_ended.clear()
            with suppress(OutOfAllowance):
                return await reserve(most)
            await self._one_ended.wait()
        return await reserve(demand.min_output)


def _output_for(session: Session, demand: Demand) -> int:
    """Claude Code and Codex ask for all that a model can write, and go on after a cut. A command may not."""
    if session.assignment.agent.traits.runs_command:
        return demand.max_output
    limit = max(output_limit(session.folder, demand.input.model), demand.min_output)
    return limit if demand.open_ended else min(limit, demand.max_output)
