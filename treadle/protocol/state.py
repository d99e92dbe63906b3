"""All of a run's state: one small value, carried over continue-as-new and saved as the checkpoint."""

from collections.abc import Collection
from datetime import datetime

from pydantic import Field

from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.ending import Ending
from treadle.protocol.halts import Halt, Reason, next_halt
from treadle.protocol.keys import RoleName, role_suffix, try_suffix
from treadle.protocol.ledger import Caps, Ledger
from treadle.protocol.ready import ReadyBranch, ready_branch_of
from treadle.protocol.spend import Allowance, Resource, Spend
from treadle.protocol.standing import CheckMark, Standing
from treadle.protocol.status import Readied, Status, Whereabouts
from treadle.protocol.tasks import counts
from treadle.protocol.value import Value

FORMAT = 1


class Clock(Value):
    """The wall clock that the time cap is held against. It stands still in pauses, halts and suspensions."""

    banked: float = 0
    since: datetime | None = None

    def read(self, now: datetime) -> float:
        return self.banked + (max((now - self.since).total_seconds(), 0) if self.since else 0)

    def started(self, now: datetime) -> "Clock":
        return self if self.since else self.but(since=now)

    def without(self, start: datetime, end: datetime) -> "Clock":
        """Less a time in which the host was suspended. Taking it off twice does no more."""
        return self.stopped(start).started(end) if self.since and self.since < end else self

    def stopped(self, now: datetime) -> "Clock":
        return Clock(banked=self.read(now))


class Iteration(Value):
    """One iteration, as the scheduler starts it."""

    number: int = Field(alias="iteration")
    lane: int = Field(alias="slot")
    """Which working copy it uses."""
    task: int
    base: str
    allowance: Allowance
    started_at: datetime
    try_number: int = 1
    tries: int = 1
    tries_wanted: int = 1
    """More than `tries` where the budget could not pay for them all."""

    @property
    def among_tries(self) -> int | None:
        """Its try's number, unless that is the only one."""
        return self.try_number if self.tries > 1 else None

    @property
    def key(self) -> str:
        """Names this try's refs, events and workflows."""
        return f"{self.number}{try_suffix(self.try_number)}"


class OpenTurn(Value):
    """Whose turn it is in an open iteration. With this, a new execution goes on where the last one was."""

    iteration: Iteration
    role: RoleName = "work"
    round: int = 0
    """How often the agent has had to wait, and was started again."""
    started: bool = False
    edition: int = 0
    """Of the PRD that it was started under."""
    holds_lane: bool = True
    """False once its work is collected, so that the next agent need not wait for the checks."""
    worked: Ending | None = None
    """How the work ended, once it is the reviewer's turn."""
    tries: tuple["OpenTurn", ...] = ()
    """Where there are several, they take the turns, until the best takes this one's place."""
    ended: Ending | None = None
    """Of a try that waits for the others."""

    @property
    def under_way(self) -> tuple["OpenTurn", ...]:
        """The turns that it waits for."""
        return tuple(one for one in self.tries if not one.ended) or (self,)

    def on_task(self, task: int) -> "OpenTurn":
        tries = tuple(one.on_task(task) for one in self.tries)
        return self.but(iteration=self.iteration.but(task=task), tries=tries)

    def workflow_id(self, run_id: str) -> str:
        again = f"-{self.round + 1}" if self.round else ""
        return f"{run_id}/iteration-{self.iteration.key}{role_suffix(self.role)}{again}"


class Host(Value):
    """The worker that holds the run's folder and working copies."""

    queue: str
    claim: str
    """The workflow execution that took the run to this host. It names the lease."""
    since: datetime
    shared: bool = False
    """Whether another host may take the run over."""
    searchable: bool = False
    """Whether the server has treadle's search attributes."""
    sparing: bool = False
    """Whether the server may bill each heartbeat."""


class RunState(Value):
    version: int = FORMAT
    run_id: str
    goal: str
    repo: str
    branch: str
    base_commit: str = ""
    first_base: str = ""
    """The base that the run began on, whose memory it keeps to."""
    labels: tuple[str, ...] = ()
    earlier_fix: str = ""
    """As in the request. Past the baseline, it is set only where that fix leaves this run nothing to do."""
    started_at: datetime
    parallel: int = 1
    most_tries: int = 1
    at_once: int = 1
    """How many agents may be at work, in a run that has tries. In any other, the lanes bound them."""
    host: Host
    published: bool = False
    """Whether the checkpoint is pushed beside the branch, for other hosts."""

    iteration: int = 0
    """How many have been started."""
    ledger: Ledger
    cap_changes: CapChanges = CapChanges()
    edition: int = 0
    """How often the PRD has been replaced."""
    clock: Clock = Clock()
    standing: Standing = Standing()
    ready: ReadyBranch = ReadyBranch()
    paused: bool = False
    halt: Halt | None = None
    whereabouts: Whereabouts | None = None
    """As of the last halt."""
    logged: int = 0
    """How many bytes of the event log have been summed up in workflow history."""

    @classmethod
    def unclaimed(cls, run_id: str, now: datetime) -> "RunState":
        """What holds a run's signals until a host has read its PRD."""
        caps, host = (
            Caps.model_validate(dict.fromkeys(Caps.model_fields, 0)),
            Host(queue="", claim="", since=now),
        )
        return cls(
            run_id=run_id, goal="", repo="", branch="", started_at=now, host=host, ledger=Ledger(caps=caps)
        )

    def settled(
        self, number: int, spend: Spend, standing: Standing | None = None, short_of: Resource | None = None
    ) -> "RunState":
        """With an iteration's allowance replaced by what it spent, and the `standing` that it left."""
        standing = standing or self.standing
        ledger = self.ledger.but(review_owed=any(one.awaits_review for one in standing.efforts.values()))
        ledger = ledger.settle(number, spend, short_of)
        return self.but(iteration=max(self.iteration, number), ledger=ledger, standing=standing)

    @property
    def is_writing_ready(self) -> bool:
        """Closing the run has that still to do, and a kill may yet stop it."""
        return bool(self.ready.wanted and self.halt and self.halt.reason is Reason.ACCEPTED)

    def delivered(self) -> "RunState":
        """As it is once its head has been pushed."""
        return self.but(standing=self.standing.but(delivered=self.standing.for_the_branch))

    @property
    def has_backlog(self) -> bool:
        """There are ready tasks enough for each lane to start one while its last one lands.

        Not with a reviewer, whose turn needs the lane.
        """
        return len(self.standing.ready) >= 2 * self.parallel > 2 and not self.ledger.caps.review_share

    def next_halt(self, elapsed: float) -> Halt | None:
        return next_halt(self.standing, self.ledger, self.iteration, elapsed)

    def status(self, now: datetime) -> Status:
        spent, caps, standing = self.ledger.spent, self.ledger.caps, self.standing
        return Status(
            loop_id=self.run_id,
            state="halted" if self.halt else "running",
            reason=self.halt.reason if self.halt else None,
            detail=self.halt.detail if self.halt else "",
            shortfall=self.halt.shortfall if self.halt else None,
            goal=self.goal,
            iter=self.iteration,
            tokens_used=spent.tokens,
            cache_read_tokens=spent.cache_read,
            cost_usd=spent.cost_usd,
            cost_status=spent.cost_status,
            elapsed_s=round(self.clock.read(now), 1),
            max_iterations=caps.iterations,
            max_tokens_total=caps.tokens,
            max_cost_usd=None if caps.cost is None else float(caps.cost),
            max_wall_clock_hours=caps.seconds / 3600,
            acceptance_passed=self.halt is not None and self.halt.reason is Reason.ACCEPTED,
            progress_metric=standing.measure,
            spread=standing.spread,
            gain=standing.gain,
            last_summary=standing.last_summary,
            repo=self.repo,
            branch=self.branch,
            base_commit=self.base_commit or None,
            commit=standing.for_the_branch or None,
            readying=self.ready.wanted is not None,
            ready=Readied(branch=ready_branch_of(self.branch), commit=self.ready.commit)
            if self.ready.commit and self.ready.head == standing.head
            else None,
            best_commit=standing.best_commit or None,
            whereabouts=self.whereabouts if self.halt else None,
            checks=tuple(CheckMark(name=check.name, passed=check.passed) for check in standing.checks),
            skipped={check.name: check.skipped for check in standing.checks if check.skipped},
            tasks=counts(standing.tasks),
            dropped=standing.dropped,
            questions=standing.questions,
            test_changes=standing.test_changes if self.halt else (),
            excused=standing.excused,
            labels=self.labels,
            started_at=self.started_at,
            shown_at=now,
            queue=self.host.queue,
        )


def next_iteration(state: RunState, turns: Collection[OpenTurn], now: datetime) -> Iteration | None:
    """The iteration to start now, if a lane, a task and some budget are all free."""
    if state.standing.needs_review:
        return None
    taken = {turn.iteration.task for turn in turns}
    waiting = [task for task in state.standing.ready if task not in taken]
    waiting.sort(key=lambda task: not state.standing.effort(task).awaits_review)
    lanes = sorted(set(range(state.parallel)) - lanes_held(turns))
    # Near a cap, a start ahead of a landing would get only the crumbs that the landing is about to add to.
    if len(turns) >= state.parallel and not state.ledger.is_ample(state.parallel):
        return None
    if not (waiting and lanes and state.ledger.can_grant and state.iteration < state.ledger.caps.iterations):
        return None
    return Iteration(
        number=state.iteration + 1,
        lane=lanes[0],
        task=waiting[0],
        base=state.standing.head,
        allowance=state.ledger.offer(free_lanes=len(lanes)),
        started_at=now,
    )


def lanes_held(turns: Collection[OpenTurn]) -> set[int]:
    return {turn.iteration.lane for turn in turns if turn.holds_lane}


def with_iteration(state: RunState, iteration: Iteration) -> RunState:
    return state.but(
        iteration=iteration.number, ledger=state.ledger.grant(iteration.number, iteration.allowance)
    )
