"""Gathering what an agent should know, from the handoffs and the store, into its prompt."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from treadle.checks.histories import flakes_among
from treadle.checks.protection.rules import tests_among
from treadle.core.assignment import Prompt
from treadle.core.handoff_record import HandoffRecord
from treadle.core.plan import task_at
from treadle.core.preparation import pending_tests
from treadle.core.results import CheckResult
from treadle.git.store import Store
from treadle.prd.schema import LoadedPrd
from treadle.prompts.briefing import Briefing
from treadle.prompts.roles import Role
from treadle.protocol.ready import short_name
from treadle.protocol.state import RunState
from treadle.storage.folder import RunFolder
from treadle.storage.handoffs import Handoffs
from treadle.storage.pins import load_record
from treadle.storage.secrets import redact

_DIFF_CHARACTERS = 100_000


async def brief(
    folder: RunFolder,
    loaded: LoadedPrd,
    state: RunState,
    role: Role,
    task: int,
    commit: str,
    conflicts: Sequence[str] = (),
    failed_setup: CheckResult | None = None,
) -> Prompt:
    """With the task's own last handoff where it has one, and else the run's."""
    handoffs, standing = Handoffs(folder), state.standing
    task_id = own.id if (own := task_at(loaded.prd, task)) else None
    latest = handoffs.handoff(standing.handoff) or HandoffRecord(iteration=0)
    record = handoffs.handoff(standing.effort(task).handoff) or latest
    same_task = record.task_id == task_id
    failing = [check for check in latest.failing if check.task_id in (None, task_id)]
    taken_back = record.taken_back if same_task else ()
    if role.writes != "tests" and pending_tests(loaded, own):
        # The work waits with its tests, so what failed there still stands in these files.
        names = {check.name for check in taken_back}
        failing, taken_back = [*taken_back, *(check for check in failing if check.name not in names)], ()
    if failed_setup and all(check.name != failed_setup.name for check in failing):
        failing.insert(0, failed_setup)
    remarks = [*record.remarks, *(record.feedback if same_task else ())]
    if standing.is_merging and not role.judges_the_work:
        remarks = [*(record.feedback if standing.effort(task).handoff else ()), _merging(state, conflicts)]
    elif conflicts:
        remarks.append(
            "Earlier work on this task conflicts with what has landed since. Both are in your files. "
            f"Resolve the conflicts, and remove their markers, in: {', '.join(conflicts[:50])}"
        )
    briefing = Briefing(
        loaded=loaded,
        state=state,
        task=task,
        elapsed=state.clock.read(datetime.now(UTC)),
        record=record,
        decisions=handoffs.decisions(),
        remarks=tuple(remarks),
        failing=tuple(failing),
        taken_back=taken_back,
        flaky=flakes_among(
            folder, [*loaded.prd.acceptance_criteria, *(own.acceptance_criteria if own else ())]
        ),
        steering=tuple(handoffs.steering()),
        diff=await _diff(Store(folder), state, task, commit) if role.judges_the_work else "",
        asked=tuple(
            f"{path}: {request.why}"
            for path, requests in load_record(folder).requests.items()
            for request in requests
            if request.task_id == task_id
        ),
        files=await _files(Store(folder), role, commit),
    )
    prompt = role.prompt(role.agent(loaded.prd, standing, task), briefing)
    return prompt.but(system=redact(prompt.system), user=redact(prompt.user))


def _merging(state: RunState, conflicts: Sequence[str]) -> str:
    return (
        f"The work was finished, but {short_name(state.ready.onto)} has moved on and is being merged in. "
        f"Your job is to resolve the conflicts, and remove their markers, in: {', '.join(conflicts)}. In "
        "each, this run's work comes first and the other branch's second: keep what both meant to do. A "
        "file without markers is binary, or one side deleted it. You may edit these files even if they are "
        "tests, and a person will review that. Change nothing else, unless a check needs it."
    )


async def _files(store: Store, role: Role, commit: str) -> tuple[str, ...]:
    if not role.sees_the_files:
        return ()
    paths = await store.entries(commit)
    return tuple(sorted(await asyncio.to_thread(tests_among, paths)) if role.writes == "tests" else paths)


async def _diff(store: Store, state: RunState, task: int, commit: str) -> str:
    if not state.standing.tasks:
        return await store.diff(state.base_commit, commit, _DIFF_CHARACTERS)
    # Other tasks' commits may lie between this task's, so each is shown by itself.
    commits = [*state.standing.effort(task).commits, *([commit] if commit != state.standing.head else [])]
    return "\n".join([await store.diff(f"{one}^", one, _DIFF_CHARACTERS // len(commits)) for one in commits])
