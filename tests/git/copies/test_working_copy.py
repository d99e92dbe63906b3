import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.git.repos import NOON, Run, commit_files, fingerprint, listing
from tests.support import ROOT, git, make_repo, need, write_files
from treadle.git.copies.files import CopyLost

FILES = {"a": "a", "pkg/b": "b", ".gitignore": "*.out\n", "Cargo.toml": ""}
LISTING = {*FILES, "pkg"}


@pytest.fixture
async def run(folder, tmp_path):
    return await Run.of(folder, tmp_path / "repo", FILES)


async def test_the_agents_git_holds_the_base_history_and_the_runs_commits_alone(folder, tmp_path):
    repo = make_repo(tmp_path / "repo", FILES)
    git(repo, "switch", "-qc", "answers")
    commit_files(repo, {"answer": "42"})
    git(repo, "switch", "-q", "main")
    run = await Run.of(folder, repo)
    await run.commit({"of-another-lane": b"1"})
    head = await run.commit({"c": b"c"})
    await run.copy.reset(head)
    held = git(run.root, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    reachable = git(run.root, "rev-list", "--objects", "--no-object-names", "HEAD")
    assert set(held.split()) == set(reachable.split())
    assert git(run.root, "log", "--format=%H").split() == [head, run.base]
    assert git(run.root, "remote") == git(run.root, "status", "--porcelain") == ""
    assert not (run.root / ".git/objects/info/alternates").exists()


async def test_a_tree_on_top_shows_as_uncommitted_work(run):
    await run.copy.reset(run.base, await run.store.edit(run.base, {"a": b"edited", "new": b""}))
    assert git(run.root, "status", "--porcelain").split() == ["M", "a", "??", "new"]


@pytest.mark.parametrize(
    "script",
    [
        "git commit -qam mine && git switch -qc other && git gc -q",
        "rm -rf .git",
        "rm -rf .git && echo 'gitdir: /nowhere' > .git",
        "for pack in .git/objects/pack/*.pack; do chmod +w $pack; echo torn > $pack; done",
    ],
)
async def test_whatever_the_agent_does_to_its_git_the_work_counts_and_the_git_is_renewed(run, script):
    subprocess.run(["bash", "-ec", f"echo edited > a; {script}"], cwd=run.root, check=True)
    assert await run.changed() == {"a"}
    head = await run.store.commit(await run.copy.snapshot(), run.base, "Work", NOON)
    await run.copy.reset(head)
    assert git(run.root, "log", "--all", "--format=%s").split() == ["Work", "Start"]
    assert git(run.root, "fsck") == git(run.folder.store, "fsck", "--no-dangling") == ""


async def test_the_packs_in_a_copy_stay_few(run, monkeypatch):
    monkeypatch.setattr("treadle.git.copies.dot_git._MOST_PACKS", 3)
    head = run.base
    for number in range(5):
        head = await run.commit({"a": b"%d" % number}, head)
        await run.copy.reset(head)
    assert len(list(run.root.glob(".git/objects/pack/*.pack"))) <= 3
    assert git(run.root, "fsck") == "" and git(run.root, "rev-list", "--count", "HEAD") == "6"


@pytest.mark.parametrize("planted", ["pkg", ".git", ".git/objects/pack", ".git/refs", "../tmp", "../repo"])
async def test_no_write_follows_a_planted_link(run, tmp_path, planted):
    outside, place = tmp_path / "outside", run.root.parent / os.path.normpath(f"repo/{planted}")
    place.rename(outside)
    write_files(outside, {"precious": "", "index.lock": ""})
    before = fingerprint(outside)
    head = await run.commit({"pkg/b": b"new", "pkg/c": b""})
    for step in (run.copy.restore, run.copy.reset):
        shutil.rmtree(place) if place.is_dir() and not place.is_symlink() else place.unlink(missing_ok=True)
        place.symlink_to(outside)
        await step(head)
        assert (run.root / "pkg/b").read_text() == "new"
    assert fingerprint(outside) == before


async def test_only_build_caches_outlast_a_reset_of_the_check_copy(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", FILES, phase="check")
    left = ["a", "marker.out", "pkg/new", ".venv/bin/pytest", "pkg/.git/x", ".pytest_cache/v", "target/x"]
    write_files(run.root, dict.fromkeys(left, "left"))
    (run.root / "pkg/empty").mkdir()
    write_files(run.copy.box.scratch, {"x": ""})
    write_files(run.copy.box.home, {".local/usercustomize.py": "", ".cache/wheel": ""})
    await run.copy.reset(run.base)
    assert listing(run.root) == LISTING | {"target", "target/x"} and (run.root / "a").read_text() == "a"
    assert listing(run.copy.box.scratch) == set() and listing(run.copy.box.home) == {".cache", ".cache/wheel"}


async def test_what_the_agent_installed_outlasts_a_reset_of_its_copy(run):
    write_files(run.root, {"node_modules/x": "", "stray.out": ""})
    await run.copy.reset(run.base)
    assert listing(run.root) == LISTING | {"node_modules", "node_modules/x"}


async def test_a_deleted_copy_is_never_taken_for_deleted_files(run):
    write_files(run.root, {"work": ""})
    snapshot = await run.copy.snapshot()
    shutil.rmtree(run.folder.copies)
    with pytest.raises(CopyLost):
        await run.copy.snapshot()
    await run.copy.restore(snapshot)
    assert listing(run.root) == LISTING | {"work"} and git(run.root, "rev-parse", "HEAD") == run.base


@pytest.mark.parametrize("debris", ["index.lock", "index"])
async def test_a_stale_lock_or_a_torn_index_is_mended(run, debris):
    head = await run.commit({"c": b""})
    write_files(run.root.parent / "git", {debris: "torn"})
    await run.copy.reset(head)
    assert await run.changed() == {"c"}


ITERATION = """
import asyncio, pathlib, subprocess, sys
from tests.git.repos import NOON, Run
from treadle.storage.folder import RunFolder

async def main():
    run = await Run.of(RunFolder.of("test-run"), pathlib.Path(sys.argv[1]), setup="echo x >> made.log")
    await run.copy.set_up(1)
    subprocess.run(["bash", "-ec", sys.argv[2]], cwd=run.root, check=True)
    head = await run.store.commit(await run.copy.snapshot(), run.base, "Work", NOON)
    await run.store.push(head)
    await run.copy.restore(run.base)
    assert await run.changed() == set()
    await run.copy.reset(head)
    await run.copy.remove()

asyncio.run(main())
"""


def iterate(repo, script, *, prefix=(), fault=""):
    command = [*prefix, sys.executable, "-c", ITERATION, repo, script]
    return subprocess.run(command, cwd=ROOT, env={**os.environ, "TREADLE_FAULT": fault}).returncode


def test_an_iteration_that_is_killed_at_each_step_is_delivered_once(tmp_path):
    repo = make_repo(tmp_path / "repo", FILES)
    for fault in ("store:fetched", "copy:laid-out", "setup:done", "commit:done", "push:done"):
        assert iterate(repo, "echo work >> a", fault=fault) == -signal.SIGKILL
    assert iterate(repo, "echo work >> a") == 0
    assert git(repo, "log", "--format=%s", "--numstat", "main..treadle/test-run").split() == [
        "Work",
        "1",
        "1",
        "a",
    ]


def test_files_that_the_agent_made_unreadable_are_still_delivered(tmp_path):
    repo = make_repo(tmp_path / "repo", FILES)
    # Without its capabilities root, too, is held to a file's mode.
    prefix = [need("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    script = "mkdir shut; echo 1 | tee a shut/c pkg/d; chmod 0 a shut/c shut; chmod 555 pkg; ! cat a"
    assert iterate(repo, script, prefix=prefix) == 0
    assert git(repo, "diff", "--name-only", "main", "treadle/test-run").split() == ["a", "pkg/d", "shut/c"]
