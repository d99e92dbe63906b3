import hashlib
import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.git.repos import NOON, Run, commit_files
from tests.support import git, make_repo, need, write_files
from treadle.git.copies.working_copy import WorkingCopy
from treadle.git.lfs import Lfs
from treadle.git.origin import find_origin
from treadle.git.pruning import prune
from treadle.git.remote import DeliveryFailed
from treadle.git.store import Store
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import freeze, frozen_run

RULE = "*.bin filter=lfs diff=lfs merge=lfs -text\n"


def name_of(content):
    return hashlib.sha256(content.encode()).hexdigest()


def pointer_to(content):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{name_of(content)}\nsize {len(content)}\n"


def contents_in(repo):
    return {file.read_text() for file in repo.glob(".git/lfs/objects/*/*/*")}


@pytest.fixture
def repo(tmp_path):
    need("git-lfs")
    repo = make_repo(tmp_path / "my repo", {})
    git(repo, "lfs", "install", "--local", "--skip-repo")
    commit_files(repo, {".gitattributes": RULE, "old.bin": "old", "same.bin": "same"})
    return repo


@pytest.fixture
def server():
    """The batch API of Git LFS, with its basic transfers."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self, body=b"", status=200):
            head = f"HTTP/1.0 {status} X\r\nContent-Type: application/vnd.git-lfs+json\r\n"
            self.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)

        def body(self):
            return self.rfile.read(int(self.headers["Content-Length"]))

        def do_POST(self):
            asked = json.loads(self.body())
            served.requests.append(self.path)
            if served.full:
                return self.answer(b'{"message": "Over the quota"}', 422)
            for one in asked["objects"]:
                one["actions"] = {asked["operation"]: {"href": f"{served.url}/{one['oid']}"}}
            return self.answer(json.dumps({"objects": asked["objects"]}).encode())

        def do_GET(self):
            self.answer(served.objects[self.path[1:]].encode())

        def do_PUT(self):
            served.objects[self.path[1:]] = self.body().decode()
            self.answer()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.objects, served.requests, served.full = {}, [], False
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


async def test_copies_hold_the_content_and_the_users_repository_gets_pointers_and_objects(repo, folder):
    run = await Run.of(folder, repo, max_file_size=100)
    assert (run.root / "old.bin").read_text() == "old" and git(run.root, "status", "--porcelain") == ""
    write_files(run.root, {"old.bin": "draft", "late.dat": "late"})
    await run.copy.snapshot()
    large = "large" * 100
    write_files(run.root, {"old.bin": "edited", "new.bin": large, "empty.bin": ""})
    write_files(run.root, {".gitattributes": RULE + "*.dat filter=lfs\n"})
    assert not await run.held()
    commit = await run.deliver()
    for path, content in {"old.bin": "edited", "new.bin": large, "late.dat": "late"}.items():
        assert git(repo, "show", f"{commit}:{path}") == pointer_to(content).strip()
    assert contents_in(repo) == {"old", "same", "edited", large, "late"}
    git(repo, "merge", "-q", "--ff-only", commit)
    assert (repo / "new.bin").read_text() == large and git(repo, "status", "--porcelain") == ""

    await prune(run.store, time.time_ns())
    assert {file.read_text() for file in Lfs(run.store).files()} == contents_in(repo)
    check = WorkingCopy(folder, "check", "check")
    await check.reset(commit)
    assert (check.root / "old.bin").read_text() == "edited"


async def test_a_worker_fetches_again_for_a_new_run_under_an_old_id(repo, folder):
    await Run.of(folder, repo)
    shutil.rmtree(folder.path)
    assert ((await Run.of(folder, repo)).root / "old.bin").read_text() == "old"


async def test_neither_a_secret_nor_a_pointer_to_nothing_is_delivered(repo, folder, server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "n0t-for-any-commit")
    shutil.rmtree(repo / ".git/lfs/objects" / name_of("same")[:2])
    (repo / "same.bin").unlink()
    run = await Run.of(folder, repo)
    assert "only pointers in the run's copies: same.bin. Run `git lfs fetch`" in folder.events.read_text()
    files = {"key.bin": secret, "key.txt": pointer_to(secret), "lost.bin": pointer_to("lost")}
    write_files(run.root, {**files, ".lfsconfig": f"[lfs]\nurl = {server.url}\nfetchexclude = *\n"})
    held = await run.held()
    assert held.keys() == files.keys() and "secret" in held["key.bin"] and "pointer" in held["lost.bin"]
    commit = await run.deliver()
    for name in ("old.bin", "same.bin"):
        (run.root / name).unlink()
    await run.copy.reset(commit)
    assert (run.root / "old.bin").read_text() == "old"
    assert secret not in contents_in(repo) and not server.requests


async def test_an_agent_cannot_bring_lfs_into_a_repository_to_pass_the_size_limit(folder, tmp_path):
    need("git-lfs")
    run = await Run.of(folder, tmp_path / "repo", {"a": ""}, max_file_size=100)
    write_files(run.root, {".gitattributes": RULE, "new.bin": "large" * 100})
    assert [*await run.held()] == ["new.bin"]


async def test_where_git_lfs_cannot_be_used_its_files_are_held_back(repo, folder):
    git(repo, "config", "lfs.extension.crypt.clean", "cat")
    run = await Run.of(folder, repo)
    assert (run.root / "old.bin").read_text() == pointer_to("old")
    write_files(run.root, {"new.bin": "new"})
    assert "filter lfs" in (await run.held())["new.bin"]


async def test_a_url_gives_and_takes_contents_at_the_server_that_the_base_names(repo, folder, server):
    commit_files(repo, {".lfsconfig": f"[lfs]\nurl = {server.url}/users\n"})
    server.objects = {name_of(content): content for content in ("old", "same")}
    url = "https://git.invalid/repo"
    write_files(Path.home(), {".gitconfig": f'[url "{repo}"]\ninsteadOf = {url}\n'})
    loaded = frozen_run((await Run.of(RunFolder.of("other"), repo)).folder).loaded
    origin, store = await find_origin(url, None, around=repo), Store(folder)
    freeze(folder, loaded, origin, base := await store.create(origin))
    copy = WorkingCopy(folder, "lane-0", "agent")
    await copy.reset(base)
    assert (copy.root / "old.bin").read_text() == "old"

    write_files(copy.root, {"new.bin": "new", ".lfsconfig": f"[lfs]\nurl = {server.url}/agents\n"})
    commit = await store.commit(await copy.snapshot(), base, "Work", NOON)
    server.full = True
    with pytest.raises(DeliveryFailed, match="Over the quota"):
        await store.push(commit)
    assert not git(repo, "branch", "--list", "treadle/*")
    server.full = False
    await store.push(commit)
    assert server.objects[name_of("new")] == "new" and set(server.requests) == {"/users/objects/batch"}
