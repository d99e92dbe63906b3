"""Takes the planned runs from wherever they stand to their scores, so many at once, under the shared cap."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from treadle.client.cleaning import clean
from treadle.client.control import Control, NoSuchRun
from treadle.client.follow import attend, halts_soon, until_closed
from treadle.client.intake import Intake
from treadle.client.kill_switch import local_actor, stop_here
from treadle.evaluation.mining.scoring import score
from treadle.evaluation.mining.start import start_of
from treadle.evaluation.results import Trial
from treadle.evaluation.shared_cap import Left, is_more
from treadle.evaluation.trials import CAPS, Planned, Record
from treadle.host.ownership import private_queue
from treadle.host.worker import hosting
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.request import Resumption
from treadle.protocol.spend import Spend
from treadle.protocol.status import EVALUATION, Status
from treadle.storage.evaluations import EvaluationFolder
from treadle.storage.fault_points import fault_point
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import (
    POLL_SECONDS,
    Stopped,
    clear_stop,
    request_stop,
    stop_requested,
    unless_stopped,
)

# One run may be unlucky. Two of an agent in a row are an outage, which would only leave the others ahead.
_FAULTS_THAT_HALT = 2
_ANY_NUMBER_OF_RUNS = 10_000
_OF_THE_TASK = (Reason.SETUP_FAILED, Reason.ALREADY_PASSING)
_SPENT = {
    Reason.COST_CAP: "What is left of the shared --max-cost-usd cannot pay for another model call.",
    Reason.TOKEN_CAP: "What is left of the shared --max-tokens-total cannot cover another model call.",
}


@dataclass
class Runner:
    control: Control
    folder: EvaluationFolder
    evaluation: str
    plan: Sequence[Planned]
    cap: Left
    jobs: int
    on_each: Callable[[Trial], object]
    records: dict[str, Record] = field(default_factory=dict)
    replaced: Spend = field(default_factory=Spend)
    """By runs of this evaluation that its plan no longer has. The cap covers them too."""
    _open: dict[asyncio.Task[None], Planned] = field(default_factory=dict)
    _faults: Counter[str] = field(default_factory=Counter)
    _outage: Halt | None = None

    def __post_init__(self) -> None:
        self._queue = private_queue(f"eval-{self.folder.path.name}")
        planned = {one.run_id for one in self.plan}
        for run_id in self.folder.run_ids():
            record = load(self.folder.record(run_id), Record)
            if record and run_id in planned:
                self.records[run_id] = record
            elif record and record.evaluation == self.evaluation:
                self.replaced += record.spend_in(RunFolder.of(run_id))

    @property
    def at_work(self) -> list[Planned]:
        return list(self._open.values())

    def spend_of(self, one: Planned) -> Spend:
        return record.spend_in(one.folder) if (record := self.records.get(one.run_id)) else Spend()

    async def run(self) -> Halt | None:
        """Why some runs are left unscored, if any are."""
        going_on, strays = await self._take_stock()
        if strays or self._unscored():
            async with hosting(self.control.client, self._queue, max_runs=_ANY_NUMBER_OF_RUNS):
                for run_id in strays:
                    await halts_soon(self.control, run_id)
                    await clean(RunFolder.of(run_id))
                if halt := await self._work(going_on):
                    return halt
        faults = [self.records[one.run_id] for one in self._unscored()]
        # A task on which no run can start would otherwise keep it from ever being finished.
        if len({one.task.commit for one in self._unscored()}) < len({one.task.commit for one in self.plan}):
            faults = [one for one in faults if one.reason not in _OF_THE_TASK]
        return next((Halt(reason=one.reason, detail=one.detail) for one in faults if one.reason), None)

    async def _take_stock(self) -> tuple[list[Planned], list[str]]:
        """After a crash: the runs to go on with, and the ids of those that had to be killed instead.

        It comes before the worker, which would take up every one of them.
        """
        listed = await self.control.runs([self.folder.label], limit=0)
        strays = {run.loop_id for run in listed if run.state != "halted" and run.queue == self._queue}
        going_on = []
        for one in self._unscored():
            record, status = self.records.get(one.run_id), await self._status(one)
            if record and status and status.state != "halted":
                self._save(one, record.but(orphaned=True))
                strays.add(one.run_id)
                going_on += [] if stop_requested(one.folder) else [one]
        if self._left(going_on).is_overdrawn:
            going_on = []
        strays -= {one.run_id for one in going_on}
        for run_id in strays:
            await self._kill(run_id, "The evaluation was started again, with other agents or caps.")
        return going_on, sorted(strays)

    async def _work(self, going_on: Sequence[Planned]) -> Halt | None:
        self._open = {asyncio.create_task(self._finish(one)): one for one in going_on}
        try:
            for one in self._unscored():
                # No evaluation may have seen its halt, or had the time to score it.
                if one not in going_on and (status := await self._status(one)) and status.state == "halted":
                    await self._settle(one, status)
            waiting = [one for one in self._unscored() if one not in going_on]
            while True:
                halt = stop_requested(self.folder.as_a_run) or self._outage or self._start_some(waiting)
                if not self._open:
                    return halt
                for task in (await asyncio.wait(self._open, return_when=asyncio.FIRST_COMPLETED))[0]:
                    one = self._open.pop(task)
                    task.result()
                    waiting[:0] = [one] if self.records[one.run_id].wants_more else []
        finally:
            if self._open:
                request_stop(
                    self.folder.as_a_run, Halt(reason=Reason.INTERNAL_ERROR, detail="The evaluation failed.")
                )
                await asyncio.gather(*self._open, return_exceptions=True)

    def _start_some(self, waiting: list[Planned]) -> Halt | None:
        """In order, and none past one that the cap holds up. Gives the halt that this would come to."""
        while waiting and len(self._open) < self.jobs:
            one, left = waiting[0], self._left(self.at_work)
            before = self.records.get(one.run_id)
            was_cut = before.reason if before and before.wants_more and before.reason in CAPS else None
            shares = 1 if was_cut else min(self.jobs - len(self._open), len(waiting))
            if spent := left.out_of(self.cap):
                return Halt(reason=spent, detail=_SPENT[spent])
            grant = left.grant(self.spend_of(one), one.limits, shares)
            if before and was_cut and not is_more(grant, before.grant, was_cut):
                return Halt(reason=was_cut, detail=_SPENT[was_cut])
            more_hours = before.more_hours if before else 0
            self._save(one, Record(grant=grant, evaluation=self.evaluation, more_hours=more_hours))
            fault_point("eval-grant:saved")
            self._open[asyncio.create_task(self._begin(waiting.pop(0)))] = one
        return None

    async def _begin(self, one: Planned) -> None:
        with suppress(Stopped):
            caps, earlier = one.caps(self.records[one.run_id]), await self._status(one)
            start = await unless_stopped(
                self.folder.as_a_run, start_of(self.folder.work, one.task, one.run_id)
            )
            if one.folder.checkpoint.exists():
                # Or an earlier kill would be taken for a new one.
                clear_stop(one.folder)
                await self.control.reopen(one.run_id, Resumption(actor=local_actor(), caps=caps), self._queue)
            else:
                labels = (EVALUATION, self.folder.label)
                intake = await Intake.of(
                    one.contender.prd(start.keys),
                    caps,
                    repo=str(start.repository),
                    run_id=one.run_id,
                    labels=labels,
                )
                await self.control.start(
                    intake.request(packed=True), intake.first_status(self._queue), again=bool(earlier)
                )
            fault_point("eval-run:started")
            await self._finish(one, is_new=earlier is None)

    async def _finish(self, one: Planned, *, is_new: bool = False) -> None:
        await self._until_halted(one)
        await self._settle(one, await self.control.status(one.run_id))
        record, name = self.records[one.run_id], one.contender.name
        if record.reason is Reason.KILLED:
            request_stop(self.folder.as_a_run, Halt(reason=Reason.KILLED, detail=record.detail))
        elif record.score:
            self._faults[name] = 0
        elif record.reason and not (record.wants_more or stop_requested(self.folder.as_a_run)):
            self.on_each(one.result(record))
            self._faults[name] += is_new
            if self._faults[name] >= _FAULTS_THAT_HALT or record.reason in CAPS:
                self._outage = Halt(reason=record.reason, detail=record.detail)

    async def _until_halted(self, one: Planned) -> None:
        """A kill of the run stops the evaluation, and a stop of the evaluation kills the run."""
        queue, whole = (await self.control.status(one.run_id)).queue, self.folder.as_a_run
        # `treadle resume` gives a run a queue of its own.
        closing = asyncio.ensure_future(
            until_closed(self.control, one.run_id)
            if queue == self._queue
            else attend(self.control, one.run_id, queue, lambda event: None)
        )
        while not (await asyncio.wait([closing], timeout=POLL_SECONDS))[0]:
            if (own := stop_requested(one.folder)) and own.reason is Reason.KILLED:
                request_stop(whole, own)
            if halt := stop_requested(whole):
                await self._kill(one.run_id, halt.detail)
                break
        await closing

    async def _settle(self, one: Planned, status: Status) -> None:
        record, is_over = one.halted(self.records[one.run_id], status)
        self._save(one, record)
        await clean(one.folder)
        if is_over:
            with suppress(Stopped):
                start = await start_of(self.folder.work, one.task, one.run_id)
                scoring = score(
                    self.folder.work, one.task, start.repository, status.commit or status.base_commit or ""
                )
                record = record.but(score=await unless_stopped(self.folder.as_a_run, scoring))
                fault_point("eval-score:before")
                self._save(one, record)
                self.on_each(one.result(record))

    async def _kill(self, run_id: str, why: str) -> None:
        stop_here(RunFolder.of(run_id), why, local_actor())
        await self.control.signal(run_id, "kill", why, local_actor())

    async def _status(self, one: Planned) -> Status | None:
        with suppress(NoSuchRun):
            return await self.control.status(one.run_id) if one.run_id in self.records else None
        return None

    def _left(self, at_work: Sequence[Planned]) -> Left:
        held = {one.run_id: self.records[one.run_id].grant for one in at_work}
        taken = (held.get(one.run_id) or self.spend_of(one) for one in self.plan)
        return self.cap.after([self.replaced, *taken])

    def _unscored(self) -> list[Planned]:
        return [one for one in self.plan if not ((record := self.records.get(one.run_id)) and record.score)]

    def _save(self, one: Planned, record: Record) -> None:
        save(self.folder.record(one.run_id), record)
        self.records[one.run_id] = record
