import os

import pytest

from tests.process.boxes import box_in, run
from tests.support import need, write_files
from treadle.errors import TreadleError
from treadle.process.bash import sound_bash
from treadle.process.resident import Resident
from treadle.process.spawn import Command, shell


@pytest.fixture
def old_bash(tmp_path):
    """Stands in for 3.2: its `-e` passes over a failure."""
    lenient = f"""#!/bin/sh
    for script; do :; done
    exec {need("bash")} -c "BASH=$0; $script"
    """
    write_files(tmp_path, {"old/bash": lenient})
    return str(tmp_path / "old")


@pytest.mark.parametrize("line", ["(cd . && false)", "[[ a = b ]]", "bash -ec '(false); true'"])
async def test_a_failing_line_fails_though_an_old_bash_is_first_on_path(folder, old_bash, monkeypatch, line):
    monkeypatch.setenv("PATH", old_bash, prepend=os.pathsep)

    assert (await run(box_in(folder), f"{line}\ntrue")).exit_code == 1


async def test_a_sandbox_that_stays_gives_its_scripts_the_same_bash(folder, old_bash, monkeypatch):
    monkeypatch.setenv("PATH", old_bash, prepend=os.pathsep)
    resident = Resident(folder, box_in(folder), 60)

    done = await resident.run(Command(shell("bash -ec '(false); true'"), 60))
    await resident.end()
    assert done.exit_code == 1


async def test_with_no_newer_bash_to_be_had_nothing_runs(old_bash, monkeypatch):
    monkeypatch.setenv("PATH", old_bash)
    monkeypatch.setattr(os, "defpath", old_bash)
    monkeypatch.setenv("XDG_CACHE_HOME", f"{old_bash}/bash")

    with pytest.raises(TreadleError, match=r"(?s)bash 4\.1 or newer.*brew install bash"):
        await sound_bash()
