import os
from pathlib import Path

import pytest

from tests.git.repos import Run, commit_files
from tests.support import git, make_repo, write_files
from treadle.git.copies.working_copy import WorkingCopy


def write_bytes(root, files):
    for name, content in files.items():
        (root / name).write_bytes(content)


@pytest.mark.parametrize("where", ["default", "global", "system"])
async def test_a_snapshot_is_the_tree_that_the_users_own_git_makes(folder, tmp_path, monkeypatch, where):
    rules = "*.bat text eol=crlf\n*.c ident\n*.ps1 text working-tree-encoding=UTF-16LE\n*.raw text\n"
    repo = make_repo(tmp_path / "main", {".gitattributes": rules, ".gitignore": "!kept.swp\n", "old.sh": ""})
    git(repo, "worktree", "add", "-q", checkout := tmp_path / "linked")
    git(repo, "config", "core.fileMode", "false")
    write_files(repo, {".git/info/exclude": "/notes\n!own.swp", ".git/info/attributes": "*.raw -text"})
    lists = ".config/git" if where == "default" else "lists"
    config = "[core]\nautocrlf = true\n"
    config += (
        "" if where == "default" else "excludesFile = ~/lists/ignore\nattributesFile = ~/lists/attributes\n"
    )
    home = {f"{lists}/ignore": "*.swp", f"{lists}/attributes": "*.csv -text"}
    write_files(Path.home(), home | {"system" if where == "system" else ".gitconfig": config})
    monkeypatch.delenv("GIT_CONFIG_NOSYSTEM")
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(Path.home() / "system"))
    run = await Run.of(folder, checkout)

    files = dict.fromkeys(
        ["a.bat", "a.txt", "a.raw", "a.csv", "notes", "a.swp", "kept.swp", "own.swp"], b"1\r\n"
    )
    files |= {"a.c": b"$Id: 1 $\n", "a.ps1": "\u00e9\n".encode("utf-16-le")}
    for root in (checkout, run.root):
        write_bytes(root, files)
        (root / "old.sh").chmod(0o755)
    git(checkout, "add", "-A")
    expected = git(checkout, "write-tree")
    # The run goes by the settings as they were at its start.
    write_files(Path.home(), {f"{lists}/ignore": "*"})
    write_files(repo, {".git/info/attributes": ""})
    assert await run.copy.snapshot() == expected
    git(run.root, "add", "-A")
    assert git(run.root, "write-tree") == expected, "the agent's own git"
    assert await run.store.read(expected, "a.txt") == b"1\n" and not await run.store.read(expected, "a.swp")

    check = WorkingCopy(folder, "check", "check")
    await check.reset(await run.deliver())
    assert [(check.root / name).read_bytes() for name in ("a.bat", "a.ps1")] == [b"1\r\n", files["a.ps1"]]


async def test_new_attributes_apply_to_work_that_an_earlier_snapshot_took_in(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"old.bat": "1\n"})
    write_bytes(run.root, {"new.bat": b"1\r\n"})
    os.utime(run.root / "new.bat", (1, 1))
    assert await run.store.read(await run.copy.snapshot(), "new.bat") == b"1\r\n"
    write_files(run.root, {".gitattributes": "*.bat text eol=crlf\n"})
    assert await run.store.read(await run.deliver(), "new.bat") == b"1\n"
    assert (run.root / "old.bat").read_bytes() == b"1\r\n"


async def test_a_file_that_was_committed_unconverted_changes_only_when_it_is_edited(folder, tmp_path):
    repo = make_repo(tmp_path / "repo", {"dos.txt": "1\r\n"})
    write_files(repo, {".gitattributes": "*.txt text\n"})
    git(repo, "add", ".gitattributes")
    git(repo, "update-index", "--assume-unchanged", "dos.txt")
    git(repo, "commit", "-qm", "Attributes")
    run = await Run.of(folder, repo)
    os.utime(run.root / "dos.txt", (1, 1))
    assert await run.changed() == set()
    write_bytes(run.root, {"dos.txt": b"2\r\n"})
    assert await run.store.read(await run.copy.snapshot(), "dos.txt") == b"2\n"


async def test_what_git_cannot_convert_is_held_back_and_the_rest_is_not(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {".gitattributes": "*.rc working-tree-encoding=UTF-16\n"})
    write_files(run.root, {"a.py": "1", "b.rc": "no mark", "c.py": "1"})
    assert "BOM is required" in (await run.held())["b.rc"]
    assert await run.changed() == {"a.py", "c.py"}
    (run.root / "b.rc").unlink()
    write_files(run.root, {".gitattributes": "*.py working-tree-encoding\n", "a.py": "2"})
    assert [*await run.held()] == [".gitattributes"]
    assert await run.store.read(await run.deliver(), "a.py") == b"2"


async def test_no_program_runs_that_the_user_has_set_up_or_an_agent_names(folder, tmp_path, monkeypatch):
    repo, ran = make_repo(tmp_path / "repo", {"unix.txt": "a\n"}), tmp_path / "ran"
    settings = "[core]\nautocrlf = true\nhooksPath = ~/hooks\n[commit]\ngpgSign = true\n"
    drivers = f"[filter.own]\nclean = touch {ran}\nsmudge = touch {ran}\n[diff.own]\ntextconv = touch {ran}\n"
    hooks = dict.fromkeys(["hooks/pre-receive", "hooks/post-index-change"], f"#!/bin/sh\ntouch {ran}\nexit 1")
    write_files(Path.home(), {".gitconfig": f"{settings}[user]\nuseConfigOnly = true\n{drivers}", **hooks})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    run = await Run.of(folder, repo)
    attributes = "*.txt filter=own diff=own\n"
    write_files(run.root, {".gitattributes": attributes, "new.txt": "1", ".git/config": drivers})
    assert "filter own" in (await run.held())["new.txt"]
    commit = await run.deliver()
    await run.copy.remove()
    await run.copy.reset(commit)
    assert (run.root / "unix.txt").read_bytes() == b"a\n"
    assert not ran.exists()


async def test_a_change_of_spelling_is_delivered_where_git_ignores_case(folder, tmp_path):
    repo = make_repo(tmp_path / "repo", {})
    git(repo, "config", "core.ignoreCase", "true")
    commit_files(repo, {"readme": "1", ".gitignore": "*.log\n"})
    run = await Run.of(folder, repo)
    (run.root / "readme").rename(run.root / "README")
    write_files(run.root, {"A.LOG": ""})
    assert (await run.store.entries(await run.copy.snapshot())).keys() == {"README", ".gitignore"}
