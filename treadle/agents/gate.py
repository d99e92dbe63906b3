"""The one policy gate, for the built-in agent's tool calls and an ACP agent's requests for permission.

A person who must approve a call is shown all of it, or it is not put to them.
"""

import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from treadle.agents.policy import Ruling, rule_on_call, rule_on_file, rule_on_line, strictest
from treadle.agents.session import Session
from treadle.protocol.events import ApprovalRequested
from treadle.protocol.steps import ApprovalRequest, Decision, ShownCall
from treadle.protocol.text import visible
from treadle.storage.event_log import emit
from treadle.storage.secrets import redact, safe_line
from treadle.storage.stop_marker import raise_if_stopped

MOST_CHARACTERS = 16_000
MOST_LINES = 500
_COMMAND_IN_HISTORY = 2_000
_MEANS_SOMETHING_TO_A_SHELL = re.compile(r"[\s;&|$`()<>]")


@dataclass(frozen=True)
class Wish:
    """A tool call, in the terms of the PRD's rules."""

    tool: Literal["bash", "editor", "other"]
    text: str
    """All of it, as a person would be shown it. For `bash`, the command."""
    views: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    """What a rule calls any other tool, such as `mcp docs search`."""


@dataclass(frozen=True)
class Clearance:
    gate: Literal["allowed", "approved", "denied"] = "allowed"
    rule: str | None = None
    actor: str = "agent"
    refusal: str = ""
    """What to tell the agent of a denial."""


@dataclass(frozen=True)
class Held:
    """A person must decide."""

    rule: str
    shown: ShownCall


class CannotBeShown(Exception):
    """Its text tells the model what to mend."""


def judge(session: Session, wish: Wish, decision: Decision | None = None) -> Clearance | Held:
    raise_if_stopped(session.folder)
    if wish.edits and not session.may_write:
        return _denied(f"A {session.assignment.role} changes no files.", rule=None)
    ruling = ruling_on(session, wish)
    if ruling.rule is None or ruling.action == "allow":
        return Clearance("allowed", ruling.rule)
    if ruling.action == "deny":
        return _denied(f"The rule `{ruling.rule}` forbids it.", ruling.rule)
    if decision is None:
        try:
            return Held(ruling.rule, shown_whole(wish))
        except CannotBeShown as fault:
            return Clearance("denied", ruling.rule, refusal=f"Not run. {fault}")
    if decision.approved:
        return Clearance("approved", ruling.rule, decision.actor)
    return _denied(
        f"The rule `{ruling.rule}` asks for approval, and none was given.", ruling.rule, decision.actor
    )


def ruling_on(session: Session, wish: Wish) -> Ruling:
    policy = session.prd.policy
    if wish.tool == "bash":
        return rule_on_line(policy, wish.text)
    if wish.tool == "other":
        return rule_on_call(policy, wish.words, wish.text)
    views = [rule_on_file(policy, "view", name_in_copy(session, path)) for path in wish.views]
    return strictest(
        views + [rule_on_file(policy, "edit", name_in_copy(session, path)) for path in wish.edits]
    )


def name_in_copy(session: Session, path: str) -> str:
    """From the working copy's root, or absolute for a file outside it."""
    root, found = session.copy.root, Path(session.box.own(os.path.normpath(session.box.start / path)))
    return str(found.relative_to(root) if found.is_relative_to(root) else found)


def request_approval(session: Session, number: str, label: str, held: Held) -> ApprovalRequest:
    """Logs the request, and gives what the workflow is to wait for. `number` is unique within the turn."""
    request = request_id(session, number)
    timeout, shown = session.prd.policy.confirm_timeout, dict(held.shown.but(label=label))
    event = ApprovalRequested(
        iter=session.assignment.iteration, request=request, rule=held.rule, timeout_s=timeout, **shown
    )
    emit(session.folder, f"approval/{request}", event)
    titles = [task.title for task in session.prd.tasks if task.id == session.assignment.task_id]
    seconds = min(timeout, session.prd.budget.max_wall_clock_hours * 3600)
    return ApprovalRequest(
        id=request,
        timeout=timeout,
        iter=event.iter,
        task=safe_line("".join(titles)),
        rule=safe_line(held.rule),
        expires_at=datetime.now(UTC) + timedelta(seconds=seconds),
        **shown,
    ).cut_to(_COMMAND_IN_HISTORY)


def request_id(session: Session, number: str) -> str:
    """Short enough to type."""
    return f"{session.key.lstrip('0')}.{number}"


def shown_whole(wish: Wish) -> ShownCall:
    if len(wish.text) <= MOST_CHARACTERS:
        shown = redact(visible(redact(wish.text)))
        if _structure(shown) != _structure(visible(wish.text)):
            raise CannotBeShown(
                "A person must approve this, and masking what looks like a secret would hide more of it "
                "than a word. Pass the secret in a variable or a file."
            )
        if len(shown) <= MOST_CHARACTERS and shown.count("\n") < MOST_LINES:
            return ShownCall(tool=wish.tool, command=shown, whole=True)
    raise CannotBeShown(
        f"A person must approve this, and it is too long to show them: the most is {MOST_CHARACTERS:,} "
        f"characters in {MOST_LINES} lines. Do it in smaller pieces."
    )


def shown_path(path: str) -> str:
    return repr(path) if "\n" in path else path


def _structure(text: str) -> list[str]:
    return _MEANS_SOMETHING_TO_A_SHELL.findall(text)


def _denied(why: str, rule: str | None, actor: str = "agent") -> Clearance:
    refusal = f"Not run. {why} Do not work around this: go on without it, or hand off as blocked."
    return Clearance("denied", rule, actor, refusal)
