import sys

import pytest

from tests.process.boxes import at
from tests.support import need_nono
from treadle.errors import TreadleError
from treadle.prd.schema import Sandbox
from treadle.process.sandbox import levels
from treadle.process.sandbox.levels import level_of, sandbox_warning
from treadle.process.sandbox.native import Native

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice")
AUTO, REQUIRED, OFF = (Sandbox(mode=mode) for mode in ("auto", "required", "off"))


@at("native")
async def test_where_bubblewrap_cannot_run_the_level_and_the_remedy_are_named(level):
    first, *remedy = (await sandbox_warning(AUTO)).splitlines()
    assert first.startswith("The sandbox is Landlock") and "UDP" in first
    assert "RTM_NEWADDR" in remedy[0] and "sudo apparmor_parser -r" in remedy[-1]
    assert await sandbox_warning(OFF) is None


@at("native")
async def test_required_takes_the_weaker_level_only_when_it_is_chosen(level, monkeypatch):
    with pytest.raises(TreadleError, match="set TREADLE_SANDBOX=native"):
        await level_of(REQUIRED)
    monkeypatch.setenv("TREADLE_SANDBOX", "native")
    assert (await level_of(REQUIRED)).name == "Landlock"


@at("bubblewrap")
async def test_bubblewrap_comes_first_unless_the_other_is_chosen(level, monkeypatch):
    assert await sandbox_warning(REQUIRED) is None
    need_nono()
    monkeypatch.setenv("TREADLE_SANDBOX", " Native")
    assert "apparmor" not in await sandbox_warning(AUTO) and (await level_of(AUTO)).name == "Landlock"
    monkeypatch.setenv("TREADLE_SANDBOX", "landlock")
    with pytest.raises(TreadleError, match="its only value is `native`"):
        await level_of(AUTO)


@at("native")
async def test_a_kernel_that_is_too_old_has_no_sandbox_and_says_so(level, monkeypatch):
    monkeypatch.setattr(levels, "_tried", {"native": levels.landlock_of(1)})
    warning = await sandbox_warning(AUTO)
    assert warning.startswith("Commands run with no sandbox") and "(ABI 1)" in warning
    with pytest.raises(TreadleError, match=r"`sandbox\.mode: off`"):
        await level_of(REQUIRED)
    monkeypatch.setenv("TREADLE_SANDBOX", "native")
    with pytest.raises(TreadleError, match="too old"):
        await level_of(AUTO)


@at("native")
async def test_a_level_that_does_not_hold_fails_its_trial(level):
    """Seatbelt's plan on Linux: nono finds its rules well formed, but none opens a port here."""
    assert "fails its trial here (PermissionError" in await levels.fault_of(Native(abi=None))
