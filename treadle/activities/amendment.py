"""A run's caps, and the recorded ways to change them, the PRD or the plan."""

import asyncio
import hashlib
from decimal import Decimal
from functools import partial
from operator import attrgetter

from treadle.activities.task_file import note_amended_tasks
from treadle.agents.pricing import own_rates
from treadle.core import plan
from treadle.core.acceptance import checks_alike, with_a_clean_slate
from treadle.core.plan import ready_tasks
from treadle.core.preparation import carried_over, is_unplanned
from treadle.prd.added_tasks import keeping_added, task_from, with_added
from treadle.prd.loader import agents_of, under_caps, unpack
from treadle.prd.schema import Budget, LoadedPrd, Prd, Task
from treadle.protocol.activities import Amend, Amended
from treadle.protocol.events import LoopResumed
from treadle.protocol.halts import Reason
from treadle.protocol.ledger import REVIEW_SHARE, Caps, Ledger
from treadle.protocol.request import Resumption
from treadle.protocol.state import RunState
from treadle.protocol.tasks import is_closed
from treadle.protocol.text import plain
from treadle.protocol.value import Value
from treadle.storage.checkpoint import save_checkpoint
from treadle.storage.event_log import emit
from treadle.storage.files import save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import freeze, frozen_run
from treadle.storage.handoffs import Handoffs
from treadle.storage.journal import journal_of
from treadle.storage.secrets import redact, safe_line

# For an agent that picks its own model: USD a token, about the dearest on sale.
_ANY_MODEL = Decimal(75) / 1_000_000
# Of a whole context: two that happen, and the one that each call must be able to afford.
_CACHE_MISSES = 3
_TRIES_AT_ONCE = 8
_TOLD_TO_AGENTS = (
    *("goal", "acceptance_criteria", "out_of_scope", "protected", "setup", "workdir"),
    *("sandbox.network", "sandbox.mode"),
)


class Revision(Value):
    """A run's state and its PRD, which change together."""

    state: RunState
    loaded: LoadedPrd
    changes: tuple[str, ...] = ()
    moves: dict[int, int] = {}
    """The new index of each task that is still in the plan."""


def caps_of(prd: Prd) -> Caps:
    budget, tokens = prd.budget, prd.budget.max_tokens_per_iteration
    rates = [own_rates(agent) for _, agent in agents_of(prd)]
    dearest = max(max(known.dearest(tokens)) if known else _ANY_MODEL for known in rates)
    missed = max(known.dearest(tokens, hour_cache=True)[0] if known else _ANY_MODEL / 5 for known in rates)
    return Caps(
        iterations=budget.max_iterations,
        tokens=budget.max_tokens_total,
        cost=budget.max_cost_usd,
        seconds=budget.max_wall_clock_hours * 3600,
        iteration_tokens=tokens,
        # Twice, because cache reads cost money and count no tokens.
        iteration_cost=2 * tokens * (dearest or _ANY_MODEL),
        spare_tokens=_CACHE_MISSES * tokens,
        spare_cost=_CACHE_MISSES * tokens * missed,
        iteration_seconds=budget.max_minutes_per_iteration * 60,
        review_share=REVIEW_SHARE if prd.review else Decimal(0),
    )


def with_room_for(loaded: LoadedPrd, state: RunState) -> RunState:
    """With as many lanes, tries and agents at once as the PRD allows."""
    prd = loaded.prd
    at_once = prd.parallel if loaded.bounds_tries else _TRIES_AT_ONCE
    return state.but(parallel=prd.parallel, most_tries=prd.most_tries, at_once=at_once)


def recapped(ledger: Ledger, caps: Caps) -> Ledger:
    """A remainder that could not pay for a call still cannot, and finding that out takes an iteration."""
    old, fresh = ledger.caps, ledger.under(caps)
    if ledger.exhausted == "pool":
        return fresh
    more_money = caps.cost is None or caps.cost > (old.cost or 0)
    raised = more_money if ledger.exhausted == "cost" else caps.tokens > old.tokens
    return fresh if raised else fresh.but(exhausted=ledger.exhausted)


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
) -> Revision:
    """It is worked out once, while the old PRD is still in place."""
    frozen = frozen_run(folder)
    work_out = partial(asyncio.to_thread, _amended, frozen.loaded, state, amendment, caps_only)
    amended = await journal_of(folder, 0).once(f"amendment/{key}", Revision, work_out)
    if caps_only or not amendment.changes_the_work:
        # Read again: the clone may have finished since, and named the base commit.
        frozen = frozen_run(folder)
        save(folder.prd, frozen.but(loaded=_with_budget(frozen.loaded, amended.loaded.prd.budget)))
        return amended
    for note in amendment.notes:
        Handoffs(folder).steer(f"note/{hashlib.sha256(note.encode()).hexdigest()[:16]}", redact(plain(note)))
    if amendment.packed_prd:
        edition = amended.state.edition
        await note_amended_tasks(folder, amended.loaded, edition)
        await asyncio.to_thread(freeze, folder, amended.loaded, frozen.origin, frozen.base_commit, edition)
    else:
        put_in_force(folder, amended)
    return amended


def replanned(state: RunState, old: LoadedPrd, new: LoadedPrd) -> Revision:
    """The run under the tasks of `new`. Closed tasks stay closed, and open ones keep their work, by id."""
    prd, standing = new.prd, state.standing
    standing = standing.but(
        tasks=plan.carry_over(old.prd.tasks, standing.tasks, prd.tasks),
        efforts=plan.carry_efforts(old.prd, standing.efforts, prd),
        accepted=False,
        unplanned=is_unplanned(new),
    )
    standing = standing.but(ready=ready_tasks(prd, standing))
    state = state.but(standing=standing, edition=state.edition + 1)
    return Revision(state=state, loaded=new, moves=plan.moves(old.prd.tasks, prd.tasks))


def put_in_force(folder: RunFolder, revision: Revision) -> None:
    """The holdouts stay as they were frozen."""
    save(folder.prd, frozen_run(folder).but(loaded=revision.loaded, edition=revision.state.edition))


def _amended(old: LoadedPrd, state: RunState, amendment: Resumption, caps_only: bool) -> Revision:
    state = state.but(cap_changes=state.cap_changes.then(amendment.caps))
    new = under_caps(_asked_for(old, amendment), state.cap_changes)
    prd, budget = new.prd, new.prd.budget
    changes = [
        f"{name}: {getattr(old.prd.budget, name)} to {getattr(budget, name)}"
        for name in Budget.model_fields
        if getattr(old.prd.budget, name) != getattr(budget, name)
    ]
    # Another PRD may name a cheaper model.
    recap = Ledger.under if amendment.packed_prd else recapped
    state = state.but(ledger=recap(state.ledger, caps_of(prd)))
    if caps_only or not amendment.changes_the_work:
        return Revision(state=state, loaded=_with_budget(old, budget), changes=tuple(changes))
    if amendment.packed_prd:
        keys = [
            Prd.model_fields[name].alias or name for name, value in prd if getattr(old.prd, name) != value
        ]
        keys += ["the text"] if old.body != new.body else []
        changed = f"the PRD is now {new.path}, which changes {', '.join(keys) or 'nothing'}"
        changes.append("the plan was edited" if unpack(amendment.packed_prd).preparation.planned else changed)
    changes += ["tests that failed at the start are excused"] if amendment.allow_failing else []
    tasks = _tasks_to_add(old.prd, state, amendment)
    changes += [f"a new task: {safe_line(task.title)}" for task in tasks]
    changes += [f"a note: {safe_line(note)}" for note in amendment.notes]

    new = new.but(amended=old.amended | dict.fromkeys(_news_for_agents(old.prd, prd), state.iteration))
    new, standing = with_added(new, tasks), with_a_clean_slate(state.standing)
    on_the_goal = standing.goal_first or not (old.prd.tasks or standing.accepted)
    standing = standing.but(
        goal_first=on_the_goal and len(new.added) == len(new.prd.tasks) > 0,
        noted_after=state.iteration if amendment.notes else standing.noted_after,
    )
    state = with_room_for(new, state.but(standing=standing, goal=safe_line(prd.goal)))
    revision = replanned(state, old, new)
    after = revision.state.standing
    if (amendment.packed_prd or amendment.allow_failing) and not checks_alike(
        old.prd, standing, new.prd, after
    ):
        after = after.but(known_head="")
    return revision.but(state=revision.state.but(standing=after), changes=tuple(changes))


def _news_for_agents(old: Prd, new: Prd) -> list[str]:
    return [key for key in _TOLD_TO_AGENTS if attrgetter(key)(old) != attrgetter(key)(new)]


def _asked_for(old: LoadedPrd, amendment: Resumption) -> LoadedPrd:
    new = unpack(amendment.packed_prd) if amendment.packed_prd else old
    # A plan that a person edited comes back whole, and a task that they struck out must stay out.
    if amendment.packed_prd and not new.preparation.planned:
        new = carried_over(old, keeping_added(old, new))
    return new.but(prd=new.prd.but(allow_failing=True)) if amendment.allow_failing else new


def _tasks_to_add(prd: Prd, state: RunState, amendment: Resumption) -> list[Task]:
    """A note to a run that has nothing left to do is its next task. Asking twice adds no second one."""
    is_over = state.standing.accepted or (state.halt and state.halt.reason is Reason.ALREADY_PASSING)
    texts = amendment.tasks or (amendment.notes if is_over and not amendment.packed_prd else ())
    pending = {
        (task.title, task.description)
        for index, task in enumerate(prd.tasks)
        if not is_closed(state.standing.tasks, index)
    }
    asked = dict.fromkeys(task_from(plain(text)) for text in texts if plain(text).strip())
    return [task for task in asked if (task.title, task.description) not in pending]


def _with_budget(loaded: LoadedPrd, budget: Budget) -> LoadedPrd:
    return loaded.but(prd=loaded.prd.but(budget=budget))
