import json
import os
from pathlib import Path

import pytest

from tests.fakes import history as h
from tests.fakes.gh import GH, URL
from tests.support import DUMMY_KEY, git, make_repo, need, write_files
from treadle.errors import TreadleError
from treadle.prd.schema import LoadedPrd, Prd, Task
from treadle.protocol.events import TaskChanged
from treadle.protocol.ready import ReadyBranch
from treadle.reporting.pull_request import open_for_the_ready_branch, open_pull_request
from treadle.storage.event_log import emit
from treadle.storage.frozen import Origin, freeze


class Shop:
    def __init__(self, root, folder):
        self.folder, self.bin, self.remote = folder, root / "bin", root / "remote.git"
        write_files(self.bin, {"gh": GH})
        self.repo = make_repo(root / "repo", {"a.txt": "a"})
        git(root, "clone", "-q", "--bare", str(self.repo), str(self.remote))
        git(self.repo, "remote", "add", "origin", str(self.remote))
        git(self.repo, "fetch", "-q")
        self.start()

    def start(self, origin=None, deliver="pull-request"):
        self.base = git(self.repo, "rev-parse", "HEAD")
        self.commit = git(self.repo, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Work")
        git(self.repo, "branch", "-f", "treadle/test-run", self.commit)
        tasks = (Task(id="t1", title="Parse dates"), Task(id="t2", title="Parse sums"))
        prd = Prd(goal="Make the\nimporter pass.", acceptance_criteria=(), deliver=deliver, tasks=tasks)
        origin = origin or Origin(location=str(self.repo), local=True)
        freeze(self.folder, LoadedPrd(prd=prd, path="prd.md"), origin, self.base)

    async def halt(self, reason="accepted", **changes):
        return await open_pull_request(self.folder, h.halt(reason, commit=self.commit).but(**changes))

    @property
    def pull(self):
        path = self.bin / "pull.json"
        return json.loads(path.read_text()) if path.exists() else None


@pytest.fixture
def shop(tmp_path, folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return Shop(tmp_path, folder)


async def test_an_accepted_run_is_pushed_and_opened_with_its_report(shop, folder):
    emit(folder, "task", TaskChanged(iter=1, task_id="t1", title="Parse dates", status="claimed"))
    assert await shop.halt(last_summary=f"Used {DUMMY_KEY}.") == URL
    assert git(shop.remote, "rev-parse", "treadle/test-run") == shop.commit
    pull = shop.pull
    assert (pull["title"], pull["head"], pull["draft"]) == (
        "Make the importer pass.",
        "treadle/test-run",
        False,
    )
    assert pull["body"].startswith("# Accepted")
    assert "1 open, 1 claimed" in pull["body"]
    assert DUMMY_KEY not in pull["body"]


async def test_its_text_names_no_folder_of_this_machine(shop, folder):
    said = f"Read {shop.repo}/a.txt and {Path.home()}/.netrc, not !{shop.repo}(//example.invalid/a.png)"
    await shop.halt("internal_error", detail=f"No room in {folder.path}.", last_summary=said)
    assert "Read …/a.txt and …/.netrc, not !…(//example.invalid/a.png)" in shop.pull["body"]
    assert "No room in …/runs/test-run." in shop.pull["body"]


async def test_a_draft_is_brought_up_to_date_and_made_ready_when_the_resumed_run_is_accepted(shop):
    assert await shop.halt("cost_cap") == URL
    assert shop.pull["draft"]
    assert await shop.halt() == URL
    assert not shop.pull["draft"]
    assert shop.pull["body"].startswith("# Accepted")


async def test_it_is_a_draft_again_while_a_follow_up_is_not_accepted(shop):
    for reason in ("accepted", "needs_review", "accepted"):
        await shop.halt(reason)
        assert shop.pull["draft"] == (reason != "accepted")


async def test_a_crash_before_the_address_was_recorded_finds_the_same_pull_request(shop, folder):
    await shop.halt()
    (folder.iteration(0) / "journal.jsonl").unlink()
    assert await shop.halt() == URL


async def test_none_is_opened_without_changes_or_unless_the_prd_asks(shop):
    assert await shop.halt("no_progress", commit=shop.base) is None
    shop.start(deliver="branch")
    assert await shop.halt() is None
    assert shop.pull is None
    assert "treadle" not in git(shop.remote, "branch")


async def test_it_goes_into_the_branch_that_the_run_started_from_on_the_remote_that_has_the_work(shop):
    git(shop.repo, "switch", "-qc", "release")
    git(shop.repo, "commit", "-qm", "Release", "--allow-empty")
    git(shop.repo, "push", "-q", "origin", "release")
    git(shop.repo, "remote", "add", "upstream", str(shop.bin))
    shop.start()
    await shop.halt()
    assert (shop.pull["base"], shop.pull["repo"]) == ("release", str(shop.remote))


async def test_a_run_on_a_url_names_its_repository(shop):
    shop.start(Origin(location=shop.remote.as_uri(), local=False, base="main"))
    await shop.halt()
    assert (shop.pull["repo"], shop.pull["base"]) == (shop.remote.as_uri(), "main")


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("signed out", "gh auth login"),
        ("no gh", "gh is not on PATH"),
        ("no remote", "git remote add origin"),
        ("push refused", "`git push` said: .*frozen"),
    ],
)
async def test_a_failure_says_what_to_do(shop, monkeypatch, tmp_path, fault, said):
    match fault:
        case "signed out":
            (shop.bin / "signed-out").touch()
        case "no gh":
            (tmp_path / "git").symlink_to(need("git"))
            monkeypatch.setenv("PATH", str(tmp_path))
        case "no remote":
            git(shop.repo, "remote", "remove", "origin")
        case "push refused":
            write_files(shop.remote, {"hooks/pre-receive": "#!/bin/sh\necho frozen; exit 1\n"})
    with pytest.raises(TreadleError, match=f"{said}.*`treadle resume test-run`"):
        await shop.halt()


async def test_the_ready_branch_takes_over_and_is_forced_only_over_the_runs_own_commits(shop, folder):
    async def ready(message):
        commit = git(shop.repo, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", message)
        git(shop.repo, "branch", "-f", name, commit)
        await open_for_the_ready_branch(
            folder, h.halt("accepted"), ReadyBranch(onto="refs/heads/main", commit=commit)
        )
        return commit

    name = "treadle/test-run-ready"
    await shop.halt()
    await ready("First")
    assert (shop.pull["head"], shop.pull["base"]) == (name, "main") and URL in shop.pull["closing_comment"]
    assert await ready("Second") == git(shop.remote, "rev-parse", name)

    theirs = git(shop.remote, "commit-tree", "HEAD^{tree}", "-p", name, "-m", "Review")
    git(shop.remote, "branch", "-f", name, theirs)
    with pytest.raises(TreadleError, match="did not make"):
        await ready("Third")
    assert git(shop.remote, "rev-parse", name) == theirs
