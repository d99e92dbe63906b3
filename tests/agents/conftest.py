import contextlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.fakes.messages import FakeMessages
from tests.fakes.openai import FakeOpenAi
from tests.runs import frozen_folder
from tests.support import IS_LINUX, make_repo, need, need_nono
from treadle.agents.session import Session
from treadle.core.assignment import Assignment, Prompt
from treadle.git.copies.working_copy import WorkingCopy
from treadle.prd.schema import Criterion, Prd
from treadle.protocol.spend import Allowance
from treadle.storage.journal import Journal
from treadle.storage.meter import Meter


@pytest.fixture
def provider(monkeypatch):
    """Starts the fake of "anthropic" or "openai" with a script, and points treadle at it."""
    with contextlib.ExitStack() as stack:

        def start(name, script, **options):
            fake = stack.enter_context(
                {"anthropic": FakeMessages, "openai": FakeOpenAi}[name](script, **options)
            )
            monkeypatch.setenv(f"{name.upper()}_BASE_URL", fake.url)
            return fake

        yield start


@pytest.fixture
def assign(folder):
    """Opens an iteration that has no files."""

    def start(agent, *, prd=None, tokens=1_000_000, cost="100", seconds=120, limit=None, **assigned):
        allowance = Allowance(tokens=tokens, cost=cost and Decimal(cost), limit=limit)
        prompt = Prompt(system="Mend the importer.", user="Two tests fail: “é”.")
        assignment = Assignment(iteration=3, agent=agent, prompt=prompt, allowance=allowance, **assigned)
        journal = Journal(folder.iteration(3, assignment.role))
        return Session(
            folder=folder,
            prd=prd or Prd(goal="Mend it.", acceptance_criteria=()),
            assignment=assignment,
            copy=WorkingCopy(folder, "lane-0", "agent"),
            journal=journal,
            meter=Meter(folder, journal, allowance),
            deadline=datetime.now(UTC) + timedelta(seconds=seconds),
        )

    return start


@pytest.fixture
def iteration(folder, tmp_path, assign):
    """Opens an iteration in a real working copy of a repository that holds `files`."""

    async def start(agent, *, sandbox="required", files=None, read=(), **options):
        if sandbox != "off":
            need("bwrap") if IS_LINUX else need_nono()
        criteria = (Criterion(name="never", run="false"),)
        prd = Prd(goal="Mend it.", acceptance_criteria=criteria, sandbox={"mode": sandbox, "read": read})
        run = await frozen_folder(folder, make_repo(tmp_path / "repo", files or {"app.py": "one\n"}), prd)
        session = assign(agent, prd=prd, **options)
        await session.copy.reset(run.base_commit)
        return session

    return start
