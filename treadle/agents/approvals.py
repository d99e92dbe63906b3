"""How an agent that keeps running meanwhile waits for a person's decision."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from treadle.protocol.steps import ApprovalRequest, Decision
from treadle.storage.journal import Journal
from treadle.storage.stop_marker import POLL_SECONDS

Signal = Callable[[str, ApprovalRequest | Decision], Awaitable[None]]


class Approvals:
    """A request goes to the turn's workflow by `signal`. Its decision comes back through the journal."""

    def __init__(self, journal: Journal, signal: Signal) -> None:
        self._journal, self._signal = journal, signal
        self._waited = 0.0
        self._waiting_since: float | None = None

    @property
    def seconds_waited(self) -> float:
        return self._waited + (0 if self._waiting_since is None else time.monotonic() - self._waiting_since)

    @property
    def next_number(self) -> str:
        return str(len(self._journal.all("asked/", ApprovalRequest)) + 1)

    async def decision_on(self, request: ApprovalRequest) -> Decision:
        """One at a time."""
        self._waiting_since = time.monotonic()
        try:
            await self.withdraw("the agent")
            self._journal.put(f"asked/{request.id}", request)
            await self._signal("ask", request)
            while (decision := self._decision(request)) is None:
                await asyncio.sleep(POLL_SECONDS)
            return decision
        finally:
            self._waited, self._waiting_since = self.seconds_waited, None

    async def withdraw(self, actor: str) -> None:
        """Closes the requests that nothing waits for any more."""
        for request in self._journal.all("asked/", ApprovalRequest).values():
            if self._decision(request) is None:
                await self._signal("decide", Decision(request=request.id, approved=False, actor=actor))

    def _decision(self, request: ApprovalRequest) -> Decision | None:
        return self._journal.get(f"decided/{request.id}", Decision)


def hand_over(journal: Journal, decision: Decision) -> None:
    journal.put(f"decided/{decision.request}", decision)
