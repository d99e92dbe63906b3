"""What each of the built-in agent's calls passes: a known tool, valid input, then the policy gate."""

import json
from dataclasses import dataclass

from treadle.agents.builtin.record import Answer, ToolResult, ToolUse
from treadle.agents.builtin.toolbox import Bash, Editor, InvalidCall, McpCall, Setup, Tool, parse
from treadle.agents.gate import Clearance, Held, Wish, judge, shown_path
from treadle.agents.session import Session
from treadle.protocol.steps import Decision


@dataclass(frozen=True)
class Admitted:
    tool: Tool
    clearance: Clearance


def admit(
    session: Session, answer: Answer, call: ToolUse, decision: Decision | None
) -> Admitted | Held | ToolResult:
    """A call that is turned away gets its result here."""
    try:
        if answer.cut_short(call):
            raise InvalidCall("The output limit cut this call off. Do it in smaller pieces.")
        if call.garbled:
            raise InvalidCall("The arguments were not a valid JSON object.")
        tool = parse(call, session.assignment.prompt.mcp_tools)
        if isinstance(tool, Setup) and not session.assignment.prompt.offers_setup:
            raise InvalidCall("There is no tool 'setup' here.")
    except InvalidCall as fault:
        return ToolResult(text=f"Not run. {fault}", failed=True, gate="invalid")
    judged = judge(session, wish_of(tool), decision)
    if isinstance(judged, Held):
        return judged
    if judged.gate == "denied":
        return ToolResult(
            text=judged.refusal, failed=True, gate="denied", rule=judged.rule, actor=judged.actor
        )
    return Admitted(tool, judged)


def wish_of(tool: Tool) -> Wish:
    match tool:
        case Bash():
            return Wish("bash", tool.command)
        case Editor(command="view"):
            return Wish("editor", f"view {shown_path(tool.path)}", views=(tool.path,))
        case Editor():
            return Wish("editor", _edit(tool), edits=(tool.path,))
        case McpCall():
            words = ("mcp", tool.tool.server, tool.tool.tool)
            arguments = json.dumps(tool.arguments, indent=1, ensure_ascii=False)
            return Wish("other", f"{' '.join(words)} {arguments}", words=words)
    # No rule is about treadle's own tools.
    return Wish("other", "")


def _edit(tool: Editor) -> str:
    path = shown_path(tool.path)
    if tool.command == "create":
        return f"create or overwrite {path}{_marked('+', tool.file_text)}"
    if tool.command == "str_replace":
        return f"replace in {path}{_marked('-', tool.old_str)}{_marked('+', tool.new_str)}"
    added = _marked("+", (tool.insert_text or "").removesuffix("\n")) or "\n+"
    return f"insert after line {tool.insert_line} of {path}{added}"


def _marked(sign: str, text: str | None) -> str:
    return "".join(f"\n{sign}{line}" for line in text.split("\n")) if text else ""
