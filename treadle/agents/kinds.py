"""Every kind of agent. A new kind is a row here, and for an outside agent the `Program` that it names.

The PRD's schema reads this table, and the other layers reach it by `Agent.traits`. So it imports nothing of
treadle, and names each class in text.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Kind:
    provider: Literal["anthropic", "openai"] | None
    """Whose key it needs. None where the user's `command` chooses, as it does the model."""
    default_model: str | None = None
    program: str | None = None
    """None for the built-in agent."""

    @property
    def builtin(self) -> bool:
        return self.program is None

    @property
    def runs_command(self) -> bool:
        return self.provider is None


KINDS = {
    "anthropic": Kind("anthropic", "sonnet"),
    "openai": Kind("openai", "sol"),
    "claude-code": Kind("anthropic", "sonnet", program="treadle.agents.outside.claude_code:ClaudeCode"),
    "codex": Kind("openai", "sol", program="treadle.agents.outside.codex:Codex"),
    "command": Kind(None, program="treadle.agents.outside.command:CommandAgent"),
    "acp": Kind(None, program="treadle.agents.outside.acp.agent:AcpAgent"),
}
