"""What an outside agent is seen to do: live as events, and afterwards as a transcript."""

import itertools
import time
from collections import deque
from typing import Literal

from treadle.agents.gate import Clearance
from treadle.agents.session import Session
from treadle.protocol.events import Event, Step, ToolCall
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.files import load, save
from treadle.storage.journal import Journal
from treadle.storage.secrets import safe_line, safe_text
from treadle.storage.slow_commands import note_duration

_KEPT_PASSAGES = 400
_PASSAGE_LENGTH = 2_000
_LIVE = "transcript-so-far.json"
_SECONDS_BETWEEN_SHOWINGS = 0.5

Speaker = Literal["system", "user", "thinking", "agent", "tool_call", "tool_result"]


class Passage(Value):
    """One piece of what was said and done in an iteration, for people to read."""

    speaker: Speaker
    text: str


class Transcript(Value):
    passages: tuple[Passage, ...]


def kept_by(journal: Journal) -> Transcript | None:
    """Of the attempt that is under way, or else of the last one."""
    return load(journal.directory / _LIVE, Transcript) or journal.get("outside", Transcript)


class Trace:
    def __init__(self, session: Session, attempt: str) -> None:
        self.session = session
        self.attempt = attempt
        """Tells this attempt from one that a crash cut off."""
        self._keys = (f"{session.key}/outside/{attempt}/{number}" for number in itertools.count())
        self._passages: deque[Passage] = deque(maxlen=_KEPT_PASSAGES)
        self._dropped = False
        self._tools: dict[str, tuple[str, str, float]] = {}
        self.last_words = ""
        self.so_far = ""
        """Output that is still coming, and is no passage yet."""
        self._shown: object = (None, "")
        self._shown_at = 0.0

    def emit(self, event: Event) -> None:
        emit(self.session.folder, next(self._keys), event)

    def step(self, text: str) -> None:
        self.emit(
            Step(
                iter=self.session.assignment.iteration,
                try_number=self.session.assignment.try_number,
                text=safe_line(text, 200),
            )
        )

    def keep(self, speaker: Speaker, text: str, limit: int = _PASSAGE_LENGTH) -> None:
        self._dropped |= len(self._passages) == _KEPT_PASSAGES
        self._passages.append(Passage(speaker=speaker, text=safe_text(text, limit)))

    def said(self, text: str) -> None:
        if text.strip():
            self.last_words = safe_text(text.strip(), 4 * _PASSAGE_LENGTH)
            self.keep("agent", text)
            self.step(text)

    def tool_started(self, call: str, tool: str, label: str) -> None:
        if call not in self._tools:
            self._tools[call] = (tool, label[:20_000], time.monotonic())
            self.keep("tool_call", f"{tool}: {label}")
            self.step(f"{tool}: {label}")

    def tool_ended(self, call: str, output: str, *, failed: bool, clearance: Clearance | None = None) -> None:
        if call not in self._tools:
            return
        tool, label, started = self._tools.pop(call)
        self.keep("tool_result", output)
        note_duration(self.session.folder, time.monotonic() - started)
        clearance = clearance or Clearance()
        self.emit(
            ToolCall(
                iter=self.session.assignment.iteration,
                try_number=self.session.assignment.try_number,
                role=self.session.assignment.role,
                tool=safe_line(tool, 80),
                label=safe_line(label, 200),
                gate=clearance.gate,
                rule=clearance.rule,
                actor=clearance.actor,
                failed=failed,
                duration_s=round(time.monotonic() - started, 3),
            )
        )

    def show(self) -> None:
        """Let people read along. It may be called at any rate."""
        latest = (self._passages[-1] if self._passages else None, self.so_far)
        if latest != self._shown and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_SHOWINGS:
            coming = [Passage(speaker="agent", text=self.so_far)] if self.so_far else []
            save(self.session.journal.directory / _LIVE, self._transcript(*coming))
            self._shown, self._shown_at = latest, time.monotonic()

    def save(self) -> None:
        self.session.journal.put("outside", self._transcript())
        (self.session.journal.directory / _LIVE).unlink(missing_ok=True)
        self.session.said(self.last_words)

    def _transcript(self, *more: Passage) -> Transcript:
        gap = Passage(speaker="system", text=f"Only the last {_KEPT_PASSAGES} passages are kept.")
        return Transcript(passages=(*([gap] if self._dropped else []), *self._passages, *more))
