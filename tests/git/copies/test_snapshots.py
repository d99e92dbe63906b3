import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.git.repos import NOON, Run, commit_files, listing
from tests.support import ODD_LETTER, git, make_repo, write_files
from treadle.git.copies.working_copy import WorkingCopy


@pytest.fixture
async def run(folder, tmp_path):
    files = {"a.py": "x = 1\n", "pkg/b.py": "b\n", ".gitignore": "*.out\n"}
    return await Run.of(folder, tmp_path / "my repo", files, junit="./reports/junit.xml")


async def test_modes_links_and_odd_names_reach_another_copy(run):
    odd = f"-odd {ODD_LETTER}\n*"
    write_files(run.root, {odd: "odd", "go": "#!/bin/sh\n"})
    (run.root / "a.py").unlink()
    (run.root / "link").symlink_to("/no/where")
    check = WorkingCopy(run.folder, "check", "check")
    await check.reset(await run.store.commit(await run.copy.snapshot(), run.base, "Work", NOON))
    assert listing(check.root) == {odd, "go", "link", "pkg", "pkg/b.py", ".gitignore"}
    assert os.access(check.root / "go", os.X_OK) and (check.root / "link").readlink() == Path("/no/where")


async def test_files_and_folders_may_swap_places(run, tmp_path):
    (run.root / "pkg").rename(tmp_path / "outside")
    (run.root / "pkg").symlink_to(tmp_path / "outside")
    (run.root / "a.py").unlink()
    write_files(run.root, {"a.py/inner": ""})
    assert (await run.store.entries(await run.copy.snapshot())).keys() == {".gitignore", "pkg", "a.py/inner"}


async def test_an_edit_of_the_same_size_in_the_same_second_is_seen(run):
    for digit in "234":
        write_files(run.root, {"a.py": f"x = {digit}\n"})
        assert await run.store.read(await run.copy.snapshot(), "a.py") == f"x = {digit}\n".encode()


@pytest.mark.parametrize("rules", ["", "*\n!*/\n!*.*\n!out\n"])
async def test_caches_and_reports_are_not_delivered(run, rules):
    caches = ["pkg/__pycache__/b.pyc", ".pytest_cache/v.json", ".venv/a.py", "web/node_modules/a/index.js"]
    caches += [
        "x.egg-info/top.txt",
        "env/pyvenv.cfg",
        "env/lib/a.py",
        "crate/target/out",
        "reports/junit.xml",
    ]
    work = [".gitignore", "crate/Cargo.toml", "src/target/mod.rs", "build/script.sh"]
    write_files(run.root, dict.fromkeys(caches + work, rules))
    assert await run.changed() == set(work)


async def test_committed_bytecode_does_not_count_as_work(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"a.py": "", "__pycache__/a.cpython-311.pyc": "old"})
    write_files(run.root, {"a.py": "new", "__pycache__/a.cpython-311.pyc": "new"})
    assert await run.changed() == await run.changed() == {"a.py"}


async def test_a_tracked_file_that_is_ignored_stays_tracked(folder, tmp_path):
    commit_files(make_repo(tmp_path / "repo", {".gitignore": "*.out\n"}), {"kept.out": "1"})
    run = await Run.of(folder, tmp_path / "repo")
    (run.root / "kept.out").unlink()
    assert await run.store.read(await run.copy.snapshot(), "kept.out") is None
    write_files(run.root, {"kept.out": "2", "new.out": "", ".gitignore": "*.out\n*.tmp\n"})
    assert await run.store.read(await run.copy.snapshot(), "kept.out") == b"2"
    assert await run.changed() == {"kept.out", ".gitignore"}


async def test_a_file_that_is_ignored_after_a_snapshot_is_not_delivered(run):
    write_files(run.root, {"dist/bundle.js": ""})
    assert await run.changed() == {"dist/bundle.js"}
    write_files(run.root, {".gitignore": "dist\n"})
    assert await run.changed() == {".gitignore"}


async def test_the_files_of_nested_repositories_are_delivered_and_their_settings_never_run(run, tmp_path):
    make_repo(run.root / "new", {"main.rs": "", ".gitignore": "skipped\n"})
    make_repo(run.root / "new/deep", {})
    make_repo(run.root / "pkg", {})
    write_files(run.root, {"new/deep/x": "", "new/skipped": "", "pkg/c.py": ""})
    for repository in (".", "new", "new/deep", "pkg"):
        git(run.root / repository, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    expected = {"new/main.rs", "new/.gitignore", "new/deep/x", "pkg/c.py"}
    assert await run.changed() == await run.changed() == expected
    await run.copy.reset(run.base)
    assert listing(run.root) == {"a.py", "pkg", "pkg/b.py", ".gitignore"}
    assert not (tmp_path / "ran").exists()


async def test_fifos_are_left_out_and_never_waited_on(run):
    (run.root / "a.py").unlink()
    for name in ("a.py", "pipe", "pkg/.gitignore"):
        os.mkfifo(run.root / name)
    assert await run.changed() == {"a.py"}
    await run.copy.reset(run.base)
    assert listing(run.root) == {"a.py", "pkg", "pkg/b.py", ".gitignore"}


async def test_restoring_rolls_files_back_and_leaves_the_rest(run):
    write_files(run.root, {"first": "1"})
    snapshot = await run.copy.snapshot()
    write_files(run.root, {"first": "2", "second/file": "", "build.out": "", ".git/index.lock": ""})
    write_files(run.copy.box.scratch, {"note": ""})
    shutil.rmtree(run.root / "pkg")
    await run.copy.restore(snapshot)
    assert await run.copy.snapshot() == snapshot
    assert listing(run.root) == {"a.py", "pkg", "pkg/b.py", ".gitignore", "first", "build.out"}
    assert listing(run.copy.box.scratch) == {"note"} and not (run.root / ".git/index.lock").exists()


@pytest.mark.parametrize("step", ["reset", "restore", "snapshot"])
async def test_old_bytecode_does_not_hide_an_edit(run, step):
    def imported():
        os.utime(run.root / "a.py", (1, 1))
        return subprocess.check_output([sys.executable, "-Sc", "import a; print(a.x)"], cwd=run.root)

    assert imported() == b"1\n"
    commit = await run.commit({"a.py": b"x = 2\n"})
    if step == "snapshot":
        write_files(run.root, {"a.py": "x = 2\n"})
        await run.copy.snapshot()
    else:
        await getattr(run.copy, step)(commit)
    assert imported() == b"2\n"
