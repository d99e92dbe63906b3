"""An iteration's whole transcript, whichever agent ran it, made safe to show."""

import json
from collections.abc import Iterator

from treadle.agents.builtin.record import SentCall, Text, Thinking, ToolResult, ToolUse, result_key
from treadle.agents.models.failures import Failure
from treadle.agents.outside.trace import Passage, kept_by
from treadle.core.assignment import Assignment
from treadle.protocol.text import plain
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal, journals_of
from treadle.storage.secrets import redact

_TITLES = {
    "plan": "The planner's transcript",
    "test": "The test writer's transcript",
    "work": "The agent's transcript",
    "review": "The reviewer's transcript",
}


class TurnTranscript(Value):
    title: str
    passages: tuple[Passage, ...]


def turns_of(folder: RunFolder, iteration: int) -> list[TurnTranscript]:
    """The work, and then its review, as far as each has come."""
    turns = []
    # The journals that a process shares are not for threads.
    for journal in (Journal(shared.directory) for shared in journals_of(folder, iteration)):
        if assignment := journal.get("assignment", Assignment):
            title = _TITLES[assignment.role] + (f", try {n}" if (n := assignment.try_number) else "")
            turns.append(TurnTranscript(title=title, passages=tuple(transcript(journal))))
    return turns


def transcript_of(folder: RunFolder, iteration: int) -> Iterator[Passage]:
    for turn in turns_of(folder, iteration):
        yield from turn.passages


def transcript(journal: Journal) -> list[Passage]:
    """The prompt, and then each call of the built-in agent, or the last attempt of an outside one."""
    passages = []
    if assignment := journal.get("assignment", Assignment):
        prompt = assignment.prompt
        passages += [Passage(speaker="system", text=prompt.system), Passage(speaker="user", text=prompt.user)]
    for sent in journal.all("model/", SentCall).values():
        passages += (passage for passage in _passages(journal, sent) if passage.text.strip())
    if kept := kept_by(journal):
        passages += kept.passages
    return [passage.but(text=redact(plain(passage.text))) for passage in passages]


def _passages(journal: Journal, sent: SentCall) -> Iterator[Passage]:
    if isinstance(sent.outcome, Failure):
        yield Passage(speaker="system", text=sent.outcome.cause)
        return
    yield Passage(speaker="user", text=sent.notice)
    for block in sent.outcome.blocks:
        if isinstance(block, Thinking):
            yield Passage(speaker="thinking", text=block.thinking)
        elif isinstance(block, Text):
            yield Passage(speaker="agent", text=block.text)
    for index, call in enumerate(sent.outcome.calls):
        yield Passage(speaker="tool_call", text=_in_full(call))
        if result := journal.get(result_key(sent.step, index), ToolResult):
            yield Passage(speaker="tool_result", text=result.text)


def _in_full(call: ToolUse) -> str:
    fields = (f"{name}: {v if isinstance(v, str) else json.dumps(v)}" for name, v in call.input.items())
    return "\n".join([call.name, *fields, call.garbled]).rstrip("\n")
