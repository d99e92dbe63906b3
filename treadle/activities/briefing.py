"""Gathering what an agent should know, from the notebook and the store, into its prompt."""

from collections.abc import Sequence
from datetime import UTC, datetime

from treadle.core.assignment import Prompt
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
    latest = notebook.handoff(standing.handoff)
    own = notebook.handoff(standing.effort(task).handoff) or latest
    failing = [check for check in (latest.failing if latest else ()) if check.task_id is None]
    failing += [check for check in (own.failing if own else ()) if task_id and check.task_id == task_id]
    if failed_setup and all(check.name != failed_setup.name for check in failing):
        failing.insert(0, failed_setup)
    remarks = list(own.remarks if own else ())
    if conflicts:
        remarks.append(
            "Earlier work on this task conflicts with what has landed since. Both are in your files. "
            f"Resolve the conflicts, and remove their markers, in: {', '.join(conflicts[:50])}"
        )
    briefing = Briefing(
        handoff=own,
        decisions=notebook.decisions(),
        remarks=tuple(remarks),
        failing=tuple(failing),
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
    return _redacted(review_prompt(frozen.loaded, agent, state, task, steering, "\n".join(diffs)))


def _redacted(prompt: Prompt) -> Prompt:
    return Prompt(system=redact(prompt.system), user=redact(prompt.user))
