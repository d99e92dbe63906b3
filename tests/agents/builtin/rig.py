"""Drives the built-in agent as the iteration workflow does, on a real working copy."""

import asyncio
import multiprocessing
import os
import signal
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from treadle.activities.amendment import caps_of
from treadle.agents.builtin.model import call_model
from treadle.agents.builtin.tools import call_tool
from treadle.agents.session import Session
from treadle.core.assignment import Assignment, Prompt
from treadle.git.copies.working_copy import WorkingCopy
from treadle.prd.schema import Prd
from treadle.protocol.ledger import Ledger
from treadle.protocol.spend import Allowance
from treadle.storage.event_log import EventReader
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import Journal
from treadle.storage.meter import Meter

# The SDK is imported once, and each doomed worker is forked from there.
WORKERS = multiprocessing.get_context("forkserver")
WORKERS.set_forkserver_preload(
    ["anthropic.resources.messages", "tests.agents.builtin.rig", "genai_prices.data"]
)

PROMPT = Prompt(system="Mend the importer. " * 200, user="Two tests fail.")
AGENTS = {
    "messages": {"kind": "anthropic"},
    "responses": {"kind": "openai", "model": "gpt-6.2-sol"},
    "chat": {
        "kind": "openai",
        "model": "qwen3-coder",
        "prices": {"input": 2, "output": 10, "cache_read": "0.1"},
    },
}
"""An agent for each API, at the fakes' prices."""


def first_allowance(**prd):
    """What the loop grants under these PRD keys."""
    return Ledger(caps=caps_of(Prd(goal="Mend it.", acceptance_criteria=(), **prd))).offer(free_lanes=1)


def open_session(folder, *, allowance=None, tokens=1_000_000, cost="100", seconds=1800, **assigned):
    prd = frozen_run(folder).prd
    allowance = allowance or Allowance(tokens=tokens, cost=cost and Decimal(cost))
    assignment = Assignment(iteration=1, agent=prd.agent, prompt=PROMPT, allowance=allowance, **assigned)
    journal = Journal(folder.iteration(1, assignment.role))
    return Session(
        folder=folder,
        prd=prd,
        assignment=assignment,
        copy=WorkingCopy(folder, "lane-0", "agent"),
        journal=journal,
        meter=Meter(folder, journal, allowance),
        deadline=datetime.now(UTC) + timedelta(seconds=seconds),
    )


async def drive(session):
    """The iteration's ending. A failed call is tried again at once."""
    for step in range(300):
        for attempt in range(5):
            taken = await call_model(session, step, attempt)
            if taken.retry_after is None:
                break
        assert taken.retry_after is None, taken.failure
        for index in range(len(taken.tool_calls)):
            if ending := (await call_tool(session, step, index, None)).ending:
                return ending
        if taken.ending:
            return taken.ending
    raise AssertionError("the iteration did not end")


def events(session, kind):
    return [event for event in EventReader(session.folder).read() if event.event == kind]


def work(environment):
    """The whole life of a worker, in a process of its own that a fault can kill."""
    os.environ.clear()
    os.environ.update(environment)
    asyncio.run(drive(open_session(RunFolder.of("test-run"))))


def crash_at(point):
    worker = WORKERS.Process(target=work, args=({**os.environ, "TREADLE_FAULT": point},))
    worker.start()
    worker.join()
    assert worker.exitcode == -signal.SIGKILL
