import asyncio
import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.core.judging import prd_of, state_of
from tests.git.repos import NOON, Run, commit_files, fingerprint
from tests.support import git, make_repo, wait_for, write_files
from treadle.git.adoption import adopt
from treadle.git.origin import find_origin
from treadle.git.remote import DeliveryFailed
from treadle.git.store import Fenced, Store
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.standing import Standing
from treadle.storage.checkpoint import save_checkpoint
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import Origin
from treadle.storage.stop_marker import Stopped, request_stop

BRANCH = "treadle/test-run"
LEASE = "refs/treadle/test-run/lease"


@pytest.fixture
async def run(folder, tmp_path):
    return await Run.of(folder, tmp_path / "my repo", {"a": "a\n"})


def add_to_branch(run, files):
    git(run.repo, "switch", "-q", BRANCH)
    commit = commit_files(run.repo, files)
    git(run.repo, "switch", "-q", "main")
    return commit


async def test_delivery_adds_its_refs_and_changes_nothing_else(run):
    before = fingerprint(run.repo)
    commit, aside = await run.commit({"b": b""}), await run.commit({"c": b""})
    for _ in range(2):
        await run.store.push(commit, also={"reverted/3": aside})
    assert git(run.repo, "rev-parse", BRANCH, "refs/treadle/test-run/reverted/3").split() == [commit, aside]
    assert before.items() <= fingerprint(run.repo).items()


@pytest.mark.parametrize("kind", ["shallow", "partial", "worktree", "bare", "empty", "sha256"])
async def test_every_kind_of_repository_takes_the_branch(kind, folder, tmp_path):
    source, repo = make_repo(tmp_path / "source", {"a": "old"}), tmp_path / "repo"
    commit_files(source, {"a": "new"})
    git(source, "config", "uploadpack.allowFilter", "true")
    clone = {"shallow": "--depth=1", "partial": "--filter=blob:none", "bare": "--bare"}
    if kind in clone:
        git(tmp_path, "clone", "-q", clone[kind], source.as_uri(), "repo")
    elif kind == "worktree":
        git(source, "worktree", "add", "-q", "--detach", repo)
    elif kind == "sha256":
        git(tmp_path, "init", "-q", "--object-format=sha256", "repo")
        commit_files(repo, {"a": "new"})
    else:
        make_repo(repo, {})
    run = await Run.of(folder, repo)
    write_files(run.root, {"b": "work"})
    commit = await run.store.commit(await run.copy.snapshot(), run.base, "Work", NOON)
    await run.store.push(commit)
    await run.copy.reset(commit)
    assert git(repo, "show", f"{BRANCH}:b") == "work"
    assert git(run.root, "fsck", "--no-dangling") == ""


async def test_the_history_is_not_sent_back_when_the_base_branch_has_moved_on(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {f"{number}": f"{number}" for number in range(150)})
    commit_files(run.repo, {"later": ""})
    await run.store.push(await run.commit({"b": b""}))
    assert not list(run.repo.glob(".git/objects/pack/*"))


async def test_a_checked_out_branch_is_refused_even_where_git_would_update_it(run):
    await run.store.push(run.base)
    git(run.repo, "config", "receive.denyCurrentBranch", "updateInstead")
    git(run.repo, "switch", "-q", BRANCH)
    with pytest.raises(DeliveryFailed, match=r"checked out.*treadle resume test-run"):
        await run.store.push(await run.commit({"b": b""}))
    assert not (run.repo / "b").exists()


async def test_a_moved_repository_is_explained_and_takes_the_branch_once_it_is_back(run, tmp_path):
    commit = await run.commit({"b": b""})
    run.repo.rename(tmp_path / "moved")
    with pytest.raises(DeliveryFailed, match=r"move it back.*treadle resume test-run"):
        await run.store.push(commit)
    run.repo.symlink_to(tmp_path / "moved")
    await run.store.push(commit)
    assert git(run.repo, "rev-parse", BRANCH) == commit


async def test_a_branch_named_treadle_is_explained(run):
    git(run.repo, "branch", "treadle")
    with pytest.raises(DeliveryFailed, match="git branch -m treadle"):
        await run.store.push(run.base)


async def test_the_lock_of_a_killed_push_is_cleared(run):
    write_files(run.repo, {f".git/refs/heads/{BRANCH}.lock": ""})
    os.utime(run.repo / f".git/refs/heads/{BRANCH}.lock", (1, 1))
    await run.store.push(run.base)
    assert git(run.repo, "rev-parse", BRANCH) == run.base


async def test_commits_that_people_add_are_never_overwritten_and_can_be_adopted(run):
    first = await run.commit({"b": b""})
    await run.store.push(first)
    theirs = add_to_branch(run, {"theirs": "1"})
    await run.store.push(first)
    assert await adopt(run.store, first) == theirs
    ours = await run.commit({"ours": b""}, first)
    with pytest.raises(DeliveryFailed, match="adopts them"):
        await run.store.push(ours)
    joined = await adopt(run.store, ours)
    assert await adopt(run.store, ours) == joined == await adopt(run.store, joined)
    await run.store.push(joined)
    assert git(run.repo, "ls-tree", "--name-only", BRANCH).split() == ["a", "b", "ours", "theirs"]


@pytest.mark.parametrize("how", ["squashed", "reset"])
async def test_what_people_took_off_the_branch_does_not_come_back(run, how):
    kept = await run.commit({"kept": b"1"})
    delivered = await run.commit({"removed": b"2"}, kept)
    await run.store.push(delivered)
    squashed = git(run.repo, "commit-tree", f"{kept}^{{tree}}", "-p", run.base, "-m", "Squashed")
    theirs = squashed if how == "squashed" else kept
    git(run.repo, "branch", "-f", BRANCH, theirs)
    assert await adopt(run.store, delivered, delivered) == theirs

    head = await adopt(run.store, await run.commit({"undelivered": b"3"}, delivered), delivered)
    await run.store.push(head)
    assert git(run.repo, "ls-tree", "--name-only", BRANCH).split() == ["a", "kept", "undelivered"]
    assert git(run.repo, "rev-parse", f"{BRANCH}^") == theirs


async def test_added_commits_that_conflict_are_explained(run):
    await run.store.push(run.base)
    add_to_branch(run, {"a": "theirs"})
    with pytest.raises(DeliveryFailed, match=r"conflict with the run's in a\. Move them aside"):
        await adopt(run.store, await run.commit({"a": b"ours"}))


async def second_host(run, tmp_path):
    (tmp_path / "host").mkdir()
    store = Store(RunFolder(tmp_path / "host/test-run"))
    await store.create(await find_origin(None, None, around=run.repo))
    return store


async def test_a_host_that_takes_the_lease_gets_the_run_and_fences_the_old_one(run, tmp_path):
    other = await second_host(run, tmp_path)
    assert await other.fetch_published() is None
    head = await run.commit({"b": b"work"})
    first = await run.store.publish({"prd": b"p", "host": b"1"}, expect=None, head=None)
    second = await run.store.publish({"notes/1": b"n"}, expect=first, head=head)
    assert await run.store.publish({"notes/1": b"n"}, expect=first, head=head) == second
    published = await other.fetch_published()
    assert (published.lease, published.head) == (second, head)
    assert published.files == {"prd": b"p", "host": b"1", "notes/1": b"n"}
    assert await other.read(head, "b") == b"work"
    await other.publish({"host": b"2"}, expect=second, head=None)
    for expect in (second, None):
        with pytest.raises(Fenced):
            await run.store.publish({}, expect=expect, head=await run.commit({"late": b""}, head))
    assert git(run.repo, "rev-parse", BRANCH) == head


async def test_of_two_hosts_that_publish_at_once_one_wins(run, tmp_path):
    stores = [run.store, await second_host(run, tmp_path)]
    claims = [store.publish({"host": b"%d" % n}, expect=None, head=None) for n, store in enumerate(stores)]
    results = await asyncio.gather(*claims, return_exceptions=True)
    assert [result for result in results if not isinstance(result, Fenced)] == [
        git(run.repo, "rev-parse", LEASE)
    ]


async def test_the_lease_stays_when_the_branch_is_refused(run):
    lease = await run.store.publish({}, expect=None, head=run.base)
    git(run.repo, "switch", "-q", BRANCH)
    with pytest.raises(DeliveryFailed, match="checked out"):
        await run.store.publish({"a": b""}, expect=lease, head=await run.commit({"b": b""}))
    assert git(run.repo, "rev-parse", LEASE) == lease


@pytest.fixture
def faults():
    """Answers that the served repository gives in place of its next ones."""
    return []


@pytest.fixture
def served(tmp_path, faults):
    """A repository behind git's own HTTP backend, for the user `me` with the password `sesame`."""
    repo = make_repo(tmp_path / "served", {"a": ""})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if faults:
                self.wfile.write(faults.pop(0))
                return
            if self.headers.get("Authorization") != f"Basic {base64.b64encode(b'me:sesame').decode()}":
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            request = {"PATH_TRANSLATED": f"{tmp_path}{path}", "QUERY_STRING": query, "REMOTE_USER": "me"}
            request |= {"REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers.get("Content-Type", "")}
            env = {**request, "GIT_HTTP_EXPORT_ALL": "1", "PATH": os.environ["PATH"]}
            answer = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer.stdout)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield repo, f"127.0.0.1:{server.server_port}/served"
        server.shutdown()


async def test_a_remote_gets_the_users_credentials_but_not_their_hooks(served, folder):
    repo, address = served
    settings = '[credential]\nhelper = "!echo username=me; echo password=sesame; :"\n'
    settings += "[core]\nhooksPath = ~/hooks\n[push]\ngpgSign = true\n"
    refusing = dict.fromkeys(["hooks/pre-push", "hooks/reference-transaction"], "#!/bin/sh\nexit 1\n")
    write_files(Path.home(), {".gitconfig": settings, **refusing})
    store = Store(folder)
    base = await store.create(Origin(location=f"http://{address}", local=False))
    commit = await store.commit(await store.edit(base, {"b": b""}), base, "Work", NOON)
    await store.push(commit)
    assert git(repo, "rev-parse", BRANCH) == commit


@pytest.mark.parametrize("login", ["", "me:wrong-password@"])
async def test_a_refused_login_fails_without_a_prompt_or_the_password(served, folder, login):
    with pytest.raises(DeliveryFailed, match="without a prompt") as raised:
        await Store(folder).create(Origin(location=f"http://{login}{served[1]}", local=False))
    assert "wrong-password" not in str(raised.value)


@pytest.mark.parametrize("fault", [b"HTTP/1.0 503 Busy\r\n\r\n", b""], ids=["503", "hung up"])
async def test_a_passing_fault_in_a_push_is_waited_out_and_a_refusal_is_not(served, folder, faults, fault):
    repo, address = served
    store = Store(folder)
    base = await store.create(Origin(location=f"http://me:sesame@{address}", local=False))
    commit = await store.commit(await store.edit(base, {"b": b""}), base, "Work", NOON)

    faults += [b"HTTP/1.0 403 No\r\n\r\n"] * 9
    with pytest.raises(DeliveryFailed, match="403"):
        await store.push(commit)
    assert not folder.events.exists()

    faults[:] = [fault] * 3
    await store.push(commit)
    assert git(repo, "rev-parse", BRANCH) == commit and "out of reach" in folder.events.read_text()


async def test_a_kill_ends_the_wait_for_a_push_but_the_last_push_is_still_tried_again(served, folder, faults):
    repo, address = served
    store, busy, halt = Store(folder), b"HTTP/1.0 503 Busy\r\n\r\n", Halt(reason=Reason.KILLED)
    base = await store.create(Origin(location=f"http://me:sesame@{address}", local=False))
    commit = await store.commit(await store.edit(base, {"b": b""}), base, "Work", NOON)

    faults += [busy] * 99
    waiting = asyncio.create_task(store.push(commit))
    await asyncio.to_thread(wait_for, folder.events.exists)
    request_stop(folder, halt)
    with pytest.raises((Stopped, DeliveryFailed)):
        await waiting
    # Fifteen seconds of patience would have been six tries.
    assert len(faults) > 99 - 6

    save_checkpoint(folder, state_of(prd_of(), Standing()).but(halt=halt))
    faults[:] = [busy] * 2
    await store.push(commit)
    assert git(repo, "rev-parse", BRANCH) == commit
