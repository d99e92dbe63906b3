"""What the journal holds of an iteration: how it started, what work it left, and how that landed."""

from collections.abc import Sequence

from pydantic import Field, RootModel

from treadle.agents.builtin.notices import drops_heard_of
from treadle.agents.builtin.record import steps_of
from treadle.agents.builtin.servers import end_servers
from treadle.agents.session import handoff_of
from treadle.agents.snapshots import files_left
from treadle.checks.protection.differences import differences
from treadle.checks.protection.enforce import protect
from treadle.checks.protection.frozen_tests import file_for_review
from treadle.checks.turn_files import TurnStart, protect_turn
from treadle.core.assignment import Assignment
from treadle.core.handoff_record import tidy
from treadle.core.preparation import Addition
from treadle.git.copies.files import CopyLost
from treadle.git.copies.holdback.contents import hold_back
from treadle.git.copies.holdback.floods import is_among
from treadle.git.copies.setup_output import is_manifest
from treadle.git.copies.working_copy import WorkingCopy
from treadle.git.store import Store
from treadle.prd.schema import Prd
from treadle.prompts.roles import ROLES
from treadle.protocol.drops import PROTECTED, Drop, described
from treadle.protocol.events import DiffStat, IterationResult, Notice, RedCheck, Review
from treadle.protocol.handoff import Handoff
from treadle.protocol.keys import RoleName
from treadle.protocol.standing import REMOVED, Standing
from treadle.protocol.state import Iteration
from treadle.protocol.text import plain
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import Journal, journal_of, journals_of
from treadle.storage.secrets import redact


class Start(Value):
    iteration: Iteration = Field(alias="lane")
    commit: str
    tree: str
    conflicts: tuple[str, ...] = ()
    task_id: str | None = None
    task_title: str | None = None
    role: RoleName = "work"

    def under(self, prd: Prd) -> "Start":
        """With its task's place in a PRD that may have been amended since."""
        if self.task_id is None:
            return self
        task = next((index for index, task in enumerate(prd.tasks) if task.id == self.task_id), REMOVED)
        return self.but(iteration=self.iteration.but(task=task))


class Work(Value):
    tree: str
    handoff: Handoff = Field(alias="note")
    diff: DiffStat = DiffStat()
    dropped: tuple[str, ...] = ()
    why_dropped: dict[str, str] = {}
    with_dropped: str | None = None
    """A commit of the work with its changes to protected files. It holds nothing that was held back."""
    asked: tuple[str, ...] = ()
    """The test files in which it asks for more than additions."""
    reasons: dict[str, str] = {}
    """By path, why it asks to change a test file."""
    lost: bool = False
    """The working copy was deleted under the agent."""
    crashed: tuple[Drop, ...] = ()
    """Held back from attempts that a crash cut off, and not made again. They keep no task open."""

    @property
    def drops(self) -> list[Drop]:
        return [Drop(path=path, why=self.why_dropped.get(path, PROTECTED)) for path in self.dropped]

    def dropping(self, drops: Sequence[Drop]) -> "Work":
        """With these on its list too. The caller has taken them out of `tree`."""
        why = {drop.path: drop.why for drop in (*self.drops, *drops)}
        return self.but(dropped=tuple(why), why_dropped=why)

    @property
    def account(self) -> str:
        """For its commit. The agent's own summary may claim what was dropped."""
        if not self.dropped:
            return self.handoff.summary
        more = f" and {self.diff.files - 3:,} more" if self.diff.files > 3 else ""
        changed = f"Change {', '.join(self.diff.paths[:3])}{more}" if self.diff.files else ""
        return redact(f"{changed}\n\nLeft out: {described(self.drops)}.").strip()


class HeldInACrash(Value):
    drops: tuple[Drop, ...]


class Landing(Value):
    commit: str
    standing: Standing
    result: IterationResult = "unchecked"
    measure: float | None = None
    ref: str | None = None
    """Where `commit` is kept, if not on the branch."""
    notices: tuple[Notice, ...] = ()
    undone: tuple[int, ...] = ()
    """The closed tasks whose files it put back."""
    addition: Addition | None = None
    """To the PRD, once it is delivered."""
    review: Review | None = None
    red: tuple[RedCheck, ...] = ()


class ReadyForReview(Value):
    commit: str


class Evaluation(RootModel[Landing | ReadyForReview]):
    root: Landing | ReadyForReview = Field(union_mode="left_to_right")


def copy_of(folder: RunFolder, lane: int, try_number: int | None = None) -> WorkingCopy:
    return WorkingCopy(folder, f"lane-{lane}" + (f"-try{try_number}" if try_number else ""), "agent")


def journal_for(folder: RunFolder, iteration: Iteration, role: RoleName = "work") -> Journal:
    return journal_of(folder, iteration.number, role, iteration.try_number)


def as_begun(folder: RunFolder, iteration: Iteration) -> Iteration:
    """Work on a task with written tests starts from a commit that has them, and is measured against that."""
    start = journal_for(folder, iteration).get("start", Start)
    return iteration.but(base=start.commit) if start else iteration


def role_of(folder: RunFolder, iteration: Iteration) -> RoleName:
    start = journal_for(folder, iteration).get("start", Start)
    return start.role if start else "work"


def landing_in(journal: Journal) -> Landing | None:
    evaluations = [one.root for one in journal.all("landing/", Evaluation).values()]
    return next((one for one in evaluations if isinstance(one, Landing)), None)


def awaiting_review(folder: RunFolder, iteration: Iteration) -> str:
    return journal_for(folder, iteration).require("landing/checked", ReadyForReview).commit


async def harvest(folder: RunFolder, iteration: Iteration) -> Work:
    """The agent's files, with changes to protected ones undone, and its handoff."""
    journal, store, iteration = journal_for(folder, iteration), Store(folder), as_begun(folder, iteration)
    role = ROLES[role_of(folder, iteration)]
    # Some endings are the workflow's to find, so no step has seen to this.
    await end_servers(journals_of(folder, iteration.number))

    async def collect() -> Work:
        base, lost = await store.tree_of(iteration.base), False
        copy = copy_of(folder, iteration.lane, iteration.among_tries)
        try:
            # Until an agent has its assignment, the copy may still hold an earlier iteration's files.
            assigned = journal.get("assignment", Assignment) and role.writes != "nothing"
            tree = await files_left(folder, journal, copy) if assigned else base
        except CopyLost:
            begun = journal.get("start", Start)
            tree, lost = begun.tree if begun else base, True
        start = journal.get("start", TurnStart) or TurnStart(commit=iteration.base)
        kept, reasons = await protect_turn(folder, start, tree, handoff_of(journal))
        differing = await differences(folder, kept.tree) if reasons else []
        asked = tuple(one.path for one in differing if one.needs_review and one.path in reasons)
        diff = await store.diff_stat(base, kept.tree)
        handoff = tidy(handoff_of(journal), diff, redact)
        crashed = await _held_in_crashes(store, journal, base, kept.tree)
        work = Work(tree=kept.tree, handoff=handoff, diff=diff, asked=asked, lost=lost, crashed=crashed)
        work = work.but(reasons={path: redact(why) for path, why in reasons.items()})
        if iteration.tries == 1:
            file_requests(folder, iteration, work)
        work = work.dropping([*(copy.held.drops if assigned else ()), *kept.drops])
        return work.but(with_dropped=await keep_dropped(store, iteration, tree)) if kept.drops else work

    return await journal.once("work", Work, collect)


def file_requests(folder: RunFolder, iteration: Iteration, work: Work) -> None:
    """Of several tries, only the winner's are filed."""
    start = journal_for(folder, iteration).get("start", Start)
    for path, why in work.reasons.items():
        file_for_review(folder, path, why, start.task_id if start else None, by_agent=True)


async def _held_in_crashes(store: Store, journal: Journal, base: str, tree: str) -> tuple[Drop, ...]:
    held = {drop.path: drop for one in journal.all("held/", HeldInACrash).values() for drop in one.drops}
    changed = {change.path for change in await store.changes(base, tree)} if held else set()
    return tuple(drop for path, drop in held.items() if not is_among(path, changed))


def unheard_drops(folder: RunFolder, journal: Journal, work: Work) -> tuple[str, ...]:
    """The first few paths. Only the built-in agent hears of any during its turn.

    Every prompt says that the task file is the loop's to tick, so an agent that ticks it has been told.
    """
    heard = set(drops_heard_of(steps_of(journal))) if work.dropped else set()
    shown = (drop.but(path=plain(redact(drop.path))) for drop in work.drops[:20])
    return tuple(
        drop.path for drop in shown if drop not in heard and drop.path != frozen_run(folder).task_file
    )


def dropped_ref(iteration: Iteration) -> str:
    return f"dropped/{iteration.key}"


async def keep_dropped(store: Store, iteration: Iteration, tree: str) -> str:
    """This is pushed, so `tree` must be without what may be in no ref."""
    message = f"Iteration {iteration.number}, with the changes that were dropped"
    commit = await store.commit(tree, iteration.base, message, iteration.started_at)
    await store.keep(dropped_ref(iteration), commit)
    return commit


def refs_beside_the_branch(journal: Journal) -> dict[str, str]:
    """What a landed iteration keeps under refs of its own."""
    landing, start, work = landing_in(journal), journal.get("start", Start), journal.get("work", Work)
    refs = {landing.ref: landing.commit} if landing and landing.ref else {}
    if start and work and work.with_dropped:
        refs[dropped_ref(start.iteration)] = work.with_dropped
    return refs


async def work_of(folder: RunFolder, iteration: Iteration) -> Work:
    """An agent with no network can change a manifest but not its lock file, so `setup` does that for it."""
    iteration = as_begun(folder, iteration)
    store, work = Store(folder), await harvest(folder, iteration)
    copy = copy_of(folder, iteration.lane, iteration.among_tries)
    if frozen_run(folder).prd.setup is None or not work.diff.files:
        return work
    if not any(is_manifest(change.path) for change in await store.changes(iteration.base, work.tree)):
        return work

    async def relock() -> Work:
        await copy.reset(iteration.base, work.tree)
        if await copy.set_up(iteration.number, finished=True) or not (locks := copy.fresh_locks()):
            return work
        # A package manager may write a registry's token into its lock file.
        kept = await hold_back(store, iteration.base, work.tree, await store.edit(work.tree, locks))
        tree = (await protect(folder, work.tree, kept.tree)).tree
        return work.but(tree=tree, diff=await store.diff_stat(iteration.base, tree)).dropping(kept.drops)

    return await journal_for(folder, iteration).once("locks", Work, relock)
