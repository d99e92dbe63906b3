"""What one agent is asked to do in one iteration."""

from typing import Literal

from treadle.core.spend import Allowance
from treadle.core.value import Value
from treadle.prd.schema import Agent

Role = Literal["work", "review"]


class Prompt(Value):
    system: str
    """The same for every iteration of a run, so that it can be cached."""
    user: str

    @property
    def text(self) -> str:
        return f"{self.system}\n\n{self.user}"


class Assignment(Value):
    iteration: int
    role: Role = "work"
    lane: int = 0
    task_id: str | None = None
    agent: Agent
    prompt: Prompt
    allowance: Allowance
