"""What the ready branch's commits say. An agent's words are used only where they still fit the commit."""

import posixpath
import re
import textwrap
from collections.abc import Iterator, Sequence

from treadle.core.commit_style import WIDTH, Logged, headline, subject_like
from treadle.git.command import records
from treadle.git.commits import (
    ITERATION_TRAILER,
    TASK_TRAILER,
    TREADLE,
    closing_only_as_asked,
    run_trailer,
    summary_in,
    trailer_for,
)
from treadle.git.ready.pieces import Piece
from treadle.git.store import Store
from treadle.protocol.events import ChangesDropped
from treadle.protocol.ready import Author
from treadle.protocol.text import listed, one_line, plain
from treadle.storage.event_log import EventReader
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import redact

_LOG_LENGTH = 200
_MOST_NAMED = 8
_TRAILER = re.compile(r"[\w-]+: .+")
_NOT_A_STYLE = re.compile(r'Revert "|Merge |v?\d+\.\d+')


class Writer:
    def __init__(self, store: Store, log: Sequence[Logged], user: Author) -> None:
        self._folder, self._log, self._user = store.folder, log, user
        self._prd = frozen_run(store.folder).prd
        self._titles = {trailer_for(task): task.title for task in self._prd.tasks}
        events = EventReader(store.folder).read(only="changes_dropped")
        self._dropped = {str(one.iter): one.paths for one in events if isinstance(one, ChangesDropped)}

    def title_of(self, piece: Piece) -> str:
        """A task that has left the plan goes by its last commit."""
        if piece.original or (piece.task and piece.task not in self._titles):
            return piece.sources[-1].message.partition("\n")[0]
        return self._titles[piece.task] if piece.task else self._prd.goal

    def message(self, piece: Piece, paths: Sequence[str]) -> str:
        trailers = [*self._credits(piece.absorbed), run_trailer(self._folder)]
        if piece.original:
            words = piece.original.message
            last = words.rpartition("\n\n")[2].splitlines() if "\n\n" in words else [""]
            return words + ("\n" if all(map(_TRAILER.fullmatch, last)) else "\n\n") + "\n".join(trailers)
        trailers += [f"{TASK_TRAILER}: {piece.task}"] if piece.task else []
        also = [f"Also: {headline(self.title_of(one), 200)}" for one in piece.absorbed]
        return self._composed(self.title_of(piece), paths, [*self._account(piece, paths), *also], trailers)

    def squashed(self, pieces: Sequence[Piece], paths: Sequence[str]) -> str:
        if len(pieces) == 1:
            return self.message(pieces[0], paths)
        every = [one for piece in pieces for one in (piece, *piece.absorbed)]
        titles = dict.fromkeys(headline(self.title_of(one), 200) for one in every)
        items = "\n".join(f"- {title}" for title in titles if title != headline(self._prd.goal, 200))
        return self._composed(
            self._prd.goal, paths, [items], [*self._credits(every), run_trailer(self._folder)]
        )

    def _composed(self, title: str, paths: Sequence[str], body: list[str], trailers: list[str]) -> str:
        title, *body = (closing_only_as_asked(self._folder, redact(plain(text))) for text in (title, *body))
        subject = subject_like(self._log, title, paths)
        whole = [] if headline(title, 1_000).lower() in subject.lower() else [one_line(title, 1_000)]
        paragraphs = [_wrapped(text) for text in (*whole, *body) if text]
        return "\n\n".join([subject, *paragraphs, "\n".join(trailers)])

    def _account(self, piece: Piece, paths: Sequence[str]) -> Iterator[str]:
        """The last summary, as earlier ones tell of unfinished work; and the files, if it had others."""
        summary = self._last_summary(piece, set(paths))
        yield summary
        if not summary or set(paths) != {change.path for change in piece.sources[-1].changes}:
            yield f"Changes {listed(paths, _MOST_NAMED)}."

    def _last_summary(self, piece: Piece, held: set[str]) -> str:
        if not piece.sources or (last := piece.sources[-1]).is_by_hand:
            return ""
        summary, iterations = summary_in(last.message), last.trailers(ITERATION_TRAILER)
        if not iterations:
            return ""
        gone = {path for paths in self._dropped.values() for path in paths} | piece.changes.keys()
        if self._dropped.keys() & iterations or any(posixpath.basename(p) in summary for p in gone - held):
            return ""
        ticks = frozen_run(self._folder).task_file
        return summary if all(change.path in held or change.path == ticks for change in last.changes) else ""

    def _credits(self, pieces: Sequence[Piece]) -> list[str]:
        authors = dict.fromkeys(one.original.author for one in pieces if one.original)
        return [f"Co-authored-by: {a.name} <{a.email}>" for a in authors if a and a.email != self._user.email]


async def log_of(store: Store, commit: str) -> list[Logged]:
    """The latest commits that people wrote."""
    options = (f"-{_LOG_LENGTH}", "--no-merges", "--no-renames", "--name-only", "-z")
    log: list[tuple[str, str, list[str]]] = []
    for record in records(await store.git("log", *options, "--format=/%ae %s", commit, "--")):
        # No path begins with a slash.
        if record.startswith("/"):
            email, _, subject = record[1:].partition(" ")
            log.append((email, subject, []))
        else:
            log[-1][2].append(record.removeprefix("\n"))
    return [
        Logged(plain(subject), paths)
        for email, subject, paths in log
        if email != TREADLE.email and "[bot]" not in email and not _NOT_A_STYLE.match(subject)
    ]


def _wrapped(text: str) -> str:
    def wrap(row: str) -> str:
        indent = "  " if row.startswith(("- ", "* ")) else ""
        return textwrap.fill(
            row, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    return "\n".join(map(wrap, text.splitlines()))
