"""One agent's go at one task: an ordinary run, what is recorded of it, and what its halt means."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from treadle.evaluation.contenders import Contender
from treadle.evaluation.mining.scoring import Score
from treadle.evaluation.mining.tasks import MinedTask
from treadle.evaluation.results import Grade, Trial
from treadle.evaluation.shared_cap import is_more
from treadle.prd.schema import Budget
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.ending import How
from treadle.protocol.events import IterCompleted, LoopHalt
from treadle.protocol.halts import Reason
from treadle.protocol.spend import Allowance, Spend
from treadle.protocol.status import Status
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.event_log import EventReader
from treadle.storage.folder import RunFolder
from treadle.storage.meter import live_spend
from treadle.storage.secrets import safe_line

CAPS = (Reason.COST_CAP, Reason.TOKEN_CAP)
_NOT_THE_AGENTS = (
    *(Reason.KILLED, Reason.PROVIDER_ERROR, Reason.INTERNAL_ERROR),
    *(Reason.DELIVERY_FAILED, Reason.ALREADY_PASSING),
)
_LOST = (How.STOPPED, How.PROVIDER_FAILED, How.PROVIDER_REFUSED, How.USAGE_LIMIT)


class Record(Value):
    """Saved before its run starts, so that no crash loses a grant."""

    grant: Allowance
    evaluation: str = ""
    """The id of the one that made the grant."""
    reason: Reason | None = None
    """Of its halt. None while it may be open."""
    detail: str = ""
    wants_more: bool = False
    """It halted at its grant, and not at a limit of its own."""
    spend: Spend = Spend()
    score: Score | None = None
    orphaned: bool = False
    """Its clock went on while no evaluation did."""
    more_hours: float = 0

    def spend_in(self, folder: RunFolder) -> Spend:
        """With calls in flight at their worst case."""
        state = None if self.score else load_checkpoint(folder)
        return live_spend(folder, state) if state else self.spend


@dataclass(frozen=True, eq=False)
class Planned:
    contender: Contender
    task: MinedTask
    trial: int
    salt: str

    @cached_property
    def run_id(self) -> str:
        """Another agent file or another task is another run."""
        what = f"{self.salt} {self.contender.fingerprint} {self.task.model_dump_json()}"
        name = re.sub(r"[^a-z0-9]+", "-", self.contender.stem.lower())[:16].strip("-") or "agent"
        return (
            f"eval-{self.task.commit[:7]}-{name}-{self.trial}-{hashlib.sha256(what.encode()).hexdigest()[:8]}"
        )

    @cached_property
    def limits(self) -> Budget:
        return self.contender.prd().prd.budget

    @property
    def folder(self) -> RunFolder:
        return RunFolder.of(self.run_id)

    def caps(self, record: Record) -> CapChanges:
        """What was cut short for it is given back."""
        return CapChanges(
            max_cost_usd="null" if record.grant.cost is None else f"{record.grant.cost:f}",
            max_tokens_total=str(record.grant.tokens),
            max_iterations=str(self.limits.max_iterations + self._lost_iterations()),
            max_wall_clock_hours=f"{self.limits.max_wall_clock_hours + record.more_hours:f}",
        )

    def halted(self, record: Record, status: Status) -> tuple[Record, bool]:
        """The record after a halt, and whether the agent has had all of its chance."""
        reason = status.reason or Reason.INTERNAL_ERROR
        record = record.but(
            reason=reason, detail=status.detail, spend=record.spend_in(self.folder), wants_more=False
        )
        if state := load_checkpoint(self.folder):
            # A crash may have come between a new grant and the run's hearing of it.
            record = record.but(grant=Allowance(tokens=state.ledger.caps.tokens, cost=state.ledger.caps.cost))
        if reason in CAPS and not status.shortfall and is_more(self.limits, record.grant, reason):
            return record.but(wants_more=True, detail="The shared cap cut it short."), False
        if reason is Reason.TIME_CAP and record.orphaned:
            return record.but(wants_more=True, more_hours=status.elapsed_s / 3600), False
        if (
            reason is Reason.ITERATION_CAP
            and status.iter - self._lost_iterations() < self.limits.max_iterations
        ):
            return record.but(reason=Reason.PROVIDER_ERROR, detail="An outage used up its iterations."), False
        never_began = reason is Reason.SETUP_FAILED and not status.iter
        return record, not (reason in _NOT_THE_AGENTS or never_began or status.shortfall)

    def result(self, record: Record) -> Trial:
        grade: Grade = "unscored"
        detail = record.detail
        if score := record.score:
            wrong: Grade = "accepted_but_wrong" if record.reason is Reason.ACCEPTED else "failed"
            grade, detail = "solved" if score.solved else wrong, score.problem or ", ".join(score.failing)
        return Trial(
            loop_id=self.run_id,
            agent=self.contender.name,
            commit=self.task.commit,
            trial=self.trial,
            grade=grade,
            reason=record.reason,
            detail=one_line(safe_line(detail, 400), 400),
            cost_usd=record.spend_in(self.folder).cost_usd,
        )

    def _lost_iterations(self) -> int:
        lost, last = set(), None
        for event in EventReader(self.folder).read(without=("model_call", "tool_call")):
            if isinstance(event, IterCompleted):
                last = event
                lost |= {event.iter} if event.ending in _LOST else set()
            elif (
                isinstance(event, LoopHalt) and event.reason in CAPS and last and last.ending is How.ALLOWANCE
            ):
                lost.add(last.iter)
        return len(lost)


def in_order(
    contenders: Sequence[Contender], tasks: Sequence[MinedTask], trials: int, salt: Callable[[Contender], str]
) -> list[Planned]:
    """Every agent has a task before any has the next, and all tasks come before any is tried again."""
    return [
        Planned(contender, task, trial, salt(contender))
        for trial in range(1, trials + 1)
        for task in tasks
        for contender in contenders
    ]
