"""One tool call, once in effect: one that a crash interrupted has its files rolled back, and runs again."""

from collections.abc import Awaitable, Callable
from functools import partial

from treadle.agents.builtin.commands import run_command
from treadle.agents.builtin.drops import drops_in
from treadle.agents.builtin.gate import Admitted, admit
from treadle.agents.builtin.mcp_tool import call_mcp
from treadle.agents.builtin.record import ToolResult, ToolUse, answer_to, result_key
from treadle.agents.builtin.setup_tool import run_setup
from treadle.agents.builtin.snapshots import ensure_copy, once_in_effect
from treadle.agents.builtin.toolbox import Bash, Editor, HandoffTool, McpCall, Setup, label_of
from treadle.agents.gate import Held, request_approval, request_id
from treadle.agents.session import Session
from treadle.protocol.ending import OUT_OF_TIME
from treadle.protocol.events import Step, ToolCall
from treadle.protocol.steps import Decision, ToolStep
from treadle.protocol.text import one_line
from treadle.storage.event_log import emit


async def call_tool(session: Session, step: int, index: int, decision: Decision | None) -> ToolStep:
    answer = answer_to(session.journal, step)
    call, key = answer.calls[index], result_key(step, index)
    result = session.journal.get(key, ToolResult)
    if result is None:
        number = f"{step + 1}.{index + 1}"
        is_its_own = decision and decision.request == request_id(session, number)
        admission = admit(session, answer, call, decision if is_its_own else None)
        # A handoff takes no time, and is what the next iteration needs most.
        if session.seconds_left <= 0 and not (
            isinstance(admission, Admitted) and isinstance(admission.tool, HandoffTool)
        ):
            return ToolStep(ending=OUT_OF_TIME)
        if isinstance(admission, Held):
            return ToolStep(approval=request_approval(session, number, label_of(call), admission))
        result = await session.journal.once(
            key, ToolResult, lambda: _carry_out(session, key, call, admission)
        )
    event = ToolCall(
        iter=session.assignment.iteration,
        try_number=session.assignment.try_number,
        role=session.assignment.role,
        tool=one_line(call.name, 80),
        label=label_of(call),
        gate=result.gate,
        rule=result.rule,
        actor=result.actor,
        failed=result.failed,
        duration_s=result.duration_s,
    )
    emit(session.folder, f"{session.key}/{key}", event)
    return ToolStep()


async def _carry_out(
    session: Session, key: str, call: ToolUse, admission: Admitted | ToolResult
) -> ToolResult:
    if isinstance(admission, ToolResult):
        return admission
    if isinstance(admission.tool, HandoffTool):
        session.hand_off(admission.tool.handoff)
        return ToolResult(text="Noted. End your turn now, unless you have more to do.")
    doing = Step(
        iter=session.assignment.iteration, try_number=session.assignment.try_number, text=label_of(call)
    )
    emit(session.folder, f"{session.key}/{key}/step", doing)
    result = await _run(session, key, admission.tool)
    clearance = admission.clearance
    return result.but(gate=clearance.gate, rule=clearance.rule, actor=clearance.actor)


async def _run(session: Session, key: str, tool: Bash | Editor | Setup | McpCall) -> ToolResult:
    run: Callable[[], Awaitable[ToolResult]]
    if isinstance(tool, McpCall):
        run = partial(call_mcp, session, tool.tool, tool.arguments, key)
        if session.assignment.agent.mcp[tool.tool.server].url:
            return await run()
    else:
        run = (
            partial(run_setup, session)
            if isinstance(tool, Setup)
            else partial(run_command, session, tool, key)
        )
    if isinstance(tool, Editor) and tool.command == "view":
        await ensure_copy(session)
        return await run()
    result = await once_in_effect(session, key, run)
    return result.but(drops=await drops_in(session, result.tree))
