from tests.git.repos import Run, commit_files
from tests.support import git, make_repo


async def test_a_copy_has_the_tags_of_its_history_for_a_build_to_take_its_version_from(folder, tmp_path):
    repo = make_repo(tmp_path, {"a": "1"})
    git(repo, "tag", "-am", "First", "v1.0")
    commit_files(repo, {"a": "2"})
    git(repo, "tag", "light")
    git(repo, "switch", "-qc", "later")
    commit_files(repo, {"a": "3"})
    git(repo, "tag", "v2.0")
    git(repo, "switch", "-q", "main")
    run = await Run.of(folder, repo)
    await run.copy.reset(await run.commit({"a": b"4"}))
    assert git(run.root, "describe").startswith("v1.0-2-g")
    assert git(run.root, "tag").split() == ["light", "v1.0"]
    git(run.root, "fsck")
