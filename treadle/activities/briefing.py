"""Gathering what an agent should know, from the notebook and the store, into its prompt."""

from collections.abc import Sequence
from datetime import UTC, datetime

from treadle.core.assignment import Prompt
from treadle.core.handoff import Handoff
from treadle.core.prompt import Briefing, review_prompt, work_prompt
from treadle.core.results import CheckResult
from treadle.core.standing import FINISH
from treadle.core.state import RunState
from treadle.prd.schema import Agent
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run
from treadle.workspace.notebook import Notebook
from treadle.workspace.secrets import redact
from treadle.workspace.store import Store

_DIFF_CHARACTERS = 100_000


def brief_worker(
    folder: RunFolder,
    state: RunState,
    task: int,
    agent: Agent,
    conflicts: Sequence[str] = (),
    failed_setup: CheckResult | None = None,
) -> Prompt:
    """The task's own last handoff where it has one, and else the run's."""
    loaded, notebook, standing = frozen_run(folder).loaded, Notebook(folder), state.standing
    task_id = None if task == FINISH else loaded.prd.tasks[task].id
    latest = notebook.handoff(standing.handoff) or Handoff(iteration=0)
    handoff = notebook.handoff(standing.effort(task).handoff) or latest
    same_task = handoff.task_id == task_id
    failing = [check for check in latest.failing if check.task_id in (None, task_id)]
    if failed_setup and all(check.name != failed_setup.name for check in failing):
        failing.insert(0, failed_setup)
    remarks = [*handoff.remarks, *(handoff.feedback if same_task else ())]
    if conflicts:
        remarks.append(
            "Earlier work on this task conflicts with what has landed since. Both are in your files. "
            f"Resolve the conflicts, and remove their markers, in: {', '.join(conflicts[:50])}"
        )
    briefing = Briefing(
        handoff=handoff,
        decisions=notebook.decisions(),
        remarks=tuple(remarks),
        failing=tuple(failing),
        taken_back=handoff.taken_back if same_task else (),
        steering=tuple(notebook.steering()),
    )
    return _redacted(work_prompt(loaded, agent, state, task, briefing, state.clock.read(datetime.now(UTC))))


async def brief_reviewer(folder: RunFolder, state: RunState, task: int, agent: Agent, commit: str) -> Prompt:
    frozen, store, standing = frozen_run(folder), Store(folder), state.standing
    if frozen.prd.tasks:
        # Other tasks' commits may lie between this task's, so each is shown by itself.
        commits = [*standing.effort(task).commits, *([commit] if commit != standing.head else [])]
        diffs = [await store.diff(f"{one}^", one, _DIFF_CHARACTERS // len(commits)) for one in commits]
    else:
        diffs = [await store.diff(frozen.base_commit, commit, _DIFF_CHARACTERS)]
    steering = Notebook(folder).steering()
    return _redacted(review_prompt(frozen.loaded, agent, task, steering, "\n".join(diffs)))


def _redacted(prompt: Prompt) -> Prompt:
    return Prompt(system=redact(prompt.system), user=redact(prompt.user))
