"""The ready branch, from a run's commits to the user's repository."""

import subprocess
from pathlib import Path

import pytest

from tests.core.judging import prd_of, state_of
from tests.git.repos import NOON, commit_files
from tests.runs import frozen_folder
from tests.support import git, make_repo, need
from treadle.activities.new_base import catch_up
from treadle.errors import TreadleError
from treadle.git.commits import commit_put_back, commit_work
from treadle.git.copies.working_copy import WorkingCopy
from treadle.git.ready.branch import write_ready
from treadle.git.ready.outlook import outlook_of
from treadle.git.ready.signing import as_the_user
from treadle.git.remote import DeliveryFailed
from treadle.git.store import Store
from treadle.protocol.events import ChangesDropped
from treadle.protocol.ready import ReadyRequest
from treadle.protocol.spend import Allowance
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.state import Iteration
from treadle.storage.event_log import emit
from treadle.storage.frozen import frozen_run

OWN, READY = "treadle/test-run", "treadle/test-run-ready"


class Shop:
    """A run whose iterations and checks are taken as read."""

    async def start(self, folder, repo):
        self.folder, self.repo, self.store = folder, make_repo(repo, {"lib": "start\n"}), Store(folder)
        git(repo, "config", "user.name", "Ada")
        git(repo, "config", "user.email", "ada@example.com")
        prd = prd_of(tasks=[{"id": f"slug-{name}", "title": f"add {name}"} for name in "abc"])
        base = (await frozen_folder(folder, repo, prd)).base_commit
        self.state = state_of(prd, Standing(head=base, tasks="ccc")).but(
            run_id="test-run", branch=OWN, repo=str(repo), base_commit=base
        )
        return self

    async def work(self, task, files, summary="Did it."):
        state, allowance = self.state, Allowance(tokens=1, cost=None)
        head, number = state.standing.head, state.iteration + 1
        iteration = Iteration(
            number=number, lane=0, task=task, base=head, allowance=allowance, started_at=NOON
        )
        tree = await self.store.edit(head, {path: text and text.encode() for path, text in files.items()})
        self.state = state.but(iteration=number)
        await self.deliver(await commit_work(self.store, iteration, summary, tree, head))

    async def deliver(self, head):
        self.state = self.state.but(standing=self.state.standing.but(head=head)).delivered()
        await self.store.push(self.state.standing.for_the_branch)

    async def prepare(self, **options):
        self.wanted = await as_the_user(ReadyRequest(**options), str(self.repo))
        asked = self.state.but(ready=self.state.ready.but(wanted=self.wanted))
        self.state, head = await catch_up(self.folder, asked)
        await self.deliver(head)
        return self.state.standing.effort(FINISH).conflicts

    async def ready(self, resolved=None, **options):
        assert await self.prepare(**options) == tuple(resolved or ())
        if resolved:
            self.state = self.state.but(standing=self.state.standing.without_efforts([FINISH]))
            await self.work(FINISH, resolved)
        return await self.write()

    async def write(self):
        ready = await write_ready(self.store, self.state, self.wanted)
        self.state = self.state.but(ready=ready.but(wanted=None))
        assert git(self.repo, "diff", OWN, READY) == ""
        return git(self.repo, "rev-parse", READY)

    def log(self, form="%s", since="main"):
        return git(
            self.repo, "log", "--reverse", "--first-parent", f"--format={form}", f"{since}..{READY}"
        ).split("\n")

    def by_hand(self, branch, files):
        git(self.repo, "switch", "-q", branch)
        commit = commit_files(self.repo, files)
        git(self.repo, "switch", "-q", "main")
        return commit


@pytest.fixture
async def shop(folder, tmp_path):
    return await Shop().start(folder, tmp_path / "my repo")


async def test_interleaved_tasks_and_their_mends_become_one_commit_each_on_the_newest_base(shop):
    await shop.work(0, {"lib": "start\na?\n", "scratch": "x"}, "Began; it still fails.")
    await shop.work(1, {"lib": "start\na?\nb\n", "b": "wrong"})
    await shop.work(0, {"lib": "start\na\nb\n", "scratch": None}, "Finished a.")
    await shop.work(FINISH, {"b": "right"})
    newest = commit_files(shop.repo, {"other": "1"})
    tip = await shop.ready()

    assert shop.log("%s by %an %ce") == ["Add b by Ada ada@example.com", "Add a by Ada ada@example.com"]
    assert git(shop.repo, "show", f"{READY}^:lib", f"{READY}^:b") == "start\nb\nright"
    assert git(shop.repo, "rev-parse", f"{READY}~2") == newest
    assert shop.log("%(trailers:key=Treadle-Run,valueonly,separator=)") == ["test-run"] * 2
    assert "still fails" not in "".join(shop.log("%b")) and await shop.ready() == tip
    assert "slug" not in git(shop.repo, "log", "--format=%s", OWN)

    await shop.ready(squash=True)
    assert shop.log() == ["Win"] and shop.log("%b")[:2] == ["- add b", "- add a"]


async def test_a_conflict_stays_off_the_branch_and_its_resolution_joins_the_tasks(shop):
    await shop.work(0, {"lib": "start\na\n"})
    await shop.work(1, {"lib": "start\na\nb\n"})
    accepted = shop.state.standing.head
    commit_files(shop.repo, {"lib": "start\nmain\n"})
    assert (await outlook_of(shop.folder, shop.state)).conflicts == await shop.prepare() == ("lib",)
    assert git(shop.repo, "rev-parse", OWN) == accepted

    newest = commit_files(shop.repo, {"later": ""})
    await shop.ready({"lib": "start\na\nb\nmain\n"})
    assert shop.log() == ["Add a", "Add b"] and git(shop.repo, "rev-parse", f"{READY}~2") == newest
    assert git(shop.repo, "show", f"{READY}^:lib") == "start\na\nmain"


async def test_a_message_never_tells_of_what_was_dropped_or_removed(shop):
    await shop.work(0, {"a": "a"}, "Added a, with tests.")
    emit(shop.folder, "dropped", ChangesDropped(iter=1, paths=("tests/test_a.py",)))
    await shop.work(1, {"b": "b"}, "Added b, like test_a.py has it.")
    await shop.work(2, {"c": "c"}, "Added c. Fixes #9.")
    await shop.ready()
    bodies = [row for row in shop.log("%b") if row and not row.startswith("Treadle")]
    assert bodies == ["Changes a.", "Changes b.", "Added c. Fixes issue #9."]
    assert "Fixes issue #9" in git(shop.repo, "log", "-1", OWN)


async def test_a_test_that_was_put_back_is_in_no_commit(shop):
    await shop.work(0, {"a": "a", "lib": "weakened\n"}, "Added a, and eased lib.")
    await shop.work(1, {"b": "b", "lib": "weakened\nmore\n"})
    frozen = await shop.store.entries_at(shop.state.base_commit, ["lib"])
    await shop.deliver(await commit_put_back(shop.store, shop.state.standing.head, frozen, "denied", NOON))
    await shop.work(2, {"lib": "start\nc\n"})
    await shop.ready()
    assert shop.log() == ["Add a", "Add b", "Add c"]
    assert git(shop.repo, "log", "--format=%s", f"main..{READY}", "--", "lib") == "Add c"
    assert "lib" not in "".join(shop.log("%b"))


async def test_lfs_files_of_every_commit_reach_the_users_repository(folder, tmp_path):
    need("git-lfs")
    repo = make_repo(tmp_path / "repo", {})
    git(repo, "lfs", "install", "--local", "--skip-repo")
    commit_files(repo, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    shop, copy = await Shop().start(folder, repo), WorkingCopy(folder, "lane-0", "agent")
    for task, content in enumerate(["first", "second"]):
        await copy.reset(shop.state.standing.head)
        (copy.root / "a.bin").write_text(content)
        await shop.work(task, {"a.bin": (await shop.store.read(await copy.snapshot(), "a.bin")).decode()})
    commit_files(repo, {"main.bin": "theirs"})
    await shop.ready()
    await copy.reset(shop.state.standing.head)
    assert (copy.root / "main.bin").read_text() == "theirs"
    for commit, content in (f"{READY}^", "first"), (READY, "second"):
        git(repo, "merge", "--ff-only", commit)
        assert (repo / "a.bin").read_text() == content


@pytest.mark.parametrize("how", [["--ff-only"], ["--squash"]])
async def test_a_follow_up_after_the_merge_brings_only_its_own_commit(shop, how):
    await shop.work(0, {"lib": "start\na\n"})
    await shop.ready()
    assert (await outlook_of(shop.folder, shop.state)).state == "fast_forward"
    git(shop.repo, "merge", *how, READY)
    git(shop.repo, "commit", "--allow-empty", "-m", "Merged")
    assert (await outlook_of(shop.folder, shop.state)).state == "merged"

    await shop.work(1, {"lib": "start\nb for a\n"})
    await shop.ready()
    assert shop.log() == ["Add b"]


async def test_another_persons_commit_on_the_ready_branch_is_only_ever_built_on(shop):
    await shop.work(0, {"a": "a"})
    await shop.ready()
    theirs = shop.by_hand(READY, {"review": "fix"})
    assert await shop.ready(squash=True) == theirs and git(shop.repo, "show", f"{OWN}:review") == "fix"

    await shop.work(1, {"b": "b"})
    commit_files(shop.repo, {"other": ""})
    await shop.ready()
    assert shop.log(since=theirs) == [f"Merge main into {READY}", "Add b"]

    await shop.work(2, {"c": "c"})
    await shop.prepare()
    late = shop.by_hand(READY, {"late": ""})
    with pytest.raises(DeliveryFailed, match="changed meanwhile"):
        await shop.write()
    git(shop.repo, "switch", "-q", READY)
    with pytest.raises(DeliveryFailed, match="checked out"):
        await shop.ready()
    assert git(shop.repo, "rev-parse", READY) == late and git(shop.repo, "status", "--short") == ""


async def test_a_branch_of_that_name_that_the_run_did_not_make_is_left_alone(shop):
    await shop.work(0, {"a": "a"})
    git(shop.repo, "branch", READY)
    shop.by_hand(READY, {"mine": ""})
    with pytest.raises(DeliveryFailed, match="did not make"):
        await shop.ready()


async def test_peoples_commits_on_the_runs_branch_keep_their_author_and_the_base_is_not_counted(shop):
    await shop.work(0, {"a": "a\n"})
    shop.by_hand(OWN, {"help": "1\n"})
    newest = commit_files(shop.repo, {"big": "line\n" * 99})
    git(shop.repo, "switch", "-q", OWN)
    git(shop.repo, "merge", "main")
    git(shop.repo, "switch", "-q", "main")
    outlook = await outlook_of(shop.folder, shop.state)
    assert (outlook.state, outlook.files, outlook.insertions) == ("fast_forward", 2, 2)
    assert (await catch_up(shop.folder, shop.state))[0].base_commit == newest

    await shop.ready()
    assert shop.log("%s by %an") == ["Add a by Ada", "More by Test"]


async def test_onto_another_branch_takes_the_runs_own_changes_alone_and_can_be_undone(folder, tmp_path):
    repo = make_repo(tmp_path / "repo", {"old": ""})
    git(repo, "branch", "release")
    shop = await Shop().start(folder, repo)
    await shop.work(0, {"a": "a"})
    for onto, files in ("release", ["a", "old"]), ("main", ["a", "lib", "old"]):
        await shop.ready(onto=None if onto == "main" else f"refs/heads/{onto}")
        assert git(repo, "ls-tree", "--name-only", READY).split() == files
        assert shop.log(since=onto) == ["Add a"]


async def test_a_conflict_of_ticks_in_the_task_file_needs_no_agent(folder, tmp_path):
    def tasks(a, more=""):
        return {"TODO.md": f"- [{a}] slug a\n{more}"}

    shop = await Shop().start(folder, make_repo(tmp_path / "repo", tasks(" ")))
    frozen = frozen_run(folder)
    loaded = frozen.loaded.but(task_file=str(shop.repo / "TODO.md"))
    folder.prd.write_text(frozen.but(loaded=loaded).model_dump_json())
    await shop.work(0, tasks("x"))
    commit_files(shop.repo, tasks(" ", "- [ ] new\n"))
    await shop.ready()
    assert git(shop.repo, "show", f"{READY}:TODO.md") == "- [x] slug a\n- [ ] new"


@pytest.mark.parametrize("form", ["ssh", "openpgp"])
async def test_commits_are_signed_as_the_users_own_settings_say(shop, form):
    home = Path.home()
    if form == "ssh":
        subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", home / "key"], check=True)
        (home / "signers").write_text(f"ada@example.com {(home / 'key.pub').read_text()}")
        git(shop.repo, "config", "gpg.ssh.allowedSignersFile", home / "signers")
    else:
        options = ["--batch", "--passphrase", "", "--quick-generate-key", "ada@example.com", "ed25519"]
        subprocess.run([need("gpg"), *options], check=True, capture_output=True)
    (home / ".gitconfig").write_text(f"[commit]\ngpgSign = true\n[gpg]\nformat = {form}\n")
    try:
        await shop.work(0, {".gitconfig": "[user]\nname = Agent\n"})
        git(shop.repo, "config", "user.signingKey", "no-such-key")
        with pytest.raises(DeliveryFailed, match=r"signing failed.*treadle ready test-run"):
            await shop.ready()
        git(shop.repo, "config", "user.signingKey", home / "key" if form == "ssh" else "ada@example.com")
        assert await shop.ready() == await shop.ready()
        assert shop.log("%G? %an") == ["G Ada"]
    finally:
        if form == "openpgp":
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


async def test_a_run_that_recorded_no_base_branch_takes_the_plain_choice_or_asks(shop):
    frozen = frozen_run(shop.folder)
    shop.folder.prd.write_text(frozen.but(origin=frozen.origin.but(branch=None)).model_dump_json())
    await shop.work(0, {"a": "a"})
    git(shop.repo, "branch", "-m", "main", "trunk")
    assert (await outlook_of(shop.folder, shop.state)).onto == "trunk"
    git(shop.repo, "branch", "other")
    git(shop.repo, "switch", "-q", "--detach")
    with pytest.raises(TreadleError, match="--onto"):
        await shop.ready()
