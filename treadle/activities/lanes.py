"""What the journal holds of an iteration: how it started, what work it left, and how that landed."""

from treadle.agents.session import note_of
from treadle.core.events import IterationResult, Notice
from treadle.core.handoff import tidy
from treadle.core.note import Note
from treadle.core.results import DiffStat
from treadle.core.standing import FINISH, Standing
from treadle.core.state import Lane
from treadle.core.text import one_line
from treadle.core.value import Value
from treadle.workspace.copies import CopyLost, WorkingCopy
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run
from treadle.workspace.generated import is_manifest
from treadle.workspace.git import records
from treadle.workspace.journal import journal_of
from treadle.workspace.protection import protect
from treadle.workspace.secrets import redact
from treadle.workspace.store import Store


class Start(Value):
    lane: Lane
    commit: str
    tree: str
    conflicts: tuple[str, ...] = ()


class Work(Value):
    tree: str
    note: Note
    diff: DiffStat = DiffStat()
    dropped: tuple[str, ...] = ()
    lost: bool = False
    """The working copy was deleted under the agent."""


class Landing(Value):
    commit: str
    standing: Standing | None = None
    """None where `commit` waits for the reviewer."""
    result: IterationResult = "unchecked"
    measure: float | None = None
    ref: str | None = None
    """Where `commit` is kept, if not on the branch."""
    notices: tuple[Notice, ...] = ()


def copy_of(folder: RunFolder, slot: int) -> WorkingCopy:
    return WorkingCopy(folder, f"lane-{slot}", "agent")


def landing_of(folder: RunFolder, iteration: int) -> Landing | None:
    """The latest."""
    return next(reversed(journal_of(folder, iteration).all("landing/", Landing).values()), None)


async def harvest(folder: RunFolder, lane: Lane) -> Work:
    """The agent's files, with changes to protected ones undone, and its note."""
    journal, store = journal_of(folder, lane.iteration), Store(folder)

    async def collect() -> Work:
        base, lost = await store.tree_of(lane.base), False
        try:
            tree = await copy_of(folder, lane.slot).snapshot()
        except CopyLost:
            start = journal.get("start", Start)
            tree, lost = start.tree if start else base, True
        if tree == base:
            return Work(tree=tree, note=tidy(note_of(journal), DiffStat(), redact), lost=lost)
        kept = await protect(folder, lane.base, tree)
        diff = await store.diff_stat(base, kept.tree)
        return Work(
            tree=kept.tree,
            note=tidy(note_of(journal), diff, redact),
            diff=diff,
            dropped=kept.dropped,
            lost=lost,
        )

    return await journal.once("work", Work, collect)


async def with_fresh_locks(folder: RunFolder, lane: Lane, work: Work) -> Work:
    """An agent with no network can change a manifest but not its lock file, so `setup` does that for it."""
    store, copy = Store(folder), copy_of(folder, lane.slot)
    if frozen_run(folder).prd.setup is None or not work.diff.files:
        return work
    if not any(is_manifest(change.path) for change in await store.changes(lane.base, work.tree)):
        return work

    async def relock() -> Work:
        await copy.reset(lane.base, work.tree)
        if await copy.set_up(lane.iteration) or not (locks := copy.fresh_locks()):
            return work
        tree = (await protect(folder, lane.base, await store.edit(work.tree, locks))).tree
        return work.but(tree=tree, diff=await store.diff_stat(lane.base, tree))

    return await journal_of(folder, lane.iteration).once("locks", Work, relock)


async def files_with_markers(store: Store, base: str, tree: str) -> list[str]:
    """Where `tree` still shows a conflict. Only a merge's own markers carry a commit id."""

    async def marked(tree: str) -> set[str]:
        found = await store.git("grep", "-lzIE", "^(<{7}|>{7}) [0-9a-f]{40}", tree, check=False)
        return {record.partition(":")[2] for record in records(found)}

    paths = await marked(tree)
    return sorted(paths - await marked(base)) if paths else []


async def commit_work(
    folder: RunFolder, lane: Lane, work: Work, tree: str, parent: str, *, unchecked: bool = False
) -> str:
    """`parent` itself, where `tree` changes nothing."""
    store = Store(folder)
    if tree == await store.tree_of(parent):
        return parent
    task = None if lane.task == FINISH else frozen_run(folder).prd.tasks[lane.task]
    subject = redact(f"{task.id}: {task.title}") if task else work.note.summary.partition("\n")[0]
    subject = one_line(f"{'[unchecked] ' if unchecked else ''}{subject or 'Work in progress'}", 72)
    body = [] if subject == work.note.summary else [work.note.summary]
    body += ["The run halted before the checks could judge this commit."] if unchecked else []
    trailers = f"Treadle-Run: {folder.run_id}\nTreadle-Iteration: {lane.iteration}"
    return await store.commit(tree, parent, "\n\n".join([subject, *body, trailers]), lane.started_at)
