"""Taking a run on this host: a new one, a halted one, or one that another host held."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError

from treadle.activities.amendment import amend, caps_of
from treadle.activities.digest import read_digest
from treadle.activities.tenancy import Tenancy
from treadle.activities.wrap_up import wrap_up
from treadle.core import plan
from treadle.core.acceptance import with_a_clean_slate
from treadle.core.calls import ID_IN_USE, Advanced, Claim
from treadle.core.events import LoopResumed
from treadle.core.ledger import Ledger
from treadle.core.request import RunRequest, unpack
from treadle.core.standing import Standing
from treadle.core.state import Host, RunState
from treadle.core.text import one_line
from treadle.errors import TreadleError
from treadle.prd.loader import load_prd
from treadle.workspace.capped import under_caps
from treadle.workspace.checkpoint import load_checkpoint, open_iterations, save_checkpoint
from treadle.workspace.emit import copy_events, emit
from treadle.workspace.folder import RunFolder, branch_of, id_in_use
from treadle.workspace.frozen import freeze
from treadle.workspace.lease import Luggage, fetch_luggage, take_lease
from treadle.workspace.notebook import Notebook
from treadle.workspace.origin import Origin, find_origin, has_branch
from treadle.workspace.secrets import redact
from treadle.workspace.stop import clear_stop, quieten
from treadle.workspace.store import Store


async def claim_run(tenancy: Tenancy, folder: RunFolder, claim: Claim) -> Advanced:
    """The checkpoint is written last, and names this claim: so a second attempt does nothing twice."""
    checkpoint = load_checkpoint(folder)
    if checkpoint and checkpoint.host.claim == claim.execution:
        tenancy.hold(claim.run_id)
        return Advanced(state=checkpoint)
    held = tenancy.holds(claim.run_id)
    tenancy.admit(claim.run_id)
    try:
        host = Host(
            queue=tenancy.queue,
            claim=claim.execution,
            since=datetime.now(UTC),
            shared=claim.shared,
            searchable=tenancy.searchable,
        )
        state = await _take(folder, claim.request, checkpoint, host)
        state = state.but(host=host, halt=None, published=state.published or claim.shared)
        if state.published and state.standing.head:
            await take_lease(folder, state)
        save_checkpoint(folder, state)
    except Exception:
        if not held:
            tenancy.release(claim.run_id)
        raise
    return Advanced(state=state)


async def _take(folder: RunFolder, request: RunRequest, checkpoint: RunState | None, host: Host) -> RunState:
    carried = request.state
    if checkpoint and not (carried or request.resume):
        raise _id_in_use(folder)
    if checkpoint and open_iterations(folder, checkpoint):
        await quieten(folder)
    clear_stop(folder)
    changes: list[str] = []
    if carried is None and request.resume:
        state = await _after_a_halt(folder, request, checkpoint)
    elif carried and checkpoint and checkpoint.host == carried.host:
        state = carried
    elif carried and carried.standing.head:
        moved = await _move_here(folder, await _luggage(folder, carried.repo, carried.base_commit))
        state = carried.but(standing=moved.standing, logged=moved.logged)
        changes.append("moved to another host")
    else:
        state = await _open(folder, request, host)
    if request.resume:
        state, amended = await amend(folder, state, request.resume, host.claim)
        changes += amended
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
    own_files = [Path(path) for path in (loaded.path, loaded.task_file) if path]
    origin = await find_origin(request.repo, request.base, around=own_files[0].parent, ignoring=own_files)
    if request.state is None and await has_branch(origin, folder.run_id):
        raise _id_in_use(folder)
    ledger = Ledger(caps=await asyncio.to_thread(caps_of, loaded.prd))
    await asyncio.to_thread(freeze, folder, loaded, origin, (origin.local and origin.base) or "")
    return request.state or RunState(
        run_id=folder.run_id,
        goal=one_line(redact(loaded.prd.goal), 300),
        repo=origin.location,
        branch=branch_of(folder.run_id),
        labels=request.labels,
        cap_changes=request.caps,
        started_at=datetime.now(UTC),
        parallel=loaded.prd.parallel,
        host=host,
        ledger=ledger,
        standing=Standing(tasks=plan.initial(loaded.prd.tasks)),
    )


async def _after_a_halt(folder: RunFolder, request: RunRequest, checkpoint: RunState | None) -> RunState:
    """The checkpoint, plus all that was spent and done since."""
    luggage = None
    if checkpoint is None or checkpoint.published:
        # Another host may have gone on with the run since this one saw it.
        repo = checkpoint.repo if checkpoint else request.repo
        luggage = await _luggage(folder, repo, (checkpoint.base_commit if checkpoint else "") or request.base)
    if checkpoint and (luggage is None or _is_as_recent(checkpoint, luggage.state)):
        state = await _wrap_up_here(folder, checkpoint)
    else:
        state = _charge_for_the_unknown(await _move_here(folder, luggage))
    ledger = state.ledger.but(tight=False, exhausted=None)
    return state.but(ledger=ledger, standing=with_a_clean_slate(state.standing))


async def _wrap_up_here(folder: RunFolder, state: RunState) -> RunState:
    # A terminated workflow never stopped its clock. It last worked when it last wrote an event.
    last_sign = (folder.events if folder.events.exists() else folder.checkpoint).stat().st_mtime
    return await wrap_up(folder, state.but(clock=state.clock.stopped(datetime.fromtimestamp(last_sign, UTC))))


def _is_as_recent(mine: RunState, published: RunState) -> bool:
    return mine.host == published.host or mine.host.since >= published.host.since


def _charge_for_the_unknown(state: RunState) -> RunState:
    """A run that was terminated on another host may have had every lane at work."""
    ledger, number = state.ledger, state.iteration
    while state.halt is None and len(ledger.loans) < state.parallel:
        number += 1
        ledger = ledger.lend(number, ledger.offer(free_lanes=state.parallel - len(ledger.loans)))
    return state.but(iteration=number, ledger=ledger.write_off(), clock=state.clock.but(since=None))


async def _luggage(folder: RunFolder, repo: str | None, base: str | None) -> Luggage | None:
    if not (repo and base):
        return None
    await Store(folder).create(Origin(location=repo, local=False, base=base))
    return await fetch_luggage(folder)


async def _move_here(folder: RunFolder, luggage: Luggage | None) -> RunState:
    if luggage is None:
        raise TreadleError(
            f"This host has nothing of the run {folder.run_id}. Resume it where it was started."
        )
    frozen, standing = luggage.frozen, luggage.state.standing
    await asyncio.to_thread(freeze, folder, frozen.loaded, frozen.origin, frozen.base_commit)
    Notebook(folder).restore(luggage.pages)
    folder.events.touch()
    copy_events(folder, await read_digest(activity.client(), folder.run_id))
    efforts = {task: effort.but(unmerged=None) for task, effort in standing.efforts.items()}
    return luggage.state.but(standing=standing.but(efforts=efforts), logged=folder.events.stat().st_size)


def _id_in_use(folder: RunFolder) -> ApplicationError:
    return ApplicationError(str(id_in_use(folder.run_id)), type=ID_IN_USE, non_retryable=True)
