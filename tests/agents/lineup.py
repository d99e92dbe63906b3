"""The agents that the conformance suite runs: every kind, and for `acp` the manual's own recipes."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.manual import blocks, section
from treadle.agents.kinds import KINDS
from treadle.agents.outside.products import product_of


@dataclass(frozen=True)
class Entrant:
    agent: dict
    provider: str
    program: str | None = None
    files: dict = field(default_factory=dict)

    @property
    def is_builtin(self):
        return KINDS[self.agent["kind"]].builtin

    @property
    def obeys_rules(self):
        return self.is_builtin or self.agent["kind"] == "acp"


def _opencode(recipe):
    """Reading its own list of every model would double the time that it takes to start."""
    model = {"id": recipe["model"], "name": "Sonnet", "limit": {"context": 1_000_000, "output": 128_000}}
    provider = {
        "id": "anthropic",
        "name": "Anthropic",
        "env": ["ANTHROPIC_API_KEY"],
        "npm": "@ai-sdk/anthropic",
    }
    models = json.dumps({"anthropic": provider | {"models": {recipe["model"]: model | {"tool_call": True}}}})
    command = f'export OPENCODE_MODELS_PATH="$PWD/models.json"\n{recipe["command"]}'
    return Entrant(recipe | {"command": command}, "anthropic", "opencode", {"models.json": models})


_OPENCODE, _CODEX_ACP = (
    yaml.safe_load(recipe)["agent"] for recipe in blocks(section("docs/agents.md", "ACP agents"), "yaml")
)
_TINY_AGENT = {"agent.py": Path(__file__).with_name("tiny_agent.py").read_text()}

LINEUP = {
    **{
        name: Entrant({"kind": name}, kind.provider, (product := product_of(kind)) and product.program)
        for name, kind in KINDS.items()
        if not kind.runs_command
    },
    "command": Entrant({"kind": "command", "command": "python -I agent.py"}, "anthropic", files=_TINY_AGENT),
    "opencode": _opencode(_OPENCODE),
    "codex-acp": Entrant(_CODEX_ACP, "openai", "codex-acp"),
}
