"""Making the commit for an iteration's work."""

from collections.abc import Mapping
from datetime import datetime

from treadle.core.commit_style import WIDTH, closing_nothing, headline
from treadle.core.plan import task_at
from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.prd.schema import Task
from treadle.protocol.ready import Author
from treadle.protocol.state import Iteration
from treadle.protocol.text import one_line
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import redact

TREADLE = Author(name="treadle", email="treadle@localhost")
ITERATION_TRAILER = "Treadle-Iteration"
TASK_TRAILER = "Treadle-Task"
_UNCHECKED = "[unchecked] "


def run_trailer(folder: RunFolder) -> str:
    return f"Treadle-Run: {folder.run_id}"


def trailer_for(task: Task) -> str:
    return one_line(redact(task.id))


def closing_only_as_asked(folder: RunFolder, text: str) -> str:
    """Only the user's own words close an issue, and a plan's titles are an agent's."""
    loaded = frozen_run(folder).loaded
    titles = () if loaded.preparation.planned else (task.title for task in loaded.prd.tasks)
    return closing_nothing(text, unless_in="\n".join([loaded.prd.goal, *titles]))


async def commit_work(
    store: Store, iteration: Iteration, summary: str, tree: str, parent: str, *, unchecked: bool = False
) -> str:
    """`parent` itself, where `tree` changes nothing."""
    if tree == await store.tree_of(parent):
        return parent
    task = task_at(frozen_run(store.folder).prd, iteration.task)
    mark = _UNCHECKED if unchecked else ""
    summary = closing_only_as_asked(store.folder, summary)
    title = closing_only_as_asked(store.folder, redact(task.title)) if task else summary
    subject = mark + (headline(title, WIDTH - len(mark)) or "Work in progress")
    body = [] if subject == summary.removesuffix(".") else [summary]
    body += ["The run halted before the checks could judge this commit."] if unchecked else []
    trailers = f"{run_trailer(store.folder)}\n{ITERATION_TRAILER}: {iteration.number}"
    trailers += f"\n{TASK_TRAILER}: {trailer_for(task)}" if task else ""
    return await store.commit(tree, parent, "\n\n".join([subject, *body, trailers]), iteration.started_at)


async def commit_put_back(
    store: Store, parent: str, versions: Mapping[str, Entry | None], why: str, when: datetime
) -> str:
    """treadle's own commit, which restores test files."""
    paths = [one_line(redact(path)) for path in versions]
    subject = one_line(f"Put back {', '.join(paths)}", WIDTH)
    body = f"As it was before this run changed it: {why}."
    message = "\n\n".join([subject, body, run_trailer(store.folder)])
    return await store.commit(await store.edit(parent, versions), parent, message, when)


def summary_in(message: str) -> str:
    """What `commit_work` was given, unless a halt cut that work short."""
    subject, *body = message.split("\n\n")[:-1] or [""]
    return "" if subject.startswith(_UNCHECKED) else "\n\n".join(body) or subject
