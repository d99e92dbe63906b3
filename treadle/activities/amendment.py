"""A run's caps, and the recorded ways to change them or the PRD."""

import asyncio
from decimal import Decimal
from functools import partial

from treadle.core import plan
from treadle.core.acceptance import with_a_clean_slate
from treadle.core.prices import model_of, rates_for
from treadle.prd.loader import agents_of, under_caps, unpack
from treadle.prd.schema import Budget, LoadedPrd, Prd
from treadle.protocol.activities import Amend, Amended
from treadle.protocol.events import LoopResumed
from treadle.protocol.ledger import REVIEW_SHARE, Caps
from treadle.protocol.request import Resumption
from treadle.protocol.state import RunState
from treadle.protocol.value import Value
from treadle.storage.checkpoint import save_checkpoint
from treadle.storage.event_log import emit
from treadle.storage.files import save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import freeze, frozen_run
from treadle.storage.journal import journal_of
from treadle.storage.secrets import safe_line

# For an agent that picks its own model: USD a token, about the dearest on sale.
_ANY_MODEL = Decimal(75) / 1_000_000


class _Amended(Value):
    state: RunState
    loaded: LoadedPrd
    changes: tuple[str, ...]
    moves: dict[int, int] = {}


def caps_of(prd: Prd) -> Caps:
    budget, tokens = prd.budget, prd.budget.max_tokens_per_iteration
    rates = [rates_for(model_of(agent), agent.prices) for _, agent in agents_of(prd)]
    dearest = max(max(known.dearest(tokens)) if known else _ANY_MODEL for known in rates)
    return Caps(
        iterations=budget.max_iterations,
        tokens=budget.max_tokens_total,
        cost=budget.max_cost_usd,
        seconds=budget.max_wall_clock_hours * 3600,
        iteration_tokens=tokens,
        # Twice, because cache reads cost money and count no tokens.
        iteration_cost=2 * tokens * (dearest or _ANY_MODEL),
        iteration_seconds=budget.max_minutes_per_iteration * 60,
        review_share=REVIEW_SHARE if prd.review else Decimal(0),
    )


async def amend_run(folder: RunFolder, call: Amend) -> Amended:
    """With iterations open. `prepare_run` follows, and publishes the result."""
    amended = await amend(folder, call.state, call.amendment, call.key, caps_only=call.caps_only)
    if call.caps_only:
        save(folder.ceiling, amended.loaded.prd.budget)
    else:
        save_checkpoint(folder, amended.state)
    if amended.changes:
        emit(folder, f"resumed/{call.key}", LoopResumed(actor=call.amendment.actor, changes=amended.changes))
    moves = {task: amended.moves[task] for task in call.open_tasks if task in amended.moves}
    return Amended(state=amended.state, moves=moves)


async def amend(
    folder: RunFolder, state: RunState, amendment: Resumption, key: str, *, caps_only: bool = False
) -> _Amended:
    """It is worked out once, while the old PRD is still in place."""
    frozen = frozen_run(folder)
    work_out = partial(asyncio.to_thread, _amended, frozen.loaded, state, amendment, caps_only)
    amended = await journal_of(folder, 0).once(f"amendment/{key}", _Amended, work_out)
    if amendment.packed_prd and not caps_only:
        edition = amended.state.edition
        await asyncio.to_thread(freeze, folder, amended.loaded, frozen.origin, frozen.base_commit, edition)
    else:
        # Read again: the clone may have finished since, and named the base commit.
        frozen = frozen_run(folder)
        save(folder.prd, frozen.but(loaded=_with_budget(frozen.loaded, amended.loaded.prd.budget)))
    return amended


def _amended(old: LoadedPrd, state: RunState, amendment: Resumption, caps_only: bool) -> _Amended:
    state = state.but(cap_changes=state.cap_changes.then(amendment.caps))
    new = under_caps(unpack(amendment.packed_prd) if amendment.packed_prd else old, state.cap_changes)
    prd, budget = new.prd, new.prd.budget
    changes = [
        f"{name}: {getattr(old.prd.budget, name)} to {getattr(budget, name)}"
        for name in Budget.model_fields
        if getattr(old.prd.budget, name) != getattr(budget, name)
    ]
    state = state.but(ledger=state.ledger.under(caps_of(prd)))
    if caps_only or not amendment.packed_prd:
        return _Amended(state=state, loaded=_with_budget(old, budget), changes=tuple(changes))
    keys = [Prd.model_fields[name].alias or name for name, value in prd if getattr(old.prd, name) != value]
    keys += ["the text"] if old.body != new.body else []
    changes.append(f"the PRD is now {new.path}, which changes {', '.join(keys) or 'nothing'}")
    standing, moves = with_a_clean_slate(state.standing), plan.moves(old.prd.tasks, prd.tasks)
    standing = standing.but(
        tasks=plan.carry_over(old.prd.tasks, standing.tasks, prd.tasks),
        efforts=plan.carry_efforts(old.prd, standing.efforts, prd),
        accepted=False,
    )
    goal = safe_line(prd.goal)
    state = state.but(standing=standing, parallel=prd.parallel, goal=goal, edition=state.edition + 1)
    return _Amended(state=state, loaded=new, changes=tuple(changes), moves=moves)


def _with_budget(loaded: LoadedPrd, budget: Budget) -> LoadedPrd:
    return loaded.but(prd=loaded.prd.but(budget=budget))
