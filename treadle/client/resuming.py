"""What a resume needs in order to get anywhere: room under the caps, and the means to run the agent."""

import math
from datetime import UTC, datetime

from temporalio.client import Client

from treadle.activities.pools import require_account
from treadle.client.follow_ups import branch_has_moved
from treadle.client.means import require_means
from treadle.client.readying import with_outlook
from treadle.errors import TreadleError
from treadle.host.ownership import has_live_owner, is_local
from treadle.prd.loader import under_caps, unpack, with_caps
from treadle.prd.schema import Budget
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.halts import Reason
from treadle.protocol.request import Resumption
from treadle.protocol.status import Status, Whereabouts
from treadle.protocol.value import Value
from treadle.reporting.phrases import money, number
from treadle.reporting.pools import why_short
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

CAP_OF = {
    Reason.COST_CAP: "max_cost_usd",
    Reason.TOKEN_CAP: "max_tokens_total",
    Reason.TIME_CAP: "max_wall_clock_hours",
    Reason.ITERATION_CAP: "max_iterations",
}
_NOUNS = dict(zip(CAP_OF, ("cost", "tokens", "hours", "iterations"), strict=True))


class SpentCap(Value):
    reason: Reason
    must_pass: float
    """A new cap must be higher than this."""

    @property
    def name(self) -> str:
        return CAP_OF[self.reason]

    @property
    def noun(self) -> str:
        return _NOUNS[self.reason]

    @property
    def floor(self) -> str:
        if self.reason is Reason.COST_CAP:
            return money(self.must_pass)
        return number(math.ceil(round(self.must_pass * 100, 6)) / 100)


class AtCap(TreadleError):
    def __init__(self, run_id: str, caps: list[SpentCap]) -> None:
        self.caps = caps
        flags = " and ".join(f"--{cap.name.replace('_', '-')} above {cap.floor}" for cap in caps)
        self.remedy = f"Give {flags}."
        super().__init__(f"The run {run_id} would halt again at once, so it was left as it is. {self.remedy}")


class PoolSpent(TreadleError):
    pass


def spent_caps(status: Status, changes: CapChanges) -> list[SpentCap]:
    """Those under which a halted run could start no iteration, even with these changes."""
    given = changes.model_dump(exclude_none=True)
    budget, spent = with_caps(Budget(), **given), []
    for reason, used in {
        Reason.COST_CAP: status.cost_usd or 0,
        Reason.TOKEN_CAP: status.tokens_used,
        Reason.TIME_CAP: status.elapsed_s / 3600,
        Reason.ITERATION_CAP: status.iter,
    }.items():
        name = CAP_OF[reason]
        old, halted_at_it = getattr(status, name), status.reason is reason and not status.shortfall
        cap = getattr(budget, name) if name in given else old
        # A run halts short of a cap that cannot pay for one more call.
        must_pass = max(used, old or 0) if halted_at_it else used
        if cap is not None and float(cap) <= must_pass and (used or halted_at_it):
            spent.append(SpentCap(reason=reason, must_pass=must_pass))
    return spent


async def require_room(client: Client, status: Status, resumption: Resumption) -> None:
    """Raises where nothing but another halt at a cap could come of it."""
    caps = spent_caps(status, resumption.caps) if status.state == "halted" else []
    if caps and not await _may_get_on_unaided(status, resumption):
        raise AtCap(status.loop_id, caps)
    short = status.shortfall if status.state == "halted" else None
    if short and not resumption.caps.pool:
        pool, now = await require_account(client, short.pool), datetime.now(UTC)
        if not (pool.may_soon_have(short.needs, now) or await _may_get_on_unaided(status, resumption)):
            why = why_short(pool, pool.shortfall(short.needs, now), now)
            raise PoolSpent(
                f"The run {status.loop_id} would halt again at once, so it was left as it is. {why}"
            )


async def require_the_new_pool(client: Client, resumption: Resumption) -> None:
    budget = unpack(resumption.packed_prd).prd.budget if resumption.packed_prd else Budget()
    if name := with_caps(budget, **resumption.caps.model_dump(exclude_none=True)).pool:
        await require_account(client, name)


async def require_means_here(status: Status, resumption: Resumption, queue: str) -> None:
    """Where the run's next worker would be started from this process, and so with its environment."""
    folder = RunFolder.of(status.loop_id)
    # The worker of a run that has only just halted is still there, but will not take it again.
    starts_a_worker = is_local(queue) and (status.state == "halted" or not has_live_owner(queue))
    if starts_a_worker and folder.prd.exists() and await needs_an_agent(status, resumption):
        loaded = unpack(resumption.packed_prd) if resumption.packed_prd else frozen_run(folder).loaded
        await require_means(under_caps(loaded, resumption.caps).prd)


async def needs_an_agent(status: Status, resumption: Resumption) -> bool:
    """Checking accepted work again takes none, and nor does a ready branch with no conflict."""
    state = load_checkpoint(RunFolder.of(status.loop_id))
    if resumption.changes_the_work or (state and state.standing.is_merging):
        return True
    if resumption.ready and resumption.ready.onto is None:
        merge = status.merge or (await with_outlook(status)).merge
        return merge is not None and merge.state == "conflicts" and not spent_caps(status, resumption.caps)
    return not (status.acceptance_passed or status.readying or (state and state.standing.accepted))


async def _may_get_on_unaided(status: Status, resumption: Resumption) -> bool:
    """With no iteration, a resume can still push work, check a person's commits, or apply another PRD."""
    if resumption.packed_prd:
        return True
    if resumption.tasks or resumption.notes:
        return False
    found = status.whereabouts or Whereabouts()
    if found.undelivered or found.uncommitted or resumption.allow_failing or resumption.ready:
        return True
    return status.reason not in CAP_OF or await branch_has_moved(status)
