"""The tools that the model is offered. Each class is a tool's input; its docstring is read by the model.

All are described in full, none by one of Anthropic's tool types, so any Messages-compatible server can offer
them, and their size in tokens is bounded by their size in bytes.
"""

import inspect
import json
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema

from treadle.agents.builtin.record import ToolUse
from treadle.agents.outside.handoff_file import tidied
from treadle.core.assignment import McpTool, Prompt
from treadle.prompts.roles import ROLES
from treadle.protocol.handoff import AskedChange, Choice, Handoff, Lesson, PlannedTask
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.secrets import safe_line


class Bash(Value):
    """Run a command in the working folder. Each call is a fresh shell with no terminal or input:
    cd and variables do not carry over, and every process ends with the call, unless it is in the
    background. Files in $TMPDIR last for this iteration. Long output loses its middle."""

    command: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    timeout: float = Field(default=600, gt=0, description="In seconds.")
    background: bool = Field(
        default=False,
        description="For a server: it runs on, and later calls can reach it until your turn ends.",
    )


class Editor(Value):
    """View, create and edit text files. view: numbered lines, a folder's entries, or an image.
    create: write file_text. str_replace: replace old_str, which must occur exactly once, with new_str.
    insert: put insert_text after line insert_line (0 is the top)."""

    command: Literal["view", "create", "str_replace", "insert"]
    path: str = Field(min_length=1, description="Absolute, or relative to the working folder.")
    view_range: list[int] | None = Field(
        default=None, min_length=2, max_length=2, description="First and last line, from 1; -1 is the end."
    )
    file_text: str | None = None
    old_str: str | None = Field(default=None, min_length=1)
    new_str: str | None = None
    insert_line: int | None = None
    insert_text: str | None = None

    @model_validator(mode="after")
    def _has_what_its_command_needs(self) -> Self:
        needed = {
            "create": ["file_text"],
            "str_replace": ["old_str"],
            "insert": ["insert_line", "insert_text"],
        }
        if missing := [name for name in needed.get(self.command, []) if getattr(self, name) is None]:
            raise ValueError(f"{self.command} needs {' and '.join(missing)}")
        return self


class HandoffTool(Value):
    """Give your answer to the loop, as "Your handoff" in your instructions says. A later call replaces an
    earlier one."""

    # What each means depends on the role, so the role's template says it.
    status: Literal["done", "continue", "blocked"]
    summary: str = Field(min_length=1)
    failed: str = ""
    next: str = ""
    questions: list[str] = Field(default_factory=list)
    decisions: list[Choice] = Field(default_factory=list)
    test_changes: list[AskedChange] = Field(default_factory=list)
    tasks: list[PlannedTask] = Field(default_factory=list)
    assumptions: list[str] = Field(default_factory=list)
    checks: list[str] = Field(default_factory=list)
    dispute: str = Field(default="", description="Leave it out, unless your task says how to use it.")
    remember: list[Lesson] = Field(default_factory=list)
    forget: list[int] = Field(default_factory=list)

    @property
    def handoff(self) -> Handoff:
        return Handoff.model_validate(tidied(self.model_dump()))


class Setup(Value):
    """Install the project's dependencies anew, after you have changed a manifest. Your changes and $TMPDIR
    stay; ignored files and your own git commits do not."""


class McpCall(Value):
    """Its server checks the arguments."""

    tool: McpTool
    arguments: dict[str, JsonValue]


Tool = Bash | Editor | HandoffTool | Setup | McpCall
_TOOLS: dict[str, type[Tool]] = {"bash": Bash, "str_replace_based_edit_tool": Editor, "handoff": HandoffTool}


class InvalidCall(Exception):
    """Its text tells the model what to mend."""


def parse(call: ToolUse, mcp_tools: Sequence[McpTool] = ()) -> Tool:
    if offered := next((tool for tool in mcp_tools if tool.name == call.name), None):
        return McpCall(tool=offered, arguments=call.input)
    if call.name == "setup":
        return Setup()
    if call.name not in _TOOLS:
        names = ", ".join([*_TOOLS, *(tool.name for tool in mcp_tools)])
        raise InvalidCall(f"There is no tool {one_line(call.name)!r}. The tools are {names}.")
    try:
        return _TOOLS[call.name].model_validate(call.input)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, e['loc'])) or 'input'}: {e['msg']}" for e in error.errors()[:5]]
        raise InvalidCall(f"The input is not valid. {'; '.join(faults)}.") from None


def label_of(call: ToolUse) -> str:
    """The call in one redacted line."""
    if call.name.startswith("mcp__"):
        return safe_line(
            f"{call.name.replace('__', ' ', 2)} {json.dumps(call.input, ensure_ascii=False)}", 120
        )
    try:
        tool = parse(call)
    except InvalidCall:
        label = f"{call.name} (not valid)"
    else:
        match tool:
            case Bash():
                # Joined by spaces, the lines after a comment would read as part of it.
                label = "$ " + tool.command.strip().replace("\n", " ↵ ") + " &" * tool.background
            case Editor():
                label = f"{tool.command} {tool.path}"
            case Setup():
                label = "setup"
            case HandoffTool():
                label = f"handoff ({tool.status}): {tool.summary}"
    return safe_line(label, 120)


class _TerseSchema(GenerateJsonSchema):
    """Leaves out what only costs tokens, or what local servers cannot turn into a grammar."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "string"}

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return (
            super().default_schema(schema) if schema.get("default") else self.generate_inner(schema["schema"])
        )


@cache
def _definition(name: str, tool: type[Tool], answers: tuple[str, ...]) -> dict[str, Any]:
    """A role is offered no field of another's handoff."""
    schema = tool.model_json_schema(schema_generator=_TerseSchema)
    del schema["title"], schema["description"]
    for field in {field for role in ROLES.values() for field in role.answers} - set(answers):
        schema["properties"].pop(field, None)
    used = {key: one for key, one in schema.pop("$defs", {}).items() if f'/{key}"' in json.dumps(schema)}
    description = " ".join((inspect.getdoc(tool) or "").split())
    return {
        "name": name,
        "description": description,
        "input_schema": schema | ({"$defs": used} if used else {}),
    }


def definitions_for(prompt: Prompt) -> list[dict[str, Any]]:
    tools = _TOOLS | ({"setup": Setup} if prompt.offers_setup else {})
    return [_definition(name, tool, prompt.answers) for name, tool in tools.items()] + [
        tool.definition for tool in prompt.mcp_tools
    ]
