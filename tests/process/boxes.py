"""Running commands in a box, for the tests of `spawn` and the sandbox."""

import contextlib
import os

import psutil
import pytest

from tests.support import missing
from treadle.prd.schema import Sandbox
from treadle.process.sandbox.box import Box
from treadle.process.sandbox.levels import level_of, sandbox_warning
from treadle.process.spawn import Command, shell, spawn
from treadle.storage.folder import RunFolder


def at(*levels):
    """Marks a test to run at these, which the fixture `level` explains."""
    return pytest.mark.parametrize("level", levels, indirect=True)


def mode_for(level):
    return "off" if level in ("off", "marker") else "auto"


def box_in(folder, mode="auto", settings=None, **fields):
    root, scratch, home = (folder.copies / name for name in ("root", "scratch", "home"))
    root.mkdir(parents=True, exist_ok=True)
    return Box(Sandbox(mode=mode, **settings or {}), root, scratch, home, "agent", **fields)


async def need_sandbox(box):
    if box.settings.mode != "off" and not await level_of(box.settings):
        missing(await sandbox_warning(box.settings))


async def run(box, script, *, timeout=60, on_line=None, **fields):
    await need_sandbox(box)
    folder = RunFolder.of("test-run")
    return await spawn(folder, box, Command(shell(script), timeout, **fields), on_line)


def alive_in(directory):
    """The processes that work in this directory, in a sandbox or not."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.cwd() == os.fspath(directory):
                found.append(process)
    return found
