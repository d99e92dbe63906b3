"""A run, as its workflow holds it in memory."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError

from treadle.protocol.activities import PREPARE, A, Activity, Landed, R, WithState
from treadle.protocol.ending import Ending
from treadle.protocol.halts import Halt
from treadle.protocol.pool import Shortfall
from treadle.protocol.request import Resumption, RunRequest
from treadle.protocol.spend import Spend
from treadle.protocol.state import OpenTurn, RunState, lanes_held
from treadle.protocol.steps import Decision
from treadle.workflows.effects import halt_for, perform

# Temporal suggests continue-as-new at 4,096 events. Sooner keeps the replay after a crash short.
_MOST_EVENTS = 1_000


class Run:
    def __init__(self, request: RunRequest) -> None:
        self.request = request
        self.state = request.state or RunState.unclaimed(workflow.info().workflow_id, workflow.now())
        self.is_version_1 = not workflow.patched("version-2")
        self.turns = {turn.iteration.number: turn for turn in request.turns}
        """One for each open iteration."""
        self.at_work: dict[str, str] = {}
        """The workflow ids of the turns that are under way. These four go by `Iteration.key`."""
        self.asleep: dict[str, Ending] = {}
        self.seated = {turn.iteration.key for turn in self.under_way if turn.started}
        """Those that count against `at_once`."""
        self.unseated: list[str] = []
        """Those that wait for a seat."""
        self.merge_queue = asyncio.Lock()
        # An amendment that is carried beside open turns is applied here. Any other, the claim applies.
        self.amendment = request.resume if request.turns else None
        self.bound: Resumption | None = None
        """The last amendment whose caps have taken effect."""
        self.kill: Halt | None = None
        """Even one that came after another reason to halt."""
        self.unrecorded = list(request.unrecorded)
        self.approvals = dict(request.approvals)
        self.decisions: list[tuple[int, str, Decision]] = []
        """Each with its iteration, and the workflow that asked."""
        self.in_line = False
        self.called_by: str | None = None
        """The queue of a host that has room."""
        self.shortfall: Shortfall | None = None
        self.waits_because = ""
        self.pool_changed = False
        self.claimed = self.prepared = self.closed = False
        self.draining = self.released = self.host_lost = self.landings_held = False
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def halt(self) -> Halt | None:
        return self.state.halt

    @property
    def elapsed(self) -> float:
        return self.state.clock.read(workflow.now())

    @property
    def at_rest(self) -> bool:
        """A pause takes effect once the open iterations have landed, or sleep."""
        all_sleep = all(turn.iteration.key in self.asleep for turn in self.under_way)
        return self.state.paused and self.prepared and all_sleep

    @property
    def under_way(self) -> list[OpenTurn]:
        return [one for turn in self.turns.values() for one in turn.under_way]

    @property
    def clock_stands(self) -> bool:
        return self.at_rest or self.shortfall is not None

    @property
    def history_is_long(self) -> bool:
        info = workflow.info()
        return info.is_continue_as_new_suggested() or info.get_current_history_length() > _MOST_EVENTS

    @property
    def winding_down(self) -> bool:
        """It will continue as new once the open iterations have landed."""
        return self.draining or (self.is_version_1 and (self.amendment is not None or self.history_is_long))

    @property
    def leaving(self) -> bool:
        """It can continue as new now, with its turns under way."""
        started = all(
            turn.started or turn.tries or turn.iteration.key in self.unseated for turn in self.under_way
        )
        return (
            self.landings_held
            and started
            and self.caps_are_current
            and not (self.decisions or self.winding_down)
        )

    @property
    def caps_are_current(self) -> bool:
        return self.amendment is None or self.amendment is self.bound

    @property
    def may_start(self) -> bool:
        return not (self.state.paused or self.amendment or self.winding_down)

    def turn(self, number: int, try_number: int) -> OpenTurn:
        turn = self.turns[number]
        return turn.tries[try_number - 1] if turn.tries else turn

    def change(self, number: int, try_number: int, **changes: Any) -> None:
        turn, changed = self.turns[number], self.turn(number, try_number).but(**changes)
        tries = tuple(changed if n == try_number else one for n, one in enumerate(turn.tries, 1))
        self.turns[number] = turn.but(tries=tries) if tries else changed

    def stop(self, halt: Halt | None) -> None:
        """The first reason to halt stands."""
        self.state = self.state.but(halt=self.halt or halt)

    async def prepare(self) -> None:
        prepared = (
            await self.perform(PREPARE, self.snapshot(), "Clone, set up and check the baseline")
        ).state
        self.state = self.state.but(
            base_commit=prepared.base_commit,
            standing=prepared.standing,
            ready=prepared.ready,
            earlier_fix=prepared.earlier_fix,
            logged=prepared.logged,
        )
        self.prepared = True

    def send_to_review(self, number: int, worked: Ending, spend: Spend) -> None:
        ledger, allowance = self.state.ledger.grant_again(number, spend)
        self.state, turn = self.state.but(ledger=ledger), self.turns[number]
        # An amendment may have added the reviewer after the lane was given up.
        held = lanes_held(self.turns.values())
        lane = turn.iteration.lane if turn.holds_lane else min(set(range(len(held) + 1)) - held)
        iteration = turn.iteration.but(allowance=allowance, lane=lane)
        self.turns[number] = OpenTurn(iteration=iteration, role="review", worked=worked)

    def settle(self, number: int, last: Ending, landed: Landed) -> None:
        self.state = self.state.settled(number, landed.spend, landed.standing, last.short_of).but(
            logged=landed.logged
        )

    async def next_change(self) -> None:
        def sight() -> object:
            return (
                len(self.turns),
                lanes_held(self.turns.values()),
                self.draining,
                self.amendment,
                self.leaving,
            )

        before = sight()
        await workflow.wait_condition(lambda: bool(self.halt or self.unrecorded) or sight() != before)

    def snapshot(self) -> WithState:
        return WithState(run_id=self.state.run_id, state=self.state)

    async def perform(self, activity: Activity[A, R], argument: A, summary: str, **options: Any) -> R:
        host = self.state.host
        return await perform(activity, argument, summary, host.queue, sparing=host.sparing, **options)

    def launch(self, work: Coroutine[Any, Any, None]) -> None:
        """Do `work` beside the loop. Its failure halts the run."""
        task = asyncio.create_task(self.guarded(work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except FailureError as error:
            self.stop(halt_for(error))
