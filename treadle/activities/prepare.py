"""Getting a run ready for its next iteration: the clone, the baseline and the branch."""

import asyncio

from temporalio import activity

from treadle.activities.confirmation import confirm
from treadle.activities.digest import digest
from treadle.activities.earlier_fix import still_mends
from treadle.activities.gains import with_the_noise
from treadle.activities.new_base import catch_up
from treadle.activities.next_handoff import failing_on_the_branch
from treadle.activities.planning import PLAN_WAITS, report_plan
from treadle.activities.pools import require_account
from treadle.activities.task_file import changes_nothing
from treadle.agents.preflight import describe_agent, preflight
from treadle.checks.lacking import with_hint
from treadle.checks.preview import require_workdir, start_warnings
from treadle.checks.protection.conflicts import file_newly_protected, open_conflicts
from treadle.checks.runner import run_checks
from treadle.checks.written_tests import still_tested
from treadle.core import acceptance
from treadle.core.handoff_record import HandoffRecord, still_failing
from treadle.core.preparation import Addition
from treadle.core.results import CheckResult, CheckResults
from treadle.errors import TreadleError
from treadle.git.copies.ignored_files import freeze_copied
from treadle.git.lease import deliver, take_lease
from treadle.git.store import Store
from treadle.process.sandbox.levels import sandbox_warning
from treadle.protocol.activities import Advanced, WithState
from treadle.protocol.events import Baseline, LoopStarted, Notice
from treadle.protocol.schedule import is_scheduled
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.state import RunState
from treadle.protocol.tasks import is_closed
from treadle.protocol.text import counted, one_line
from treadle.storage.checkpoint import save_checkpoint
from treadle.storage.event_log import emit
from treadle.storage.files import save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import FrozenRun, frozen_run, move_base
from treadle.storage.handoffs import Handoffs
from treadle.storage.stop_marker import raise_if_stopped, unless_stopped


async def prepare_run(folder: RunFolder, call: WithState) -> Advanced:
    frozen, state = await clone(folder), call.state
    is_new = not state.standing.head
    # An attempt that was cut short may have moved the frozen base, and the state's head is not on that.
    state = state.but(base_commit=state.base_commit or frozen.base_commit)
    state = state.but(first_base=state.first_base or state.base_commit)
    if is_new:
        emit(folder, "started", _started(frozen, state))
    raise_if_stopped(folder)
    # Checking an accepted run again takes no agent, and so no key, unless something is found to mend.
    only_checks = state.standing.accepted or state.ready.wanted is not None
    if frozen.prd.budget.pool and not only_checks:
        await require_account(activity.client(), frozen.prd.budget.pool)
    await _warn(folder, frozen, is_new=is_new, with_agents=not only_checks)

    base = state.base_commit
    state, head = (state, base) if is_new else await unless_stopped(folder, catch_up(folder, state))
    await asyncio.to_thread(move_base, folder, state.base_commit)
    if state.base_commit != base:
        await file_newly_protected(folder, base, head)
        # For the census, which says what must still run, and which failing tests must not be changed.
        await run_checks(folder, state.base_commit, iteration=state.iteration, key=f"base-{state.host.claim}")
        state = state.but(standing=state.standing.but(measured=False, known_head=""))
    aside = {}
    if state.standing.is_merging:
        effort = state.standing.effort(FINISH)
        open_conflicts(folder, head, effort.conflicts)
        state = state.but(standing=acceptance.in_conflict(state.standing, head))
        aside = {"conflict/base": effort.unmerged} if state.published and effort.unmerged else {}
    elif head != state.standing.head or not state.standing.measured:
        state = state.but(standing=await check_baseline(folder, state, head))
    folder.plan.unlink(missing_ok=True)
    if is_new and not state.standing.already_passing and await still_mends(folder, state):
        state = state.but(standing=state.standing.but(already_passing=True))
    else:
        state = state.but(earlier_fix="")
    if is_new:
        state = state.but(standing=_shown_first(folder, state.standing))
    if only_checks and state.next_halt(0) is None:
        await _warn(folder, frozen, is_new=False, with_agents=True)
    is_quiet = is_scheduled(state.labels) and state.standing.already_passing
    if state.published and is_new and not is_quiet:
        await take_lease(folder, state)
    if not state.standing.already_passing:
        state = state.delivered()
        await deliver(folder, state, aside)
    events, logged = digest(folder, state.logged)
    state = state.but(logged=logged)
    save_checkpoint(folder, state)
    return Advanced(state=state, events=events)


async def clone(folder: RunFolder) -> FrozenRun:
    frozen = frozen_run(folder)
    base = await Store(folder).create(frozen.origin)
    if not frozen.base_commit:
        # Read again: a cap may have been changed during the clone.
        save(folder.prd, frozen_run(folder).but(base_commit=base))
    if frozen.prd.workdir != "." and not frozen.edition:
        require_workdir(frozen.prd, await Store(folder).entries(frozen_run(folder).base_commit))
    await freeze_copied(folder)
    return frozen_run(folder)


async def check_baseline(folder: RunFolder, state: RunState, head: str) -> Standing:
    frozen, before = frozen_run(folder), state.standing
    prd, key = frozen.prd, f"baseline-{state.host.claim}" + (f"-{state.edition}" if state.edition else "")
    verified = await still_tested(Store(folder), acceptance.verified_tasks(prd, before), head)
    checked: CheckResults | None = None
    if head == before.known_head:
        standing = acceptance.at_known_head(prd, before)
    else:
        checked = await run_checks(folder, head, iteration=state.iteration, key=key, tasks=verified)
        if checked.setup_failed and head == frozen.base_commit:
            raise TreadleError(_setup_failure(await with_hint(folder, checked.checks[0], [prd.setup or ""])))
        standing = acceptance.at_baseline(prd, before.but(accepted=False), checked)
        standing = await with_the_noise(folder, standing, checked, iteration=state.iteration, key=key)
        marks = state.but(standing=standing).status(state.started_at).checks
        run, direction = (prd.progress.run, prd.progress.direction) if prd.progress else ("", "up")
        began = Baseline(commit=head, progress_metric=standing.measure, checks=marks)
        emit(folder, key, began.but(progress_run=run, direction=direction))

    remarks: tuple[str, ...] = ()
    standing = standing.but(test_changes=())
    earlier = before.confirmed if before.confirmed and before.confirmed.head == before.head else None
    if acceptance.looks_done(standing) and not standing.accepted:
        # An amendment may have taken out the one task that kept a run of mere claims from being accepted.
        on_claims = acceptance.has_only_claims(before) and await changes_nothing(folder, head)
        if on_claims or (state.iteration == 0 and head == frozen.base_commit):
            standing = standing.but(already_passing=True)
        elif before.test_changes and head == before.known_head:
            standing = acceptance.held_for_review(standing, before.test_changes)
        elif not prd.reviews(None) or before.accepted or earlier:
            # What a person has approved since was confirmed already, so no check need run again.
            same = earlier if head == before.known_head else None
            number, name = (same.iteration, same.key) if same else (state.iteration, f"{key}-confirm")
            found = await confirm(folder, standing, iteration=number, key=name, when=state.host.since)
            standing, checked, remarks = found.standing, found.checked, found.remarks
            if found.notice:
                emit(folder, f"{key}/unconfirmed", found.notice)
    if checked is None:
        return standing

    handoffs = Handoffs(folder)
    handoffs.first_sight(await Store(folder).tree_of(head), 0)
    last = handoffs.handoff(before.handoff) or HandoffRecord(iteration=0)
    unchecked = {task.id for n, task in enumerate(prd.tasks) if not is_closed(before.tasks, n)}
    failing = still_failing(last.failing, checked.checks, unchecked)
    handoffs.write_handoff(key, last.but(failing=failing, remarks=(*last.remarks, *remarks)))
    efforts = {
        task: effort.but(handoff=key) if effort.handoff == before.handoff else effort
        for task, effort in standing.efforts.items()
    }
    return standing.but(handoff=key, efforts=efforts)


def _shown_first(folder: RunFolder, standing: Standing) -> Standing:
    """What a person should see before any work: tests that fail already, or a task file's plan."""
    loaded, failing = frozen_run(folder).loaded, sorted(failing_on_the_branch(folder, standing))
    prd = loaded.prd
    if failing and (prd.plan or prd.test_first):
        named = f"{counted(len(failing), 'test')} failed at the start: {one_line(', '.join(failing), 300)}."
        remedy = (
            f"The run must mend that too, unless you give `treadle resume {folder.run_id} --allow-failing`."
        )
        if loaded.asks_about_failures:
            return standing.but(needs_review=f"{named}\n{remedy}")
        emit(folder, "failing", Notice(text=f"{named} {remedy}"))
    if prd.plan == "review" and prd.tasks:
        report_plan(folder, 0, Addition(tasks=tuple(task for task in prd.tasks if not task.done)), waits=True)
        return standing.but(needs_review=PLAN_WAITS)
    return standing


async def _warn(folder: RunFolder, frozen: FrozenRun, *, is_new: bool, with_agents: bool) -> None:
    """Raises where this host lacks a key, a program or the sandbox."""
    of_agents = await asyncio.to_thread(preflight, frozen.prd) if with_agents else ()
    warnings = [*of_agents, await sandbox_warning(frozen.prd.sandbox)]
    if is_new:
        warnings += [*frozen.loaded.warnings, *frozen.origin.warnings, *await start_warnings(folder)]
    for warning in filter(None, warnings):
        emit(folder, f"warning/{warning}", Notice(text=warning))


def _setup_failure(setup: CheckResult) -> str:
    code = f" with exit code {setup.exit_code}" if setup.exit_code else ""
    return "\n".join(filter(None, [f"`setup` failed{code}.", setup.problem, setup.output[-1_200:].strip()]))


def _started(frozen: FrozenRun, state: RunState) -> LoopStarted:
    prd, status = frozen.prd, state.status(state.started_at)
    return LoopStarted(
        goal=prd.goal,
        repo=status.repo,
        branch=state.branch,
        base_commit=frozen.base_commit,
        agent=describe_agent(prd.agent),
        max_iterations=prd.budget.max_iterations,
        max_tokens_total=prd.budget.max_tokens_total,
        max_cost_usd=status.max_cost_usd,
        max_wall_clock_hours=prd.budget.max_wall_clock_hours,
        contact=prd.escalation.human_contact,
        direction=prd.progress.direction if prd.progress else "up",
        task_count=len(prd.tasks),
    )
