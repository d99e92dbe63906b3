import shutil

import pytest

from tests.git.repos import Run, commit_files, listing
from tests.support import git, make_repo, write_files


@pytest.fixture
def repo(tmp_path):
    """Holds `vendor/my lib`, which holds `inner`."""
    make_repo(tmp_path / "inner", {"deep.c": "deep"})
    for name, url, path in [("lib", "../inner", "inner"), ("repo", "../lib", "vendor/my lib")]:
        outer = make_repo(tmp_path / name, {f"{name}.c": name})
        git(outer, "submodule", "-q", "add", url, path)
        git(outer, "commit", "-qm", "Add a submodule")
    return outer


async def test_the_users_own_checkouts_supply_the_files_and_gitlinks_are_delivered(repo, folder, tmp_path):
    git(repo, "submodule", "-q", "update", "--init", "--recursive")
    shutil.rmtree(tmp_path / "lib")
    shutil.rmtree(tmp_path / "inner")
    run = await Run.of(folder, repo, setup="git submodule update --init --recursive")
    assert await run.copy.set_up(0) is None
    assert (run.root / "vendor/my lib/inner/deep.c").read_text() == "deep"
    assert git(run.root, "status", "--porcelain") == ""
    write_files(run.root, {"vendor/my lib/lib.c": "edited", "vendor/my lib/new.c": "", "repo.c": "work"})
    assert await run.changed() == {"repo.c"}
    assert [*await run.held()] == ["vendor/my lib"] and "submodule" in run.copy.held.drops[0].why
    await run.copy.reset(run.base)
    assert (run.root / "vendor/my lib/lib.c").read_text() == "lib" and not await run.held()
    shutil.rmtree(run.root / "vendor")
    assert await run.changed() == set()


async def test_neither_the_outer_attributes_nor_a_build_by_setup_count_as_edits(repo, folder):
    commit_files(repo, {".gitattributes": "*.c text eol=crlf\n"})
    git(repo, "submodule", "-q", "update", "--init", "--recursive")
    run = await Run.of(folder, repo, setup="echo made > 'vendor/my lib/config.h'")
    assert await run.copy.set_up(0) is None
    assert not await run.held()
    assert git(run.root, "check-attr", "eol", "vendor/my lib/lib.c").endswith("unspecified")


async def test_a_submodule_that_is_not_checked_out_comes_from_its_address(repo, folder, tmp_path):
    git(tmp_path, "clone", "-q", "repo", "elsewhere/clone")
    run = await Run.of(folder, tmp_path / "elsewhere/clone")
    assert (run.root / "vendor/my lib/inner/deep.c").read_text() == "deep"


async def test_a_submodule_that_cannot_be_had_is_an_empty_folder(repo, folder, tmp_path, caplog):
    git(tmp_path, "clone", "-q", "repo", "clone")
    shutil.rmtree(tmp_path / "lib")
    run = await Run.of(folder, tmp_path / "clone")
    assert listing(run.root / "vendor") == {"my lib"} and "my lib is left empty" in caplog.text
    assert await run.changed() == set()
