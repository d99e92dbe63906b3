"""Memory across runs: what a turn is told of it, what a coder proposes, and the commit at acceptance."""

import posixpath
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime

from treadle.core.memory import FORM, LARGEST_FILE, MOST_FACTS, Memory, is_writable, merged
from treadle.errors import TreadleError
from treadle.git.commits import run_trailer
from treadle.git.store import Merged, Store
from treadle.git.trees import EXECUTABLE, FILE
from treadle.protocol.events import Notice
from treadle.protocol.handoff import Handoff, Lesson
from treadle.protocol.memory import MEMORY_FILE, Fact, MemoryChange
from treadle.protocol.state import RunState
from treadle.protocol.text import counted, one_line, visible
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

_MOST_FROM_A_RUN = 10
_BLOB_DIGITS = 12
_READ_ONLY = (
    f"The run has a holdout, so it reads {MEMORY_FILE} but adds nothing that could give the holdout away."
)


def may_remember(folder: RunFolder) -> bool:
    """No filter can tell what an agent made of a hidden check's verdicts, so a run with one adds nothing."""
    run = frozen_run(folder)
    has_holdout = any(criterion.holdout for criterion in run.criteria) or any(folder.holdouts.glob("*"))
    return run.prd.memory and not has_holdout


async def recall(store: Store, state: RunState, commit: str) -> dict[int, Fact]:
    """The facts that the run began with, by number, less those that `commit` or an agent has outdated."""
    run = frozen_run(store.folder)
    if not run.prd.memory:
        return {}
    if not may_remember(store.folder):
        emit(store.folder, "memory/read-only", Notice(level="info", text=_READ_ONLY))
    hidden = [path for one in run.criteria if one.holdout and (path := run.in_repo(one.holdout))]
    facts = await _frozen_facts(store, state)
    holding = await _holding(store, commit, facts.values())
    told = {
        number: fact
        for number, fact in facts.items()
        if fact in holding
        and fact not in state.standing.memory.wrong
        and not any(path == "." or fact.file.startswith(f"{path}/") for path in hidden)
    }
    if facts:
        withheld = one_line(", ".join({facts[n].file: None for n in facts if facts[n] not in holding}))
        text = f"Agents are told {counted(len(told), 'fact')} from {MEMORY_FILE}."
        text += f" Those that rest on a changed file are withheld: {withheld}" if withheld else ""
        emit(store.folder, "memory/recalled", Notice(level="info", text=text))
    return told


async def proposed(
    store: Store, state: RunState, handoff: Handoff, tree: str
) -> tuple[MemoryChange, list[Notice]]:
    """The run's change so far, with that of a coder who left `tree`."""
    change, notices = state.standing.memory, []
    if not ((handoff.remember or handoff.forget) and may_remember(store.folder)):
        return change, []
    learnt = list(change.learnt)
    for lesson in handoff.remember:
        if fact := await _fact_from(store, lesson, tree):
            learnt = [*(one for one in learnt if one.text != fact.text), fact]
        else:
            text = f"Not remembered, as it is not a sentence and a file of the repository: {lesson.fact}"
            notices.append(Notice(level="info", text=text))
    facts = await _frozen_facts(store, state)
    wrong = dict.fromkeys([*change.wrong, *(facts[number] for number in handoff.forget if number in facts)])
    return MemoryChange(learnt=tuple(learnt[-_MOST_FROM_A_RUN:]), wrong=tuple(wrong)), notices


async def commit_memory(store: Store, head: str, change: MemoryChange, when: datetime) -> tuple[str, str]:
    """`head` itself where there is nothing to write; and a sentence for the user. Stale facts go too."""
    if change == MemoryChange() or not may_remember(store.folder):
        return head, ""
    try:
        memory = await _read(store, head)
    except TreadleError as error:
        return head, f"{MEMORY_FILE} was left as it is, since {error}."
    known = list(memory.facts.values())
    holding = await _holding(store, head, [*known, *change.learnt])
    removing = [fact for fact in known if fact in change.wrong or fact not in holding]
    standing = {fact.text.casefold() for fact in known if fact not in removing}
    adding = [fact for fact in change.learnt if fact in holding and fact.text.casefold() not in standing]
    outdated = sum(fact not in holding for fact in change.learnt)
    left_out = (
        f"Not remembered: {counted(outdated, 'fact')} whose file has changed since." if outdated else ""
    )
    if not (adding or any(fact in change.wrong for fact in known)):
        return head, left_out
    if len(content := memory.changed(adding, removing)) > LARGEST_FILE:
        return head, f"{MEMORY_FILE} was left as it is, since it would be over {LARGEST_FILE // 1024} KB."
    lost = len(known) + len(adding) - len(Memory.parse(content).facts)
    what = f"{counted(len(adding), 'fact')} added, {lost} removed"
    message = f"Update {MEMORY_FILE}\n\n{what}.\n\n{run_trailer(store.folder)}"
    commit = await store.commit(await store.edit(head, {MEMORY_FILE: content}), head, message, when)
    return commit, f"The branch changes {MEMORY_FILE}: {what}. {left_out}".strip()


async def with_memory_merged(store: Store, conflicted: Merged, start: str, ours: str, theirs: str) -> Merged:
    """Fact by fact. No agent may resolve it, so where that fails the new base's file stands."""
    if MEMORY_FILE not in conflicted.conflicts:
        return conflicted
    tree = await store.with_conflicts_as_in(theirs, conflicted.but(conflicts=(MEMORY_FILE,)))
    with suppress(TreadleError):
        content = merged(*[await _read(store, commit) for commit in (start, ours, theirs)])
        tree = await store.edit(tree, {MEMORY_FILE: content})
    return Merged(tree=tree, conflicts=tuple(path for path in conflicted.conflicts if path != MEMORY_FILE))


async def _frozen_facts(store: Store, state: RunState) -> dict[int, Fact]:
    def warn(text: str) -> None:
        emit(store.folder, "memory/unread", Notice(text=text))

    try:
        memory = await _read(store, state.first_base or frozen_run(store.folder).base_commit)
    except TreadleError as error:
        warn(f"The run goes without {MEMORY_FILE}, since {error}. Mend it for the next run.")
        return {}
    if memory.unclear:
        lines = one_line(", ".join(map(str, memory.unclear)), 100)
        warn(
            f'{MEMORY_FILE}, line {lines}: left out. Write a fact as "{FORM}", '
            "where `git rev-parse --short HEAD:PATH` gives BLOB."
        )
    return dict(enumerate(list(memory.facts.values())[-MOST_FACTS:], 1))


async def _read(store: Store, commit: str) -> Memory:
    entries = await store.entries_at(commit, [MEMORY_FILE])
    above = await store.entries_at(commit, [posixpath.dirname(MEMORY_FILE)])
    if above or any(entry.mode not in (FILE, EXECUTABLE) for entry in entries.values()):
        raise TreadleError("it is not an ordinary file in a folder")
    return Memory.parse(await store.read(commit, MEMORY_FILE) if entries else None)


async def _holding(store: Store, commit: str, facts: Collection[Fact]) -> set[Fact]:
    """Those whose file is as it was."""
    entries = await store.entries_at(commit, _inside([fact.file for fact in facts]))
    return {fact for fact in facts if fact.file in entries and entries[fact.file].oid.startswith(fact.blob)}


async def _fact_from(store: Store, lesson: Lesson, tree: str) -> Fact | None:
    """An agent may name the file from the root, from where it works, or in full, and may add a line."""
    given = re.sub(r":\d+(-\d+)?$", "", lesson.file)
    steps, workdir = given.split("/"), frozen_run(store.folder).prd.workdir
    spellings = ["/".join(steps[n:]) for n in range(1, len(steps))] if given.startswith("/") else [given]
    paths = _inside([posixpath.normpath(path) for path in (*spellings, posixpath.join(workdir, given))])
    entries = await store.entries_at(tree, paths)
    path = next((path for path in entries if entries[path].mode in (FILE, EXECUTABLE)), None)
    if path is None or path == MEMORY_FILE:
        return None
    blob, text = entries[path].oid[:_BLOB_DIGITS], visible(lesson.fact)
    fact = Fact(text=text, file=path, blob=blob, run=store.folder.run_id)
    return fact if is_writable(fact) else None


def _inside(paths: Sequence[str]) -> list[str]:
    """git refuses to look up any other."""
    return [path for path in paths if not {"", ".", ".."} & set(path.split("/"))]
