"""The one gate that every tool call passes: known tool, valid input, stop marker, then the PRD's policy."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treadle.agents.builtin.approval import shown_whole
from treadle.agents.builtin.record import Answer, ToolResult, ToolUse
from treadle.agents.builtin.toolbox import Bash, Editor, InvalidCall, Setup, Tool, parse
from treadle.agents.policy import Ruling, rule_on_file, rule_on_line
from treadle.agents.session import Session
from treadle.protocol.steps import Decision, ShownCall
from treadle.storage.stop_marker import raise_if_stopped


@dataclass(frozen=True)
class Admitted:
    tool: Tool
    gate: Literal["allowed", "approved"]
    rule: str | None
    actor: str = "agent"


@dataclass(frozen=True)
class Held:
    """A person must decide."""

    rule: str
    shown: ShownCall


def admit(
    session: Session, answer: Answer, call: ToolUse, decision: Decision | None
) -> Admitted | Held | ToolResult:
    """A call that is turned away gets its result here."""
    try:
        if answer.cut_short(call):
            raise InvalidCall("The output limit cut this call off. Do it in smaller pieces.")
        tool = parse(call)
        if isinstance(tool, Setup) and not session.assignment.prompt.offers_setup:
            raise InvalidCall("There is no tool 'setup' here.")
    except InvalidCall as fault:
        return ToolResult(text=f"Not run. {fault}", failed=True, gate="invalid")
    raise_if_stopped(session.folder)
    if isinstance(tool, Editor) and tool.command != "view" and not session.may_write:
        return _denied(f"A {session.assignment.role} changes no files.", rule=None)
    ruling = _ruling(session, tool)
    if ruling.rule is None or ruling.action == "allow":
        return Admitted(tool, "allowed", ruling.rule)
    if ruling.action == "deny":
        return _denied(f"The rule `{ruling.rule}` forbids it.", ruling.rule)
    if decision is None:
        assert isinstance(tool, Bash | Editor)
        try:
            return Held(ruling.rule, shown_whole(tool))
        except InvalidCall as fault:
            return ToolResult(text=f"Not run. {fault}", failed=True, gate="denied", rule=ruling.rule)
    if decision.approved:
        return Admitted(tool, "approved", ruling.rule, decision.actor)
    return _denied(
        f"The rule `{ruling.rule}` asks for approval, and none was given.", ruling.rule, decision.actor
    )


def _ruling(session: Session, tool: Tool) -> Ruling:
    if isinstance(tool, Bash):
        return rule_on_line(session.prd.policy, tool.command)
    if isinstance(tool, Editor):
        root = session.copy.root
        path = Path(session.box.own(os.path.normpath(session.box.start / tool.path)))
        name = path.relative_to(root) if path.is_relative_to(root) else path
        return rule_on_file(session.prd.policy, "view" if tool.command == "view" else "edit", str(name))
    return Ruling()


def _denied(why: str, rule: str | None, actor: str = "agent") -> ToolResult:
    text = f"Not run. {why} Do not work around this: go on without it, or hand off as blocked."
    return ToolResult(text=text, failed=True, gate="denied", rule=rule, actor=actor)
