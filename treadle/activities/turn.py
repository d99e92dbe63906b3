"""The effects of one agent's turn."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.service import RPCError

from treadle.activities.briefing import brief
from treadle.activities.crashed_work import keep_crashed_work, offer_crashed_work
from treadle.activities.loans import lending
from treadle.activities.outages import seconds_left_before_the_outage, wait_out
from treadle.activities.pools import Pools
from treadle.activities.starts import role_for, start_of
from treadle.activities.work import Start, copy_of, journal_for, work_of
from treadle.agents.approvals import Approvals, hand_over
from treadle.agents.builtin import model, tools
from treadle.agents.builtin.mcp.listing import tools_of
from treadle.agents.builtin.record import steps_of
from treadle.agents.builtin.servers import end_servers
from treadle.agents.outside.runner import run_outside
from treadle.agents.preflight import describe_agent
from treadle.agents.session import Lender, Session
from treadle.agents.snapshots import keep_snapshot, mend
from treadle.core.assignment import Assignment, McpTool
from treadle.core.ladder import stand_in
from treadle.errors import TreadleError
from treadle.prd.schema import Agent
from treadle.process.sandbox.box import Box
from treadle.prompts.roles import ROLES, Role
from treadle.protocol.activities import Begun, Done, StepCall, Turn
from treadle.protocol.ending import Ending, How
from treadle.protocol.events import Intervention, IterStarted, Notice
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.handoff import Handoff
from treadle.protocol.standing import REMOVED
from treadle.protocol.steps import (
    LONGEST_BACK_OFF,
    MOST_STEPS,
    ApprovalRequest,
    Decision,
    ModelStep,
    Stride,
    ToolStep,
)
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import Journal, journal_of
from treadle.storage.meter import Meter
from treadle.storage.stop_marker import Stopped, raise_if_stopped

_AMENDED = Ending(how=How.LIMIT, detail="The PRD was amended before the turn began.")
_ONLY_A_REVIEW = Handoff(status="done", summary="No new work: the task only waited for its review.")


class _Round(Value):
    tree: str
    seconds: float
    running: bool = True
    """False while the copy is put back, when its files are no agent's."""


async def begin_iteration(folder: RunFolder, turn: Turn) -> Begun:
    journal = journal_for(folder, turn.iteration, turn.role)
    if journal.get("assignment", Assignment) is None:
        if frozen_run(folder).edition > turn.state.edition:
            return Begun(ending=_AMENDED.but(until=datetime.now(UTC)))
        if turn.iteration.task == REMOVED:
            return Begun(ending=_AMENDED)
        if (
            not ROLES[turn.role].judges_the_work
            and turn.state.standing.effort(turn.iteration.task).awaits_review
        ):
            journal.put("note", _ONLY_A_REVIEW)
            return Begun(ending=Ending(how=How.FINISHED))
    agent = (await journal.once("assignment", Assignment, lambda: _assign(folder, turn, journal))).agent
    step = len(steps_of(journal)) if turn.round else 0
    return Begun(
        builtin=agent.traits.builtin,
        agent=describe_agent(agent),
        retries=agent.retries,
        step=step,
        seconds=seconds_left_before_the_outage(journal, turn.round),
    )


async def call_model(pools: Pools, folder: RunFolder, call: StepCall) -> ModelStep:
    async with lending(pools, folder) as lender:
        session = _session(folder, call, lender)
        step = await _call_patiently(session, call)
    if step.ending:
        await end_servers([session.journal])
    return step


async def _call_patiently(session: Session, call: StepCall) -> ModelStep:
    retries, patience = session.assignment.agent.retries, session.assignment.patience
    step = await model.call_model(session, call.step, call.round * (retries + 1) + call.retry)
    if (
        step.retry_after is None
        or not patience
        or (call.retry < retries and step.retry_after <= LONGEST_BACK_OFF)
    ):
        return step
    failure = Ending(how=How.PROVIDER_FAILED, detail=step.failure, transient=True)
    return ModelStep(ending=wait_out(session, call.round, failure, step.retry_after))


async def call_tool(folder: RunFolder, call: StepCall) -> ToolStep:
    if call.decision:
        _log(folder, call.decision)
    session = _session(folder, call)
    step = await tools.call_tool(session, call.step, call.index, call.decision)
    if step.ending:
        await end_servers([session.journal])
    return step


async def take_steps(pools: Pools, folder: RunFolder, call: StepCall) -> Stride:
    """Many in one activity, where each is billed. After a crash, the journal says which was in hand."""
    answered = len(steps_of(journal_of(folder, call.iteration, call.role, call.try_number)))
    for step in range(max(call.step, answered - 1), MOST_STEPS):
        answer = await call_model(pools, folder, call.but(step=step))
        if answer.retry_after is not None:
            return Stride(step=step)
        for index in range(len(answer.tool_calls)):
            result = await call_tool(folder, call.but(step=step, index=index))
            if result.approval or result.ending:
                return Stride(step=step, answer=answer, index=index)
        if answer.ending:
            return Stride(step=step, answer=answer, index=len(answer.tool_calls))
    return Stride(step=MOST_STEPS)


async def pass_decision(folder: RunFolder, call: StepCall) -> Done:
    """To an outside agent, which is waiting for it in `run_agent`."""
    assert call.decision
    _log(folder, call.decision)
    hand_over(journal_of(folder, call.iteration, call.role, call.try_number), call.decision)
    return Done()


async def run_agent(pools: Pools, folder: RunFolder, call: StepCall) -> Ending:
    journal = journal_of(folder, call.iteration, call.role, call.try_number)
    async with lending(pools, folder) as lender:
        ending = await journal.once(
            f"agent/{call.round}", Ending, lambda: _run_from_the_start(folder, call, lender)
        )
    if ending.how is How.USAGE_LIMIT:
        until = f" until {ending.until:%Y-%m-%d %H:%M} UTC" if ending.until else ""
        notice = Notice(level="info", text=f"The agent's usage limit is reached. Sleeping{until}.")
        emit(folder, f"{journal.directory.name}/limit/{call.round}", notice)
    return ending


def _log(folder: RunFolder, decision: Decision) -> None:
    action = Intervention(
        action="approve" if decision.approved else "deny", actor=decision.actor, text=decision.request
    )
    emit(folder, f"decision/{decision.request}", action)


async def _signal_the_turn(signal: str, argument: ApprovalRequest | Decision) -> None:
    """An agent works on while Temporal is away, so its request waits for Temporal's return."""
    turn = activity.client().get_workflow_handle(activity.info().workflow_id or "")
    while True:
        with suppress(RPCError):
            return await turn.signal(signal, argument)
        await asyncio.sleep(1)


async def _assign(folder: RunFolder, turn: Turn, journal: Journal) -> Assignment:
    # Read once, since an amendment may replace it while `setup` runs.
    loaded, iteration, state = frozen_run(folder).loaded, turn.iteration, turn.state
    prd = loaded.prd
    name = (
        turn.role
        if ROLES[turn.role].judges_the_work or iteration.tries > 1
        else await role_for(folder, loaded, state.standing, iteration)
    )
    role, start = ROLES[name], await start_of(folder, loaded, state.standing, iteration, name)
    agent, commit = role.agent(prd, state.standing, iteration.task, iteration.try_number), start.commit
    journal.put("start", start)
    started = IterStarted(
        iter=iteration.number,
        role=name,
        lane=iteration.lane,
        try_number=iteration.among_tries,
        tries=iteration.tries,
        agent=describe_agent(agent),
        task_id=start.task_id,
        task_title=start.task_title,
    )
    if iteration.tries < iteration.tries_wanted:
        fewer = f"{iteration.tries} of its {iteration.tries_wanted} tries"
        text = f"Iteration {iteration.number} gets {fewer}: the budget that is left cannot pay for more. "
        text += "Each needs room for `max_tokens_per_iteration`, so lower that or raise the budget."
        emit(folder, f"{iteration.number}/fewer-tries", Notice(text=text))
    emit(folder, f"{journal.directory.name}/started", started)
    raise_if_stopped(folder)

    work = await work_of(folder, iteration) if role.judges_the_work else None
    copy = copy_of(folder, iteration.lane, iteration.among_tries)
    if iteration.tries > 1 and not role.judges_the_work:
        # A reset would keep the home folder, the caches and the git objects of a try that lost.
        await copy.remove()
    await copy.reset(start.commit, start.tree)
    failed_setup = await copy.set_up(iteration.number)
    keep_snapshot(journal, start.tree)
    state = state.but(iteration=iteration.number)
    prompt = await brief(
        folder,
        loaded,
        state,
        role,
        iteration.task,
        commit,
        start.conflicts,
        failed_setup,
        work,
        start.tree,
        iteration.try_number,
    )
    prompt = prompt.but(mcp_tools=await _mcp_tools(folder, copy.box, agent, role))
    return Assignment(
        iteration=iteration.number,
        role=name,
        lane=iteration.lane,
        try_number=iteration.among_tries,
        task_id=started.task_id,
        agent=agent,
        prompt=prompt,
        allowance=iteration.allowance,
        patience=0
        if not role.judges_the_work and stand_in(prd, state.standing, iteration.task)
        else agent.patience,
    )


async def _mcp_tools(folder: RunFolder, box: Box, agent: Agent, role: Role) -> tuple[McpTool, ...]:
    """A tool's effects cannot be thrown away, so a role that changes nothing gets only those that read."""
    try:
        tools = await tools_of(folder, box, agent.mcp)
    except TreadleError as error:
        raise Stopped(Halt(reason=Reason.SETUP_FAILED, detail=str(error))) from None
    return tuple(tool for tool in tools if tool.read_only or role.writes != "nothing")


async def _run_from_the_start(folder: RunFolder, call: StepCall, lender: Lender) -> Ending:
    """An outside agent cannot go on from where a crash left it, so its files and its time start over."""
    session, key = _session(folder, call, lender), f"round/{call.round}"
    start = session.journal.require("start", Start)
    if crashed := session.journal.get(key, _Round):
        # A run that was killed meanwhile commits what the crashed attempt had done.
        raise_if_stopped(folder)
        await Approvals(session.journal, _signal_the_turn).withdraw("a restart")
        if crashed.running:
            await keep_crashed_work(session, start, crashed.tree)
        session.journal.put(key, crashed.but(running=False))
        await session.copy.reset(start.commit, crashed.tree)
        await offer_crashed_work(session)
        await session.copy.set_up(call.iteration)
        session.hand_off(None)
        session.journal.put(key, crashed.but(running=True))
        now = datetime.now(UTC)
        session = _session(
            folder, call.but(deadline=now + timedelta(seconds=crashed.seconds), started_at=now), lender
        )
    else:
        if await mend(folder, session.journal, session.copy):
            await session.copy.set_up(call.iteration)
        tree = await session.copy.snapshot() if call.round else start.tree
        session.journal.put(key, _Round(tree=tree, seconds=session.seconds_left))
    return wait_out(session, call.round, await run_outside(session))


def _session(folder: RunFolder, call: StepCall, lender: Lender | None = None) -> Session:
    journal = journal_of(folder, call.iteration, call.role, call.try_number)
    assignment = journal.require("assignment", Assignment)
    return Session(
        folder=folder,
        prd=frozen_run(folder).prd,
        assignment=assignment,
        copy=copy_of(folder, assignment.lane, assignment.try_number),
        journal=journal,
        meter=Meter(folder, journal, assignment.allowance),
        deadline=call.deadline,
        started_at=call.started_at,
        lender=lender,
        approvals=Approvals(journal, _signal_the_turn),
    )
