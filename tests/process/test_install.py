import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import missing, write_files
from treadle.errors import TreadleError
from treadle.process.install import find_program


async def test_a_program_on_path_is_used_and_nothing_is_installed(tmp_path, monkeypatch):
    write_files(tmp_path, {"temporal": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", str(tmp_path))

    assert await find_program("temporal") == tmp_path / "temporal"
    assert not list(Path.home().iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")
async def test_a_missing_program_is_installed_once_over_a_half_finished_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    write_files(Path.home(), {".cache/treadle/programs/bwrap/bin/bwrap": "#!/bin/sh\nexit 1\n"})

    try:
        first, second = await asyncio.gather(find_program("bwrap"), find_program("bwrap"))
    except TreadleError as error:
        missing(f"conda-forge is out of reach: {error}")

    assert first == second
    assert subprocess.check_output([first, "--version"], text=True).startswith("bubblewrap")
    installed = first.stat()
    assert (await find_program("bwrap")).stat().st_ctime_ns == installed.st_ctime_ns


async def test_a_failed_install_says_how_to_install_by_hand(tmp_path, monkeypatch):
    write_files(tmp_path, {"a file": ""})
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a file"))

    with pytest.raises(
        TreadleError, match=r"(?s)temporalio-cli==\d\S+ from conda-forge.*brew install temporal"
    ):
        await find_program("temporal")
