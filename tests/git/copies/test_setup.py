import shutil

import pytest

from tests.git.repos import Run, listing
from tests.support import write_files
from treadle.protocol.halts import Halt
from treadle.storage.stop_marker import Stopped, clear_stop, request_stop

FILES = {"package.json": "{}", "package-lock.json": "committed\n", "a": "", "prepare.sh": ""}
SETUP = """
bash ./prepare.sh
echo run >> "$LOG"
mkdir -p node_modules/x src/empty
printf '\\0' | tee node_modules/x/y src/data.db $'odd\\xff' || test $(uname) = Darwin
echo generated | tee uv.lock src/main.rs
echo rewritten >> package-lock.json
"""


@pytest.fixture
async def run(folder, tmp_path):
    log = tmp_path / "log"
    run = await Run.of(folder, tmp_path / "repo", FILES, setup=SETUP.replace("$LOG", str(log)))
    run.setups = lambda: len(log.read_text().split())
    assert await run.copy.set_up(0) is None
    return run


async def test_what_setup_did_outlasts_a_reset_and_is_not_delivered(run):
    after_setup = listing(run.root)
    write_files(run.root, {"src/stray": "", "src/empty/stray": "", "uv.lock": "spoilt"})
    await run.copy.reset(await run.commit({"a": b"new"}))
    assert await run.copy.set_up(1) is None
    assert run.setups() == 1 and listing(run.root) == after_setup
    assert (run.root / "package-lock.json").read_text() == "committed\nrewritten\n"
    assert (run.root / "uv.lock").read_text() == "generated\n"
    assert await run.changed() == {"a"}


async def test_texts_that_the_agent_changes_or_adds_among_setups_are_delivered(run):
    work = {"uv.lock", "package-lock.json", "src/main.rs", "src/lib.rs"}
    write_files(run.root, dict.fromkeys([*work, "src/data.db", "node_modules/new"], "the agent's"))
    assert await run.changed() == work


async def test_restoring_keeps_what_setup_did(run):
    snapshot = await run.copy.snapshot()
    write_files(run.root, {"package-lock.json": "the agent's"})
    await run.copy.restore(snapshot)
    assert (run.root / "package-lock.json").read_text() == "committed\nrewritten\n"
    assert await run.copy.snapshot() == snapshot


@pytest.mark.parametrize("changed", ["web/package.json", "requirements-dev.txt", "prepare.sh"])
async def test_setup_runs_again_on_the_committed_files_when_its_input_changes(run, changed):
    await run.copy.reset(await run.commit({changed: b"\n"}))
    await run.copy.set_up(1)
    await run.copy.set_up(2)
    assert run.setups() == 2 and await run.changed() == {changed}
    assert (run.root / "package-lock.json").read_text() == "committed\nrewritten\n"


@pytest.mark.parametrize("deleted", ["node_modules", "."])
async def test_setup_runs_again_when_what_it_made_is_gone(run, deleted):
    shutil.rmtree(run.root / deleted)
    await run.copy.set_up(1)
    assert run.setups() == 2 and (run.root / "node_modules/x/y").exists()


async def test_a_failed_setup_is_reported_tried_again_and_delivers_nothing(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", FILES, setup="touch partial; echo no such package; exit 3")
    for iteration in range(2):
        result = await run.copy.set_up(iteration)
        assert (result.name, result.passed, result.exit_code) == ("setup", False, 3)
        assert "no such package" in result.output and await run.changed() == set()


async def test_a_stopped_setup_loses_no_work(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", FILES, setup="touch made")
    write_files(run.root, {"work": ""})
    request_stop(folder, Halt(reason="killed"))
    with pytest.raises(Stopped):
        await run.copy.set_up(1)
    assert await run.changed() == {"work"}
    clear_stop(folder)
    await run.copy.set_up(1)
    assert (run.root / "made").exists() and await run.changed() == {"work"}


async def test_eslints_cache_outlasts_a_reset_unless_it_holds_a_complaint(run):
    write_files(run.root, {".eslintcache": '[{"errorCount":0}]', "src/.eslintcache": '[{"errorCount":2}]'})
    await run.copy.reset(run.base)
    assert [path for path in listing(run.root) if "eslint" in path] == [".eslintcache"]
