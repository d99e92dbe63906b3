"""The lists and figures on the dashboard's front page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from treadle.client.inbox import needs_a_person
from treadle.protocol.halts import Reason
from treadle.protocol.schedule import is_a_quiet_firing
from treadle.protocol.status import Status
from treadle.protocol.text import counted
from treadle.protocol.value import Value
from treadle.reporting.phrases import HALTS, Headline, as_code


class View(Value):
    """Which runs the page's address asks for."""

    labels: tuple[str, ...] = ()
    reason: Reason | None = None
    all: bool = False

    @property
    def query(self) -> str:
        pairs = [("label", label) for label in self.labels] + [("reason", self.reason)] * bool(self.reason)
        query = urlencode(pairs + [("all", "1")] * self.all)
        return query and f"?{query}"

    @property
    def headline(self) -> Headline | None:
        return HALTS[self.reason] if self.reason else None


@dataclass(frozen=True)
class Overview:
    runs: list[Status]
    older: Sequence[Status] = ()
    """Runs that need a person, and are too old to count in the figures."""

    @cached_property
    def inbox(self) -> list[Status]:
        """A request that will time out comes first, then the runs that are open."""
        waiting = [*filter(needs_a_person, self.runs), *self.older]
        return sorted(waiting, key=lambda run: (not run.approvals, run.state == "halted"))

    def lists(self, reason: Reason | None) -> list[list[Status]]:
        """The inbox, then the other active runs, then the other halted ones."""
        waiting = {run.loop_id for run in self.inbox}
        others = ([run for run in runs if run.loop_id not in waiting] for runs in (self.active, self.halted))
        return [[run for run in runs if reason in (None, run.reason)] for runs in (self.inbox, *others)]

    @property
    def active(self) -> list[Status]:
        return [run for run in self.runs if run.state != "halted"]

    @property
    def halted(self) -> list[Status]:
        return [run for run in self.runs if run.state == "halted"]

    @property
    def accepted(self) -> int:
        return sum(run.reason == Reason.ACCEPTED for run in self.halted)

    @property
    def attempted(self) -> int:
        """The halted runs, without a schedule's that found nothing to do."""
        return sum(not is_a_quiet_firing(run) for run in self.halted)

    @property
    def completion_rate(self) -> float | None:
        return self.accepted / self.attempted if self.attempted else None

    @property
    def spent(self) -> float:
        return sum(run.cost_usd or 0 for run in self.runs)

    @property
    def unpriced(self) -> int:
        return sum(run.cost_usd is None for run in self.runs)

    @property
    def cost_per_accepted(self) -> float | None:
        """Runs that failed were paid for too, so they count. Unpriced runs count on neither side."""
        priced = [run for run in self.halted if run.cost_usd is not None]
        accepted = sum(run.reason == Reason.ACCEPTED for run in priced)
        return sum(run.cost_usd or 0 for run in priced) / accepted if accepted else None

    @property
    def halts(self) -> list[tuple[Reason, Headline, int]]:
        reasons = Counter(run.reason for run in self.halted if run.reason)
        return [(reason, HALTS[reason], count) for reason, count in reasons.most_common()]


def need_of(run: Status) -> str:
    """What a run in the inbox waits for."""
    if run.approvals and run.state != "orphaned":
        more = f" and {counted(len(run.approvals) - 1, 'more request')}" if len(run.approvals) > 1 else ""
        return f"Approve or deny {as_code(run.approvals[0].label)}{more}."
    if run.test_changes and all(change.answer for change in run.test_changes):
        return "Its changed tests have their answers. Resume it."
    if run.reason is Reason.BLOCKED and run.questions:
        return f"It asks: {run.questions[-1]}"
    return run.detail or "It goes on when you resume it."
