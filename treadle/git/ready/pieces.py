"""Cutting a run's work into one piece a task. The last piece always ends on the tree that was checked."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from treadle.git.commits import ITERATION_TRAILER, TASK_TRAILER, TREADLE, run_trailer
from treadle.git.ready.unpick import unpick
from treadle.git.store import Store
from treadle.git.trees import EXECUTABLE, FILE, Change, Entry
from treadle.protocol.events import IterCompleted
from treadle.protocol.ready import Author
from treadle.storage.event_log import EventReader

_FORMAT = "--format=%H%x00%P%x00%an%x00%ae%x00%ce%x00%at%x00%B"


@dataclass(frozen=True)
class Source:
    """A commit on the run's own branch."""

    message: str
    when: datetime
    changes: Sequence[Change]
    author: Author | None
    """None for an agent's work."""
    is_by_hand: bool
    """A person wrote it, or rewrote it."""
    follows_a_merge: bool

    def trailers(self, key: str) -> list[str]:
        return list(dict.fromkeys(re.findall(rf"^{key}: (.+)$", self.message, re.MULTILINE)))


@dataclass
class Piece:
    task: str | None = None
    """Its trailer. None for the run's goal, and for a person's commit."""
    original: Source | None = None
    """A commit whose message a person wrote."""
    sources: list[Source] = field(default_factory=list)
    changes: dict[str, list[Change]] = field(default_factory=dict)
    absorbed: list["Piece"] = field(default_factory=list)
    """Those whose changes could not be told from its own."""
    tree: str = ""

    def take(self, source: Source, changes: Sequence[Change]) -> None:
        self.sources.append(source)
        for change in changes:
            self.changes.setdefault(change.path, []).append(change)


async def pieces_of(store: Store, head: str, excluding: Sequence[str]) -> list[Piece]:
    """In the order in which their work ended."""
    pieces: list[Piece] = []
    # The commits of version 1 name only their iteration.
    events = EventReader(store.folder).read(only="iter_completed")
    task_of = {str(one.iter): one.task_id for one in events if isinstance(one, IterCompleted) and one.task_id}
    sources = await _sources(store, head, excluding)
    for index, source in enumerate(sources):
        logged = {task_of[number] for number in source.trailers(ITERATION_TRAILER) if number in task_of}
        tasks = source.trailers(TASK_TRAILER) or sorted(logged)
        of_agents = [one for one in pieces if not one.original]
        if source.is_by_hand and not source.trailers(ITERATION_TRAILER):
            pieces.append(piece := Piece(original=source))
        elif of_agents and not source.trailers(ITERATION_TRAILER):
            left = [change for change in source.changes if not _cancel(change, sources[:index], of_agents)]
            _share_out(replace(source, changes=left), of_agents)
            continue
        elif tasks or not any(one.task for one in of_agents):
            task = tasks[0] if len(tasks) == 1 else None
            piece = next((one for one in of_agents if one.task == task), Piece(task=task))
            _place_last(pieces, piece)
        else:
            _share_out(source, of_agents)
            continue
        piece.take(source, source.changes)
    return pieces


async def with_trees(store: Store, pieces: list[Piece], floor: str, head: str) -> list[Piece]:
    """Work back from the head, taking out a piece at a time. One that changes nothing is left out.

    So what was done to fit the base, such as resolving a conflict, is in the first piece to touch each file.
    """
    first = {path: index for index, piece in reversed([*enumerate(pieces)]) for path in piece.changes}
    whole = {change.path: change for change in await store.changes(floor, head)}
    if unclaimed := whole.keys() - first.keys():
        pieces = pieces if any(not one.original for one in pieces) else [*pieces, Piece()]
        last = max(index for index, piece in enumerate(pieces) if not piece.original)
        pieces[last].changes |= {path: [] for path in unclaimed}
        first |= dict.fromkeys(unclaimed, last)

    tree, kept = await store.tree_of(head), []
    for index, piece in reversed([*enumerate(pieces)]):
        now, at_floor = (
            await store.entries_at(tree, piece.changes),
            await store.entries_at(floor, piece.changes),
        )
        edits: dict[str, Entry | None] = {}
        stuck = []
        for path, changes in piece.changes.items():
            undone, edits[path] = (
                (True, at_floor.get(path))
                if first[path] == index
                else await _undo(store, now.get(path), changes)
            )
            stuck += [] if undone else [path]
        edits = {path: entry for path, entry in edits.items() if entry != now.get(path)}
        piece.tree, tree = tree, await store.edit(tree, edits)
        if tree != piece.tree:
            kept.append(piece)
        elif stuck:
            pieces[first[stuck[0]]].absorbed += [piece, *piece.absorbed]
    return kept[::-1]


def _place_last(pieces: list[Piece], piece: Piece) -> None:
    """People's commits that came in the middle of its work stay after it."""
    place = next((index for index, one in enumerate(pieces) if one is piece), len(pieces))
    later = pieces[place + 1 :]
    pieces[place:] = [
        *(one for one in later if not one.original),
        piece,
        *(one for one in later if one.original),
    ]


def _share_out(mend: Source, pieces: list[Piece]) -> None:
    """What made the run's own checks pass goes to the tasks whose files it mends."""
    if mend.follows_a_merge:
        return
    for change in mend.changes:
        owner = next((piece for piece in reversed(pieces) if change.path in piece.changes), pieces[-1])
        owner.changes.setdefault(change.path, []).append(change)


def _cancel(put_back: Change, earlier: Sequence[Source], pieces: list[Piece]) -> bool:
    """Take what treadle put back out of the pieces that had it, so that no commit holds a refused test."""
    made = [change for source in earlier for change in source.changes if change.path == put_back.path]
    since = next((made[n:] for n in reversed(range(len(made))) if made[n].old == put_back.new), [])
    for piece in pieces:
        if changes := piece.changes.get(put_back.path):
            changes[:] = [change for change in changes if not any(change is one for one in since)]
    return bool(since)


async def _undo(store: Store, entry: Entry | None, changes: list[Change]) -> tuple[bool, Entry | None]:
    """As far back as it can be done, and whether that is all the way."""
    for _, old, new in reversed(changes):
        if entry == new:
            entry = old
            continue
        if not (entry and old and new and {entry.mode, old.mode, new.mode} <= {FILE, EXECUTABLE}):
            return False, entry
        texts = [(await store.git("cat-file", "blob", one.oid)).stdout for one in (entry, old, new)]
        if (text := await asyncio.to_thread(unpick, *texts)) is None:
            return False, entry
        blob = await store.write_blob(text)
        entry = Entry(old.mode if entry.mode == new.mode else entry.mode, blob)
    return True, entry


async def _sources(store: Store, head: str, excluding: Sequence[str]) -> list[Source]:
    options = ("--ignore-missing", "--topo-order", "--reverse", "-z", _FORMAT)
    log = await store.git("log", *options, head, *(f"^{commit}" for commit in excluding if commit), "--")
    fields = iter(log.stdout.decode(errors="replace").split("\0")[:-1])
    sources, merges = [], set()
    for commit, parents, name, email, committer, time, message in zip(*[fields] * 7, strict=True):
        if " " in parents:
            merges.add(commit)
            continue
        # A copy from an earlier ready branch, which came in with people's commits.
        is_ours = run_trailer(store.folder) in message.splitlines()
        if is_ours and committer != TREADLE.email and f"{ITERATION_TRAILER}: " not in message:
            continue
        source = Source(
            message=message.strip(),
            when=datetime.fromtimestamp(int(time), UTC),
            changes=await store.changes(parents or await store.empty_tree(), commit),
            author=None if email == TREADLE.email else Author(name=name, email=email),
            is_by_hand=committer != TREADLE.email,
            follows_a_merge=parents in merges,
        )
        sources.append(source)
    return sources
