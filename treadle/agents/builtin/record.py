"""What the built-in agent keeps in the journal. Each piece is written once; conversations are rebuilt."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from treadle.agents.models.failures import Failure
from treadle.core.prices import Terms
from treadle.protocol.drops import Drop
from treadle.protocol.spend import Usage
from treadle.protocol.value import Value
from treadle.storage.journal import Journal
from treadle.storage.meter import Reservation


class _Block(Value):
    echo: dict[str, JsonValue] = {}
    """What an OpenAI-style API wants back with the block, as it gave it."""


class Text(_Block):
    type: Literal["text"] = "text"
    text: str


class Thinking(_Block):
    type: Literal["thinking"] = "thinking"
    thinking: str
    signature: str = ""


class RedactedThinking(_Block):
    type: Literal["redacted_thinking"] = "redacted_thinking"
    data: str


class ToolUse(_Block):
    type: Literal["tool_use"] = "tool_use"
    id: str
    name: str
    input: dict[str, JsonValue]
    garbled: str = ""
    """What the model gave for the input, where that was no JSON object."""


Block = Annotated[Text | Thinking | RedactedThinking | ToolUse, Field(discriminator="type")]


class Answer(Value):
    blocks: tuple[Block, ...]
    stop_reason: str
    """In the words of the Messages API, whichever API answered."""
    explanation: str = ""
    """Why the model refused, where the provider says."""

    @property
    def calls(self) -> list[ToolUse]:
        return [block for block in self.blocks if isinstance(block, ToolUse)]

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Text)).strip()

    def cut_short(self, call: ToolUse) -> bool:
        """Half an input is closed into valid JSON, so only the stop reason tells."""
        return self.stop_reason == "max_tokens" and call == self.blocks[-1]


class SentCall(Value):
    step: int
    number: int
    notice: str
    """What treadle told the model with this request, after the tool results."""
    warned: bool = False
    """The notice says that the iteration is about to end."""
    blind: bool = False
    """The images of the step before were left out, since the server refused them."""
    gone: tuple[str, ...] = ()
    """The notice says that the servers in these sandboxes have ended."""
    reservation: Reservation
    outcome: Answer | Failure
    usage: Usage | None
    """As far as the provider reported it."""
    terms: Terms = Terms()
    duration_s: float


class Image(Value):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str
    """In base64."""

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class ToolResult(Value):
    text: str
    images: tuple[Image, ...] = ()
    resident: str = ""
    """The sandbox in which the call left a server running."""
    failed: bool = False
    gate: Literal["allowed", "approved", "denied", "invalid"] = "allowed"
    rule: str | None = None
    actor: str = "agent"
    duration_s: float = 0
    tree: str | None = None
    """The files as the call left them, where it could have changed any."""
    drops: tuple[Drop, ...] = ()
    """The first few changes in `tree` that will not reach the branch."""


class AnsweredStep(Value):
    """An answered model call, and the results so far of the tool calls in it."""

    sent: SentCall
    answer: Answer
    results: tuple[ToolResult, ...]


def call_key(step: int, number: int) -> str:
    return f"model/{step}/{number}"


def result_key(step: int, index: int) -> str:
    return f"tool/{step}/{index}"


def answer_to(journal: Journal, step: int) -> Answer:
    sent_calls = journal.all(f"model/{step}/", SentCall).values()
    return next(sent.outcome for sent in sent_calls if isinstance(sent.outcome, Answer))


def failures_at(journal: Journal, step: int) -> list[SentCall]:
    return [
        sent for sent in journal.all(f"model/{step}/", SentCall).values() if isinstance(sent.outcome, Failure)
    ]


def steps_of(journal: Journal) -> list[AnsweredStep]:
    steps = []
    results = journal.all("tool/", ToolResult)
    for sent in journal.all("model/", SentCall).values():
        if isinstance(answer := sent.outcome, Answer):
            keys = [result_key(sent.step, index) for index in range(len(answer.calls))]
            known = tuple(results[key] for key in keys if key in results)
            steps.append(AnsweredStep(sent=sent, answer=answer, results=known))
    return steps
