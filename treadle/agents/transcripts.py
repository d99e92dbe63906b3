"""An iteration's whole transcript, whichever agent ran it, made safe to show."""

from collections.abc import Iterator
from itertools import chain

from treadle.agents import outside
from treadle.agents.builtin import transcript as builtin
from treadle.core.assignment import Assignment
from treadle.core.text import plain
from treadle.core.transcript import Passage
from treadle.workspace.folder import RunFolder
from treadle.workspace.journal import journal_of
from treadle.workspace.secrets import redact


def transcript_of(folder: RunFolder, iteration: int) -> Iterator[Passage]:
    """The work, and then its review."""
    for role in ("work", "review"):
        journal = journal_of(folder, iteration, role)
        if assignment := journal.get("assignment", Assignment):
            read = builtin.transcript if assignment.agent.kind == "anthropic" else outside.transcript
            prompt = assignment.prompt
            opening = [
                Passage(speaker="system", text=prompt.system),
                Passage(speaker="user", text=prompt.user),
            ]
            yield from (
                passage.but(text=redact(plain(passage.text))) for passage in chain(opening, read(journal))
            )
