"""What the built-in agent keeps in the journal. Each piece is written once; conversations are rebuilt."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from treadle.core.ending import Ending
from treadle.core.spend import Usage
from treadle.core.value import Value
from treadle.workspace.journal import Journal
from treadle.workspace.meter import Reservation


class Text(Value):
    type: Literal["text"] = "text"
    text: str


class Thinking(Value):
    type: Literal["thinking"] = "thinking"
    thinking: str
    signature: str = ""


class RedactedThinking(Value):
    type: Literal["redacted_thinking"] = "redacted_thinking"
    data: str


class ToolUse(Value):
    type: Literal["tool_use"] = "tool_use"
    id: str
    name: str
    input: dict[str, JsonValue]


Block = Annotated[Text | Thinking | RedactedThinking | ToolUse, Field(discriminator="type")]


class Answer(Value):
    blocks: tuple[Block, ...]
    stop_reason: str
    explanation: str = ""
    """Why the model refused, where the provider says."""

    @property
    def calls(self) -> list[ToolUse]:
        return [block for block in self.blocks if isinstance(block, ToolUse)]

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Text)).strip()

    def cut_short(self, call: ToolUse) -> bool:
        """The SDK closes half an input into valid JSON, so only the stop reason tells."""
        return self.stop_reason == "max_tokens" and call == self.blocks[-1]


class Failure(Value):
    cause: str
    maybe_billed: bool = False
    retry_after: float = 0
    ending: Ending | None = None
    """Set where trying again cannot help."""


class Attempt(Value):
    step: int
    number: int
    notice: str
    """What treadle told the model with this request, after the tool results."""
    warned: bool = False
    """The notice says that the iteration is about to end."""
    reservation: Reservation
    outcome: Answer | Failure
    usage: Usage | None
    """As far as the provider reported it."""
    duration_s: float


class Snapshot(Value):
    tree: str


class ToolResult(Value):
    text: str
    failed: bool = False
    gate: Literal["allowed", "approved", "denied", "invalid"] = "allowed"
    rule: str | None = None
    actor: str = "agent"
    duration_s: float = 0
    tree: str | None = None
    """The files as the call left them, where it could have changed any."""


class Turn(Value):
    """An answered model call, and the results so far of the tool calls in it."""

    attempt: Attempt
    answer: Answer
    results: tuple[ToolResult, ...]


def attempt_key(step: int, number: int) -> str:
    return f"model/{step}/{number}"


def result_key(step: int, index: int) -> str:
    return f"tool/{step}/{index}"


def answer_to(journal: Journal, step: int) -> Answer:
    attempts = journal.all(f"model/{step}/", Attempt).values()
    return next(attempt.outcome for attempt in attempts if isinstance(attempt.outcome, Answer))


def turns_of(journal: Journal) -> list[Turn]:
    turns = []
    results = journal.all("tool/", ToolResult)
    for attempt in journal.all("model/", Attempt).values():
        if isinstance(answer := attempt.outcome, Answer):
            keys = [result_key(attempt.step, index) for index in range(len(answer.calls))]
            known = tuple(results[key] for key in keys if key in results)
            turns.append(Turn(attempt=attempt, answer=answer, results=known))
    return turns
