import asyncio
import os

import pytest

from tests.checking import prd_with
from tests.support import write_files
from treadle.client.means import require_means
from treadle.errors import TreadleError
from treadle.process.sandbox import levels


async def test_a_missing_key_leaves_no_trial_of_the_sandbox_running(tmp_path, monkeypatch):
    """The command exits next, and an event loop that closes while a process is starting can hang."""
    write_files(tmp_path, {"bwrap": "#!/bin/sh\nsleep 600"})
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    monkeypatch.setattr(levels, "_tried", {})

    with pytest.raises(TreadleError, match="ANTHROPIC_API_KEY is not set"):
        await require_means(prd_with("true"))
    assert asyncio.all_tasks() == {asyncio.current_task()}
