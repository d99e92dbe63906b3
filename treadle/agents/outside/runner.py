"""Runs an outside agent through one iteration."""

import asyncio
import contextlib
import pkgutil
from collections.abc import AsyncIterable
from dataclasses import replace
from functools import partial

from treadle.agents.gateway.server import Gateway
from treadle.agents.outside.handoff_file import BadHandoff, read_handoff
from treadle.agents.outside.program import Program
from treadle.agents.session import CutShort, Session
from treadle.agents.snapshots import changing_files
from treadle.process.sandbox.levels import level_of
from treadle.process.spawn import Command, Finished, spawn
from treadle.protocol.ending import OUT_OF_TIME, Ending, How
from treadle.storage.deep_folders import discard
from treadle.storage.fault_points import fault_point
from treadle.storage.stop_marker import POLL_SECONDS, raise_if_stopped


async def run_outside(session: Session) -> Ending:
    """From start to end. What the agent said is kept, also when the run is stopped."""
    # In a thread, because loading a protocol's SDK would hold up every other run of this worker.
    new_program = await asyncio.to_thread(pkgutil.resolve_name, session.assignment.agent.traits.program or "")
    if session.seconds_left <= 0:
        return OUT_OF_TIME
    async with changing_files(session):
        ending = await _attempt(program := new_program(session))
        if program.has_newer_sign_in and session.seconds_left > 0:
            ending = await _attempt(new_program(session))
    return ending


async def _attempt(program: Program) -> Ending:
    session = program.session
    gateway = Gateway(session) if session.assignment.agent.auth == "key" else None
    outcome: Finished | Ending | None = None
    try:
        async with gateway.serving() if gateway else contextlib.nullcontext():
            outcome = await _supervise(program, gateway)
    finally:
        ending = program.ending(outcome if isinstance(outcome, Finished) else None)
        program.trace.save()
        ending = _with_handoff(program, ending)
        discard(program.own_scratch)
    fault_point("outside:exited")
    # The gateway refuses calls on a stop, and the agent may have exited on that before it was killed.
    raise_if_stopped(session.folder)
    if isinstance(outcome, Ending):
        return outcome
    if outcome.exit_code is None:
        return OUT_OF_TIME
    if gateway is None or ending.how is How.USAGE_LIMIT:
        return ending
    return gateway.health.overrule(ending, reported=program.reported is not None)


async def _supervise(program: Program, gateway: Gateway | None) -> Finished | Ending:
    """How the program finished, or why treadle ended it."""
    running = asyncio.create_task(program.run(partial(_start, program, gateway)))
    try:
        while True:
            await asyncio.wait([running], timeout=POLL_SECONDS)
            if running.done():
                return running.result()
            program.look()
            program.trace.show()
            if gateway and (ending := gateway.health.overdue()):
                return ending
    except CutShort as cut:
        return cut.ending
    finally:
        if running.cancel():
            await asyncio.wait([running])


async def _start(
    program: Program, gateway: Gateway | None, stdin: bytes | AsyncIterable[bytes], timeout: float
) -> Finished:
    session, assignment = program.session, program.session.assignment
    program.is_confined = await level_of(session.box.settings) is not None
    invocation = program.invocation(gateway)
    prompt_file = program.own_scratch / "prompt.md"
    prompt_file.write_bytes(program.prompt.encode(errors="replace"))
    env = {
        "TREADLE_PROMPT_FILE": str(prompt_file),
        "TREADLE_HANDOFF_FILE": str(program.handoff_file),
        "TREADLE_ROLE": assignment.role,
        "TREADLE_IDEMPOTENCY_KEY": f"{session.folder.run_id}-{session.key}",
        **session.environment,
        **(gateway.environment if gateway else {}),
        **invocation.env,
    }
    box = replace(session.box, hosts=(*invocation.hosts, *([gateway.address] if gateway else [])))
    command = Command(invocation.argv, timeout=timeout, stdin=stdin, env=env)
    return await spawn(session.folder, box, command, program.read)


def _with_handoff(program: Program, ending: Ending) -> Ending:
    session, handoff = program.session, None
    try:
        written = read_handoff(program.handoff_file, session.copy.box.scratch)
        handoff, ending = written.handoff, written.limit or ending
    except BadHandoff as problem:
        if ending.how is How.FINISHED:
            ending = Ending(how=How.ERRORED, detail=str(problem))
    session.hand_off(handoff)
    return ending
