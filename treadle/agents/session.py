"""Everything an agent needs during one iteration."""

from dataclasses import dataclass
from datetime import UTC, datetime

from treadle.core.assignment import Assignment
from treadle.core.note import Note
from treadle.core.value import Value
from treadle.prd.schema import Prd
from treadle.workspace.copies import WorkingCopy
from treadle.workspace.folder import RunFolder
from treadle.workspace.journal import Journal
from treadle.workspace.meter import Meter


class _Said(Value):
    text: str


@dataclass(frozen=True)
class Session:
    folder: RunFolder
    prd: Prd
    assignment: Assignment
    copy: WorkingCopy
    journal: Journal
    meter: Meter
    deadline: datetime
    """When the iteration's time is up."""

    @property
    def seconds_left(self) -> float:
        return (self.deadline - datetime.now(UTC)).total_seconds()

    @property
    def key(self) -> str:
        """Unique to this iteration and role, and the same after a crash: a prefix for event keys."""
        return self.journal.directory.name

    def hand_off(self, note: Note) -> None:
        self.journal.put("note", note)

    def said(self, text: str) -> None:
        """Keep the agent's latest words: they are the summary if it hands off no note."""
        self.journal.put("said", _Said(text=text))


def note_of(journal: Journal) -> Note:
    """The agent's note, or one made of its last words."""
    note = journal.get("note", Note) or Note()
    said = journal.get("said", _Said)
    return note if note.summary or said is None else note.model_copy(update={"summary": said.text})
