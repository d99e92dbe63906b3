import contextlib

import pytest

from tests.agents.builtin.rig import open_session
from tests.fakes.messages import FakeMessages
from tests.fakes.openai import FakeOpenAi
from tests.support import IS_LINUX, make_repo, need, need_nono
from treadle.git.store import Store
from treadle.prd.schema import Criterion, LoadedPrd, Prd
from treadle.storage.frozen import Origin, freeze


@pytest.fixture
def serve(monkeypatch):
    """Starts a fake provider with a script, and points the agent at it. `api` is a key of `AGENTS`."""
    with contextlib.ExitStack() as stack:

        def start(script, api="messages", **options):
            fake = stack.enter_context((FakeMessages if api == "messages" else FakeOpenAi)(script, **options))
            monkeypatch.setenv("ANTHROPIC_BASE_URL" if api == "messages" else "OPENAI_BASE_URL", fake.url)
            return fake

        yield start


@pytest.fixture(scope="session")
def repo(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("repo"), {"app.py": "one\ntwo\n", ".gitignore": "ignored*\n"})


@pytest.fixture
def begin(folder, repo):
    """Opens an iteration in a new working copy. `prd` holds PRD keys; the rest goes to `open_session`."""

    async def start(prd=None, **options):
        keys = {"sandbox": {"mode": "off"}, **(prd or {})}
        if keys["sandbox"]["mode"] != "off":
            need("bwrap") if IS_LINUX else need_nono()
        whole = Prd(goal="Mend it.", acceptance_criteria=(Criterion(name="never", run="false"),), **keys)
        origin = Origin(
            location=str(repo), local=True, base=(repo / ".git/refs/heads/main").read_text().strip()
        )
        base = await Store(folder).create(origin)
        freeze(folder, LoadedPrd(prd=whole, path=str(repo / "prd.md")), origin, base)
        session = open_session(folder, **options)
        await session.copy.reset(base)
        await session.copy.set_up(1)
        return session

    return start
