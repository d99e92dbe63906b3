"""The built-in agent's conversation, for people to read."""

import json
from collections.abc import Iterator

from treadle.agents.builtin.record import Attempt, Failure, Text, Thinking, ToolResult, ToolUse, result_key
from treadle.core.text import plain
from treadle.core.transcript import Passage
from treadle.workspace.journal import Journal
from treadle.workspace.secrets import redact


def transcript(journal: Journal) -> Iterator[Passage]:
    """All that followed the prompt, failed attempts included."""
    for attempt in journal.all("model/", Attempt).values():
        for passage in _passages(journal, attempt):
            if passage.text.strip():
                yield Passage(speaker=passage.speaker, text=redact(plain(passage.text)))


def _passages(journal: Journal, attempt: Attempt) -> Iterator[Passage]:
    if isinstance(attempt.outcome, Failure):
        yield Passage(speaker="system", text=attempt.outcome.cause)
        return
    yield Passage(speaker="user", text=attempt.notice)
    for block in attempt.outcome.blocks:
        if isinstance(block, Thinking):
            yield Passage(speaker="thinking", text=block.thinking)
        elif isinstance(block, Text):
            yield Passage(speaker="agent", text=block.text)
    for index, call in enumerate(attempt.outcome.calls):
        yield Passage(speaker="tool_call", text=_in_full(call))
        if result := journal.get(result_key(attempt.step, index), ToolResult):
            yield Passage(speaker="tool_result", text=result.text)


def _in_full(call: ToolUse) -> str:
    fields = (f"{name}: {v if isinstance(v, str) else json.dumps(v)}" for name, v in call.input.items())
    return "\n".join([call.name, *fields])
