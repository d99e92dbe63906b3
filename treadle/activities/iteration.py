"""The effects of one agent's turn."""

from datetime import UTC, datetime, timedelta

from treadle.activities.briefing import brief_reviewer, brief_worker
from treadle.activities.lanes import Start, copy_of, landing_of
from treadle.agents.builtin import model, tools
from treadle.agents.outside import run_outside
from treadle.agents.preflight import describe_agent
from treadle.agents.session import Session
from treadle.core.assignment import Assignment
from treadle.core.calls import Begun, Shift, StepCall
from treadle.core.ending import Ending, How
from treadle.core.events import Intervention, IterStarted, Notice
from treadle.core.judge import agent_for
from treadle.core.note import Note
from treadle.core.standing import FINISH
from treadle.core.steps import ModelStep, ToolStep
from treadle.core.value import Value
from treadle.errors import TreadleError
from treadle.workspace.emit import emit
from treadle.workspace.folder import RunFolder
from treadle.workspace.frozen import frozen_run
from treadle.workspace.journal import Journal, journal_of
from treadle.workspace.meter import Meter
from treadle.workspace.stop import raise_if_stopped
from treadle.workspace.store import Store


class _Round(Value):
    tree: str
    seconds: float


async def begin_iteration(folder: RunFolder, shift: Shift) -> Begun:
    journal = journal_of(folder, shift.lane.iteration, shift.role)
    assignment = await journal.once("assignment", Assignment, lambda: _assign(folder, shift, journal))
    agent = assignment.agent
    return Begun(builtin=agent.kind == "anthropic", agent=describe_agent(agent), retries=agent.retries)


async def call_model(folder: RunFolder, call: StepCall) -> ModelStep:
    return await model.call_model(_session(folder, call), call.step, call.attempt)


async def call_tool(folder: RunFolder, call: StepCall) -> ToolStep:
    if decision := call.decision:
        action = Intervention(
            action="approve" if decision.approved else "deny", actor=decision.actor, text=decision.request
        )
        emit(folder, f"decision/{decision.request}", action)
    return await tools.call_tool(_session(folder, call), call.step, call.index, call.decision)


async def run_agent(folder: RunFolder, call: StepCall) -> Ending:
    journal = journal_of(folder, call.iteration, call.role)
    ending = await journal.once(f"agent/{call.round}", Ending, lambda: _run_from_the_start(folder, call))
    if ending.how is How.USAGE_LIMIT:
        until = f" until {ending.until:%Y-%m-%d %H:%M} UTC" if ending.until else ""
        notice = Notice(level="info", text=f"The agent's usage limit is reached. Sleeping{until}.")
        emit(folder, f"{journal.directory.name}/limit/{call.round}", notice)
    return ending


async def _assign(folder: RunFolder, shift: Shift, journal: Journal) -> Assignment:
    prd, lane, state, store = frozen_run(folder).prd, shift.lane, shift.state, Store(folder)
    task = None if lane.task == FINISH else prd.tasks[lane.task]
    agent = agent_for(prd, state.standing, lane.task)
    start = Start(lane=lane, commit=lane.base, tree=await store.tree_of(lane.base))
    if shift.role == "review" and prd.review and (checked := landing_of(folder, lane.iteration)):
        agent = prd.review.agent or prd.agent
        start = Start(lane=lane, commit=checked.commit, tree=await store.tree_of(checked.commit))
    elif unmerged := state.standing.effort(lane.task).unmerged:
        merged = await store.merge(lane.base, unmerged)
        start = start.but(tree=merged.tree, conflicts=merged.conflicts)
    journal.put("start", start)
    started = IterStarted(
        iter=lane.iteration,
        role=shift.role,
        lane=lane.slot,
        agent=describe_agent(agent),
        task_id=task.id if task else None,
        task_title=task.title if task else None,
    )
    emit(folder, f"{journal.directory.name}/started", started)
    raise_if_stopped(folder)

    copy = copy_of(folder, lane.slot)
    await copy.reset(start.commit, start.tree)
    failed_setup = await copy.set_up(lane.iteration)
    if shift.role == "review":
        prompt = await brief_reviewer(folder, state, lane.task, agent, start.commit)
    else:
        own_turn = state.but(iteration=lane.iteration)
        prompt = brief_worker(folder, own_turn, lane.task, agent, start.conflicts, failed_setup)
    return Assignment(
        iteration=lane.iteration,
        role=shift.role,
        lane=lane.slot,
        task_id=started.task_id,
        agent=agent,
        prompt=prompt,
        allowance=lane.allowance,
    )


async def _run_from_the_start(folder: RunFolder, call: StepCall) -> Ending:
    """An outside agent cannot go on from where a crash left it, so its files and its time start over."""
    session, key = _session(folder, call), f"round/{call.round}"
    start = session.journal.get("start", Start)
    assert start is not None
    if crashed := session.journal.get(key, _Round):
        # A run that was killed meanwhile keeps what the crashed attempt had done.
        raise_if_stopped(folder)
        await session.copy.reset(start.commit, crashed.tree)
        await session.copy.set_up(call.iteration)
        session.hand_off(Note())
        session = _session(folder, call.but(deadline=datetime.now(UTC) + timedelta(seconds=crashed.seconds)))
    else:
        tree = await session.copy.snapshot() if call.round else start.tree
        session.journal.put(key, _Round(tree=tree, seconds=session.seconds_left))
    return await run_outside(session)


def _session(folder: RunFolder, call: StepCall) -> Session:
    journal = journal_of(folder, call.iteration, call.role)
    if (assignment := journal.get("assignment", Assignment)) is None:
        raise TreadleError(f"The journal in {journal.directory} is missing or was cut short.")
    return Session(
        folder=folder,
        prd=frozen_run(folder).prd,
        assignment=assignment,
        copy=copy_of(folder, assignment.lane),
        journal=journal,
        meter=Meter(folder, journal, assignment.allowance),
        deadline=call.deadline,
    )
