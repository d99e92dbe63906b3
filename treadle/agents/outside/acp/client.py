"""What an ACP agent may call: it tells of its steps, and asks for permission.

It is offered no file or terminal service, which would run outside the sandbox.
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp.schema import (
    AgentMessageChunk,
    AgentThoughtChunk,
    AllowedOutcome,
    DeniedOutcome,
    PermissionOption,
    RequestPermissionResponse,
    TextContentBlock,
    ToolCallProgress,
    ToolCallStart,
    ToolCallUpdate,
)

from treadle.agents.gate import Clearance, Held, judge, name_in_copy, request_approval, ruling_on
from treadle.agents.outside.acp.calls import Call, Update
from treadle.agents.outside.trace import Trace
from treadle.protocol.events import Notice
from treadle.storage.event_log import emit
from treadle.storage.secrets import safe_line

_LONGEST_SPEECH = 50_000
_SECONDS_TO_DESCRIBE = 1


class Client:
    def __init__(self, trace: Trace, handoff_file: Path) -> None:
        self.refusals: list[str] = []
        """The protocol's answer to a request has no room for a reason."""
        self._trace, self._session, self._handoff_file = trace, trace.session, handoff_file
        self._calls: dict[str, Call] = {}
        self._ended: set[str] = set()
        self._speech, self._thinking = "", False
        self._one_request_at_a_time = asyncio.Lock()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        match update:
            case AgentMessageChunk(content=TextContentBlock(text=text)):
                self._hear(text, thinking=False)
            case AgentThoughtChunk(content=TextContentBlock(text=text)):
                self._hear(text, thinking=True)
            case ToolCallStart() | ToolCallProgress() if update.tool_call_id not in self._ended:
                call = self._updated(update)
                if call.described.is_set() or update.status not in (None, "pending"):
                    self._trace.tool_started(call.id, call.kind, call.label)
                if update.status in ("completed", "failed"):
                    self._end(call, failed=update.status == "failed")

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **_: Any
    ) -> RequestPermissionResponse:
        call = self._updated(tool_call)
        if call.kind in ("read", "edit", "execute"):
            # OpenCode's request to read may overtake the update that names the file.
            with suppress(TimeoutError):
                await asyncio.wait_for(call.described.wait(), _SECONDS_TO_DESCRIBE)
        self._trace.tool_started(call.id, call.kind, call.label)
        offered = {option.kind: option.option_id for option in reversed(options)}
        clearance = await self._clear(call)
        # One call may ask several times, and an approval is what the record must show.
        if call.clearance.gate == "allowed" or clearance.gate != "allowed":
            call.clearance = clearance
        if clearance.gate == "denied":
            self.refusals.append(f"{safe_line(call.label, 200)}: {clearance.refusal}")
            call.output = clearance.refusal
            self._end(call, failed=True)
            chosen = offered.get("reject_once")
        else:
            # After "always" the agent would stop asking, so that is the last resort.
            chosen = offered.get("allow_once", offered.get("allow_always"))
        return RequestPermissionResponse(
            outcome=DeniedOutcome(outcome="cancelled")
            if chosen is None
            else AllowedOutcome(outcome="selected", option_id=chosen)
        )

    def end_speech(self) -> None:
        speech, self._speech = self._speech, ""
        if not self._thinking:
            self._trace.said(speech)
        elif speech.strip():
            self._trace.keep("thinking", speech)

    def _hear(self, text: str, *, thinking: bool) -> None:
        if thinking != self._thinking:
            self.end_speech()
        self._speech, self._thinking = (self._speech + text)[:_LONGEST_SPEECH], thinking

    def _updated(self, update: Update) -> Call:
        self.end_speech()
        call = self._calls.setdefault(update.tool_call_id, Call(update.tool_call_id))
        call.take(update)
        return call

    async def _clear(self, call: Call) -> Clearance:
        session, wish = self._session, call.wish
        if self._only_hands_off(call):
            return Clearance()
        if call.clearance.gate == "approved" and wish == call.cleared:
            return call.clearance
        call.cleared = wish
        judged = judge(session, wish)
        while isinstance(judged, Held):
            assert session.approvals
            async with self._one_request_at_a_time:
                request = request_approval(
                    session, session.approvals.next_number, safe_line(call.label, 120), judged
                )
                judged = judge(session, wish, await session.approvals.decision_on(request))
        return judged

    def _only_hands_off(self, call: Call) -> bool:
        """OpenCode asks for the file's folder first."""
        edits = {Path(name_in_copy(self._session, path)) for path in call.wish.edits}
        return bool(edits) and edits <= {self._handoff_file, self._handoff_file.parent}

    def _end(self, call: Call, *, failed: bool) -> None:
        self._calls.pop(call.id, None)
        self._ended.add(call.id)
        self._trace.tool_ended(call.id, call.output, failed=failed, clearance=call.clearance)
        if call.clearance.gate == "allowed" and not self._only_hands_off(call):
            self._warn_if_a_rule_was_passed_by(call)

    def _warn_if_a_rule_was_passed_by(self, call: Call) -> None:
        ruling = ruling_on(self._session, call.wish)
        if ruling.action != "allow":
            text = (
                f"The agent did not ask before `{safe_line(call.label, 120)}`, so the rule `{ruling.rule}` "
                "could not stop it. Set the agent to ask for permission."
            )
            emit(self._session.folder, f"{self._session.key}/unasked/{ruling.rule}", Notice(text=text))
