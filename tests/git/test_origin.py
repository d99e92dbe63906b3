import os
import shutil

import pytest

from tests.git.repos import commit_files, fingerprint
from tests.support import git, make_repo, write_files
from treadle.errors import TreadleError
from treadle.git.origin import find_origin, has_branch


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my repo", {"src/a.py": "a\n"})


async def test_the_default_is_head_of_the_repository_around_the_folder(repo):
    git(repo, "switch", "-q", "--detach")
    origin = await find_origin(None, None, around=repo / "src")
    assert (origin.location, origin.base, origin.warnings) == (str(repo), git(repo, "rev-parse", "HEAD"), ())


async def test_a_base_may_be_an_annotated_tag(repo):
    git(repo, "tag", "-am", "One", "v1")
    commit_files(repo, {"b": ""})
    assert (await find_origin(None, "v1", around=repo)).base == git(repo, "rev-parse", "HEAD~")


async def test_uncommitted_changes_get_a_warning_without_an_index_refresh(repo):
    write_files(repo, {"docs/prd.md": "", "new.txt": ""})
    os.utime(repo / "src/a.py", (1, 1))
    before = fingerprint(repo)
    (warning,) = (await find_origin(None, None, around=repo, ignoring=[repo / "docs/prd.md"])).warnings
    assert "new.txt" in warning and "prd.md" not in warning
    assert fingerprint(repo) == before


async def test_a_filter_that_cannot_be_run_gets_a_warning(repo, tmp_path, monkeypatch):
    commit_files(
        repo, {"a/.gitattributes": "*.psd filter=lfs -text\n*.key filter=git-crypt\n# * filter=old\n"}
    )
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    lfs, other = (await find_origin(None, None, around=repo)).warnings
    assert "pointer files" in lfs and "the git filter git-crypt." in other


@pytest.mark.parametrize("url", ["https://git.invalid/a.git", "git@git.invalid:a/b.git"])
async def test_a_url_is_taken_as_it_is(url, tmp_path):
    origin = await find_origin(url, "dev", around=tmp_path)
    assert (origin.location, origin.local, origin.base) == (url, False, "dev")


@pytest.mark.parametrize(
    ("where", "base", "message"),
    [("nowhere", None, "no folder"), (".", None, "git init"), ("my repo", "--all", "not a branch")],
)
async def test_a_wrong_repository_or_base_is_explained(repo, where, base, message):
    with pytest.raises(TreadleError, match=message):
        await find_origin(where, base, around=repo.parent)


async def test_a_bare_repository_whose_head_is_missing_is_not_taken_for_empty(repo, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "master", "bare.git")
    git(repo, "push", "-q", "../bare.git", "main")
    with pytest.raises(TreadleError, match="--base"):
        await find_origin("bare.git", None, around=tmp_path)


async def test_a_missing_git_is_explained(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(repo))
    with pytest.raises(TreadleError, match="no git"):
        await find_origin(None, None, around=repo)


async def test_only_the_runs_own_branch_counts(repo):
    git(repo, "branch", "treadle/used")
    git(repo, "branch", "refs/heads/treadle/free")
    origin = await find_origin(None, None, around=repo)
    assert await has_branch(origin, "used") and not await has_branch(origin, "free")
