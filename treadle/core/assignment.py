"""What one agent is asked to do in one iteration."""

from pydantic import JsonValue

from treadle.prd.schema import Agent
from treadle.protocol.keys import RoleName
from treadle.protocol.spend import Allowance
from treadle.protocol.value import Value


class McpTool(Value):
    name: str
    """What the model calls it."""
    server: str
    tool: str
    """What its server calls it."""
    description: str
    input_schema: dict[str, JsonValue]
    read_only: bool = False
    """By its server's own account."""

    @property
    def definition(self) -> dict[str, JsonValue]:
        return {"name": self.name, "description": self.description, "input_schema": self.input_schema}


class Prompt(Value):
    system: str
    """The same for every iteration of a run, so that it can be cached."""
    user: str
    answers: tuple[str, ...] = ()
    """The fields of its role's handoff, beside the status and the summary."""
    offers_setup: bool = False
    """The built-in agent gets the tool that runs `setup`."""
    mcp_tools: tuple[McpTool, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.system}\n\n{self.user}"


class Assignment(Value):
    iteration: int
    role: RoleName = "work"
    lane: int = 0
    try_number: int | None = None
    """None where the iteration has only one."""
    task_id: str | None = None
    agent: Agent
    prompt: Prompt
    allowance: Allowance
    patience: float = 0
    """The agent's, where no other can take over."""
