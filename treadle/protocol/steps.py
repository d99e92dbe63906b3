"""What the built-in agent's steps tell the iteration workflow. The transcript stays in the journal."""

from datetime import datetime
from typing import Literal, Self

from treadle.protocol.ending import Ending
from treadle.protocol.text import one_line
from treadle.protocol.value import Value

LONGEST_BACK_OFF = 60
MOST_STEPS = 300
"""An iteration ends cleanly after this many model calls."""


class ModelStep(Value):
    """With no field set, the model is simply called again."""

    tool_calls: tuple[str, ...] = ()
    """A short, redacted label for each tool call to run next, in order."""
    retry_after: float | None = None
    """The call failed and may be tried again: the provider's wait in seconds, or 0 if it named none."""
    failure: str = ""
    ending: Ending | None = None
    """With `tool_calls`, it takes effect once they have run."""


class Stride(Value):
    """Where a series of steps stopped: at the turn's end, or at a wait, which is the workflow's to keep."""

    step: int
    answer: ModelStep | None = None
    """That step's, if it has one."""
    index: int = 0
    """The first of its tool calls that has not run."""


class ShownCall(Value):
    """A tool call, as whoever decides on it sees it."""

    tool: Literal["bash", "editor", "other"] = "bash"
    label: str = ""
    """One line, for lists."""
    command: str = ""
    """The command or the edit, with its line breaks. Only its start, unless it is `whole`."""
    whole: bool = False

    @property
    def lines(self) -> list[str]:
        return (self.command or self.label).split("\n")

    def cut_to(self, length: int) -> Self:
        return self if len(self.command) <= length else self.but(command=self.command[:length], whole=False)


class ApprovalRequest(ShownCall):
    id: str
    timeout: float
    turn: str = ""
    """The id of the workflow that waits."""
    iter: int = 0
    task: str = ""
    """Its title."""
    rule: str = ""
    expires_at: datetime | None = None


class Decision(Value):
    """A person's answer to an approval request, or the timeout's."""

    request: str
    approved: bool
    actor: str


def actor_of(given: object) -> str:
    """Who a signal says that it is from."""
    return one_line(str(given or "a Temporal signal"), 100)


class ToolStep(Value):
    approval: ApprovalRequest | None = None
    """The call did not run: it waits for a decision."""
    ending: Ending | None = None
