"""The fixture `level` makes this machine one that has a given sandbox and no better."""

import os
import sys

import pytest

from tests.support import FAILING_BUBBLEWRAP, missing, need_nono, write_files
from treadle.prd.schema import Sandbox
from treadle.process.sandbox import levels, reaped
from treadle.process.sandbox.native import Native

_tried_without_bubblewrap = {}


@pytest.fixture(scope="session")
def failing_bubblewrap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failing")
    write_files(folder, FAILING_BUBBLEWRAP)
    return folder


@pytest.fixture(params=["bubblewrap", "native"])
async def level(request, environment, monkeypatch, failing_bubblewrap):
    """Also `off`; `marker`, which is `off` as on macOS; and `abi-4`, Landlock as in Docker on Linux 6.8."""
    name = request.param
    if name in ("bubblewrap", "abi-4") and sys.platform != "linux":
        pytest.skip(f"{name} is Linux's")
    if name == "marker":
        monkeypatch.setattr(reaped, "ADOPTS_ORPHANS", False)
    if name in ("off", "marker"):
        return name
    if name != "bubblewrap":
        need_nono()
        monkeypatch.setenv("PATH", f"{failing_bubblewrap}:{os.environ['PATH']}")
        monkeypatch.setattr(levels, "_tried", _tried_without_bubblewrap)
    found = await levels.level_of(Sandbox())
    if not found or isinstance(found, Native) == (name == "bubblewrap"):
        missing(await levels.sandbox_warning(Sandbox()))
    if name == "abi-4":
        monkeypatch.setattr(levels, "_tried", {**levels._tried, "native": Native(abi=4, makes_sockets=True)})
    return name
