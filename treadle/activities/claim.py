"""Taking a run on this host: a new one, a halted one, or one that another host held."""

import asyncio
from datetime import UTC, datetime

from temporalio import activity
from temporalio.exceptions import ApplicationError

from treadle.activities.amendment import amend, caps_of, recapped, with_room_for
from treadle.activities.answers import apply_answers
from treadle.activities.digest import read_digest
from treadle.activities.earlier_drops import with_earlier_drops
from treadle.activities.held_runs import HeldRuns, refusal
from treadle.activities.line import others_come_first
from treadle.activities.open_turns import end_turns_of
from treadle.activities.wrap_up import refs_of, wrap_up
from treadle.core import plan
from treadle.core.acceptance import with_a_clean_slate
from treadle.core.preparation import is_unplanned
from treadle.core.recovery import needs_the_lease, source_of
from treadle.errors import TreadleError
from treadle.git.lease import Handover, fetch_handover, take_lease
from treadle.git.origin import find_origin, has_branch
from treadle.git.store import Store
from treadle.prd.loader import load_prd, under_caps, unpack
from treadle.prd.schema import LoadedPrd
from treadle.protocol.activities import ID_IN_USE, Advanced, Claim
from treadle.protocol.events import LoopResumed
from treadle.protocol.halts import Reason
from treadle.protocol.ledger import Ledger
from treadle.protocol.ready import ReadyBranch
from treadle.protocol.request import RunRequest
from treadle.protocol.spend import Allowance
from treadle.protocol.standing import Standing
from treadle.protocol.state import Host, RunState
from treadle.storage.checkpoint import load_checkpoint, open_iterations, save_checkpoint
from treadle.storage.event_log import copy_events, emit
from treadle.storage.folder import RunFolder, branch_left_over, branch_of, id_in_use
from treadle.storage.frozen import Origin, freeze, frozen_run
from treadle.storage.handoffs import Handoffs
from treadle.storage.pins import save_record
from treadle.storage.secrets import safe_line
from treadle.storage.stop_marker import clear_stop, quieten


async def claim_run(held: HeldRuns, folder: RunFolder, claim: Claim) -> Advanced:
    """The checkpoint is written last, and names this claim: so a second attempt does nothing twice."""
    checkpoint = load_checkpoint(folder)
    if checkpoint and checkpoint.host.claim == claim.execution:
        held.hold(claim.run_id)
        return Advanced(state=checkpoint)
    is_new_here = claim.waits and not claim.called and claim.run_id not in held.runs
    if is_new_here and held.room and await others_come_first(activity.client(), held, claim.run_id):
        raise refusal(claim, "Older runs are waiting.")
    was_held = held.holds(claim.run_id)
    held.require_room(claim)
    held.hold(claim.run_id)
    try:
        host = Host(
            queue=held.queue,
            claim=claim.execution,
            since=datetime.now(UTC),
            shared=claim.shared,
            searchable=held.searchable,
            sparing=held.sparing,
        )
        state = await _take(folder, claim.request, checkpoint, host)
        state = state.but(host=host, halt=None, published=state.published or claim.shared)
        if state.published and state.standing.head:
            await take_lease(folder, state)
        save_checkpoint(folder, state)
    except Exception:
        if not was_held:
            held.release(claim.run_id)
        raise
    return Advanced(state=state)


async def _take(folder: RunFolder, request: RunRequest, checkpoint: RunState | None, host: Host) -> RunState:
    carried = request.state
    if checkpoint and not (carried or request.resume):
        raise _id_in_use(folder)
    if carried or request.resume:
        await end_turns_of(activity.client(), folder.run_id)
    if checkpoint and open_iterations(folder, checkpoint):
        await quieten(folder)
    clear_stop(folder)
    folder.ceiling.unlink(missing_ok=True)
    changes: list[str] = []
    handover = await _handover(folder, request, checkpoint) if needs_the_lease(request, checkpoint) else None
    match source_of(request, checkpoint, handover.state if handover else None):
        case "carried" if carried:
            state = carried
        case "checkpoint" if checkpoint:
            state = await _after_a_halt(folder, await _wrap_up_here(folder, checkpoint))
        case "lease" if carried:
            moved = await _move_here(folder, handover)
            state = carried.but(standing=moved.standing, logged=moved.logged, edition=moved.edition)
            state = state.but(base_commit=moved.base_commit, ready=moved.ready)
            changes.append("moved to another host")
        case "lease":
            state = await _after_a_halt(folder, _charge_for_the_unknown(await _move_here(folder, handover)))
        case _:
            state = await _open(folder, request, host)
    if request.resume and request.resume.answers:
        state = await apply_answers(folder, state, request.resume.answers)
    if request.resume and request.resume.amends:
        amended = await amend(folder, state, request.resume, host.claim)
        state, changes = amended.state, [*changes, *amended.changes]
    if request.resume and request.resume.ready:
        state = state.but(ready=state.ready.but(wanted=request.resume.ready))
        changes.append("the ready branch is asked for")
    if request.resume or changes:
        actor = request.resume.actor if request.resume else "treadle"
        emit(folder, f"resumed/{host.claim}", LoopResumed(actor=actor, changes=tuple(changes)))
    return state


async def _open(folder: RunFolder, request: RunRequest, host: Host) -> RunState:
    if not (request.prd or request.packed_prd):
        raise TreadleError(
            """The workflow needs a PRD's path as its input, such as --input '"/repo/prd.md"'."""
        )
    loaded = (
        unpack(request.packed_prd) if request.packed_prd else await asyncio.to_thread(load_prd, request.prd)
    )
    loaded = under_caps(loaded, request.caps)
    origin = await find_origin(
        request.repo, request.base, around=loaded.files[0].parent, ignoring=loaded.files
    )
    origin = origin.but(branch=request.base_branch or origin.branch)
    if request.state is None and await has_branch(origin, folder.run_id):
        raise ApplicationError(str(branch_left_over(folder.run_id)), type=ID_IN_USE, non_retryable=True)
    state = await asyncio.to_thread(first_state, folder.run_id, loaded, origin, host)
    await asyncio.to_thread(freeze, folder, loaded, origin, (origin.local and origin.base) or "")
    state = state.but(labels=request.labels, cap_changes=request.caps, earlier_fix=request.earlier_fix)
    return request.state or state


def first_state(run_id: str, loaded: LoadedPrd, origin: Origin, host: Host) -> RunState:
    prd = loaded.prd
    state = RunState(
        run_id=run_id,
        goal=safe_line(prd.goal),
        repo=origin.location,
        branch=branch_of(run_id),
        started_at=datetime.now(UTC),
        host=host,
        ledger=Ledger(caps=caps_of(prd)),
        standing=Standing(tasks=plan.initial(prd.tasks), unplanned=is_unplanned(loaded)),
        ready=ReadyBranch(onto=origin.branch or ""),
    )
    return with_room_for(loaded, state)


async def _after_a_halt(folder: RunFolder, state: RunState) -> RunState:
    """A new cap is in the frozen PRD before it is in the checkpoint."""
    ledger = recapped(state.ledger, await asyncio.to_thread(caps_of, frozen_run(folder).prd))
    if state.halt and not state.standing.delivered and _says_it_was_pushed(state):
        state = state.delivered()
    return with_earlier_drops(folder, state.but(ledger=ledger, standing=with_a_clean_slate(state.standing)))


def _says_it_was_pushed(state: RunState) -> bool:
    """A checkpoint from before `Standing.delivered`."""
    if found := state.whereabouts:
        return not (found.undelivered or found.uncommitted)
    return state.halt is not None and state.halt.reason is Reason.ACCEPTED


async def _wrap_up_here(folder: RunFolder, state: RunState) -> RunState:
    # A terminated workflow never stopped its clock. It last worked when it last wrote an event.
    last_sign = (folder.events if folder.events.exists() else folder.checkpoint).stat().st_mtime
    cut_short = open_iterations(folder, state)
    state = await wrap_up(
        folder, state.but(clock=state.clock.stopped(datetime.fromtimestamp(last_sign, UTC)))
    )
    # A run that was killed before its clone has no store.
    if refs := refs_of(folder, cut_short):
        await Store(folder).push_aside(refs)
    return state


def _charge_for_the_unknown(state: RunState) -> RunState:
    """A run that was terminated on another host may have had every lane at work."""
    ledger, number = state.ledger, state.iteration
    most = state.parallel * (2 if state.has_backlog else 1)
    # The lease may be from before an open iteration's tries were counted.
    for uncounted in sorted(ledger.allowances.keys() - ledger.shares.keys()) if state.halt is None else ():
        ledger, _, _ = ledger.share_out(uncounted, state.most_tries, Allowance(tokens=0, cost=None))
    while state.halt is None and len(ledger.allowances) < most:
        number += 1
        offer = ledger.offer(free_lanes=(most - len(ledger.allowances)) * state.most_tries)
        ledger = ledger.grant_each(number, offer, state.most_tries)
    return state.but(iteration=number, ledger=ledger.write_off(), clock=state.clock.but(since=None))


async def _handover(folder: RunFolder, request: RunRequest, checkpoint: RunState | None) -> Handover | None:
    known = request.state or checkpoint
    repo, base = (known.repo, known.base_commit or request.base) if known else (request.repo, request.base)
    if not (repo and base):
        return None
    await Store(folder).create(Origin(location=repo, local=False, base=base))
    return await fetch_handover(folder)


async def _move_here(folder: RunFolder, handover: Handover | None) -> RunState:
    if handover is None:
        raise TreadleError(
            f"This host has nothing of the run {folder.run_id}. Resume it where it was started."
        )
    frozen, standing = handover.frozen, handover.state.standing
    await asyncio.to_thread(freeze, folder, frozen.loaded, frozen.origin, frozen.base_commit, frozen.edition)
    Handoffs(folder).restore(handover.handoffs)
    save_record(folder, handover.tests)
    folder.events.touch()
    copy_events(folder, await read_digest(activity.client(), folder.run_id))
    for task, effort in standing.efforts.items():
        if effort.unmerged and not await Store(folder).fetch_kept(effort.unmerged):
            standing = standing.with_effort(task, unmerged=None)
        if effort.draft and not await Store(folder).fetch_kept(effort.draft):
            standing = standing.with_effort(task, draft=None)
    for written in frozen.loaded.preparation.tests.values():
        for commit in {written.commit, (written.revises or written).commit} if written.pending else ():
            await Store(folder).remote.fetch(commit)
    return handover.state.but(standing=standing, logged=folder.events.stat().st_size)


def _id_in_use(folder: RunFolder) -> ApplicationError:
    return ApplicationError(str(id_in_use(folder.run_id)), type=ID_IN_USE, non_retryable=True)
