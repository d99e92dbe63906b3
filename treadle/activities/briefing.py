"""Gathering what an agent should know, from the handoffs and the store, into its prompt."""

from collections.abc import Sequence
from datetime import UTC, datetime

from treadle.activities.memory import recall
from treadle.activities.repository import repository_of
from treadle.activities.work import Work
from treadle.checks.histories import flakes_among
from treadle.checks.protection.rules import is_test
from treadle.core.assignment import Prompt
from treadle.core.handoff_record import HandoffRecord
from treadle.core.plan import task_at
from treadle.core.preparation import pending_tests
from treadle.core.results import CheckResult
from treadle.git.places import places_of
from treadle.git.store import Store
from treadle.prd.schema import LoadedPrd
from treadle.prompts.briefing import Briefing
from treadle.prompts.roles import Role
from treadle.protocol.drops import Drop
from treadle.protocol.state import RunState
from treadle.protocol.text import plain
from treadle.storage.folder import RunFolder
from treadle.storage.handoffs import Handoffs
from treadle.storage.pins import load_record
from treadle.storage.secrets import redact

_DIFF_CHARACTERS = 100_000
_MOST_FILES_TO_SEARCH = 20_000


async def brief(
    folder: RunFolder,
    loaded: LoadedPrd,
    state: RunState,
    role: Role,
    task: int,
    commit: str,
    conflicts: Sequence[str] = (),
    failed_setup: CheckResult | None = None,
    work: Work | None = None,
    tree: str | None = None,
    try_number: int = 1,
) -> Prompt:
    """With the task's own last handoff where it has one, and else the run's.

    A reviewer is given `work`. `tree` has the turn's files, where work that has not landed lies on `commit`.
    """
    store, handoffs, standing = Store(folder), Handoffs(folder), state.standing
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
    feedback = (
        record.feedback if (standing.effort(task).handoff if standing.is_merging else same_task) else ()
    )
    repository, tree = await repository_of(folder), tree or commit
    briefing = Briefing(
        loaded=loaded,
        state=state,
        task=task,
        repository=repository,
        elapsed=state.clock.read(datetime.now(UTC)),
        record=record,
        decisions=handoffs.decisions(),
        remarks=feedback if standing.is_merging or work else (*record.remarks, *feedback),
        conflicts=tuple(conflicts),
        failing=tuple(failing),
        taken_back=taken_back,
        flaky=flakes_among(
            folder, [*loaded.prd.acceptance_criteria, *(own.acceptance_criteria if own else ())]
        ),
        steering=tuple(handoffs.steering()),
        facts=await recall(store, state, tree),
        changed=tuple(plain(one.path) for one in await store.changes(repository.commit, tree) if one.new),
    )
    if role.comes_first and repository.size <= _MOST_FILES_TO_SEARCH:
        text = f"{own.title}\n{own.description}\n{loaded.prd.goal}" if own else loaded.prd.goal
        briefing = briefing.but(places=tuple(await places_of(store, commit, text, is_test)))
    if work:
        briefing = await _with_the_work(store, briefing, work, commit)
    prompt = role.prompt(role.agent(loaded.prd, standing, task, try_number), briefing)
    return prompt.but(system=redact(prompt.system), user=redact(prompt.user))


async def _with_the_work(store: Store, briefing: Briefing, work: Work, commit: str) -> Briefing:
    state, task_id = briefing.state, briefing.own_task.id if briefing.own_task else None
    account = HandoffRecord(iteration=state.iteration, task_id=task_id, handoff=work.handoff)
    news = {*work.dropped, *(change.path for change in await store.changes(state.standing.head, commit))}
    earlier = (
        Drop(path=path, why="earlier in the run") for path in state.standing.dropped if path not in news
    )
    filed = (
        (path, request.why)
        for path, requests in load_record(store.folder).requests.items()
        for request in requests
        if request.task_id == task_id
    )
    return briefing.but(
        # Where the work only waited for its review, its account is an earlier iteration's.
        record=briefing.record if state.standing.effort(briefing.task).awaits_review else account,
        diff=await _diff(store, state, briefing.task, commit),
        dropped=(*work.drops, *earlier),
        # A try's own requests are not filed until it has won.
        asked=tuple(f"{path}: {why}" for path, why in dict.fromkeys([*filed, *work.reasons.items()])),
    )


async def _diff(store: Store, state: RunState, task: int, commit: str) -> str:
    if not state.standing.tasks:
        return await store.diff(state.base_commit, commit, _DIFF_CHARACTERS)
    # Other tasks' commits may lie between this task's, so each is shown by itself.
    commits = [*state.standing.effort(task).commits, *([commit] if commit != state.standing.head else [])]
    return "\n".join([await store.diff(f"{one}^", one, _DIFF_CHARACTERS // len(commits)) for one in commits])
