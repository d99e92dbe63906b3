import errno
import itertools
import os
from hashlib import sha1
from pathlib import Path

import pytest

from tests.git.repos import NOON, Run, commit_files
from tests.support import git, make_repo, need, write_files
from treadle.errors import TreadleError
from treadle.git.store import Store
from treadle.git.trees import Entry
from treadle.storage.frozen import Origin


@pytest.fixture
async def run(folder, tmp_path):
    return await Run.of(folder, tmp_path / "repo", {"a.txt": "1\n2\n3\n4\n5\n", "bin/go": "#!/bin/sh\n"})


async def test_the_same_commit_is_made_whatever_the_environment(run, monkeypatch):
    first = await run.commit({"b": b"b"})
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Someone")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert await run.commit({"b": b"b"}) == first


async def test_a_message_may_hold_any_text(run):
    commit = await run.store.commit(await run.store.tree_of(run.base), run.base, "a\0b \udc80 é", NOON)
    assert git(run.folder.store, "log", "-1", "--format=%s", commit) == "ab ? é"


async def test_an_edit_keeps_modes_and_takes_any_path(run):
    odd = os.fsdecode(b'd/"q"\n\\ \xff*')
    entries = await run.store.entries(run.base)
    edits = {"bin/go": b"new", "a.txt/inner": entries["a.txt"], "a.txt": None, odd: b"\0\n"}
    tree = await run.store.edit(run.base, edits)
    modes = {path: entry.mode for path, entry in (await run.store.entries(tree)).items()}
    assert modes == {"bin/go": "100755", "a.txt/inner": "100644", odd: "100644"}
    assert [await run.store.read(tree, path) for path in (odd, "bin", "gone")] == [b"\0\n", None, None]
    assert await run.store.entries(await run.store.edit(tree, dict.fromkeys(modes))) == {}


async def test_a_diff_is_counted_and_cut_short(run):
    commit = await run.commit(
        {"a.txt": b"1\n" + b"new\n" * 500, "image": b"\0", ".gitattributes": b"* -diff\n"}
    )
    stat = await run.store.diff_stat(run.base, commit)
    assert (stat.files, stat.insertions, stat.deletions) == (3, 501, 4)
    patch = await run.store.diff(run.base, commit, 600)
    assert len(patch) == 600 and "+new" in patch and patch.endswith("cut short here.]")


async def test_a_merge_joins_edits_and_marks_conflicts(run):
    top = await run.commit({"a.txt": b"one\n2\n3\n4\n5\n"})
    clean = await run.store.merge(top, await run.commit({"a.txt": b"1\n2\n3\n4\nfive\n"}))
    assert (clean.conflicts, await run.store.read(clean.tree, "a.txt")) == ((), b"one\n2\n3\n4\nfive\n")
    clash = await run.store.merge(top, await run.commit({"a.txt": b"uno\n2\n3\n4\n5\n"}))
    assert clash.conflicts == ("a.txt",) and b"<<<<<<<" in await run.store.read(clash.tree, "a.txt")


LINES = b"1\n2\n3\n4\n5\n"
MERGES = {
    "apart": ({"a.txt": b"one" + LINES}, {"a.txt": LINES + b"six\n", "new": b""}),
    "renamed and edited": ({"a.txt": None, "d/b.txt": LINES}, {"a.txt": LINES + b"six\n"}),
    "both add": ({'é "\n': b"ours\r\n"}, {'é "\n': b"theirs\r\n"}),
    "removed and edited": ({"a.txt": None}, {"a.txt": b"0\n" + LINES}),
    "edited and removed": ({"a.txt": b"0\n" + LINES}, {"a.txt": None}),
    "binary": ({"a.txt": b"\0a"}, {"a.txt": b"\0b"}),
    "file and folder": ({"x": b"file"}, {"x/y": b"inner"}),
    "folder and file": ({"x/y": b"inner"}, {"x": b"file"}),
    "submodules": ({"m": Entry("160000", "1" * 40)}, {"m": Entry("160000", "2" * 40)}),
}


async def test_git_before_2_38_merges_alike(run, tmp_path, monkeypatch):
    sides = {name: [await run.commit(edits) for edits in both] for name, both in MERGES.items()}
    expected = {name: await run.store.merge(*commits) for name, commits in sides.items()}
    old = f"""#!/bin/sh
    case $1 in version) echo git version 2.34.1;; merge-tree) exit 129;; *) exec {need("git")} "$@";; esac"""
    write_files(tmp_path, {"old/git": old})
    monkeypatch.setenv("PATH", str(tmp_path / "old"), prepend=os.pathsep)

    assert {name: await run.store.merge(*commits) for name, commits in sides.items()} == expected
    assert not list(run.folder.store.glob("merge-*"))


async def test_packing_keeps_snapshots_that_no_ref_names(run):
    for number in range(8):
        (run.root / f"file-{number}").write_bytes(_content_in_sampled_folder(number))
    snapshot = await run.copy.snapshot()
    await run.commit({"b": b"b"})
    assert int(git(run.folder.store, "count-objects").split()[0]) == 1
    await run.copy.reset(run.base)
    await run.copy.restore(snapshot)
    assert (run.root / "file-7").read_bytes() == _content_in_sampled_folder(7)


def _content_in_sampled_folder(seed):
    contents = (b"%d-%d" % (seed, number) for number in itertools.count())
    return next(text for text in contents if sha1(b"blob %d\0%s" % (len(text), text)).digest()[0] == 0x17)


async def test_a_half_made_store_is_made_again_and_a_whole_one_keeps_its_base(folder, tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": ""})
    first = git(repo, "rev-parse", "HEAD")
    folder.store.mkdir()
    (folder.store / "config").write_text("[torn")
    origin = Origin(location=repo.as_uri(), local=False)
    assert await Store(folder).create(origin) == first
    commit_files(repo, {"b": ""})
    assert await Store(folder).create(origin) == first


async def test_a_urls_base_is_a_branch_or_tag_that_it_has(folder, tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": ""})
    git(repo, "tag", "-am", "One", "v1")
    commit_files(repo, {"b": ""})
    with pytest.raises(TreadleError, match="has no v2"):
        await Store(folder).create(Origin(location=repo.as_uri(), local=False, base="v2"))
    base = await Store(folder).create(Origin(location=repo.as_uri(), local=False, base="v1"))
    assert base == git(repo, "rev-parse", "HEAD~")


async def test_a_full_disk_is_an_os_error(run):
    if not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    with pytest.raises(OSError) as raised:
        await run.store.git("archive", "--output=/dev/full", run.base)
    assert raised.value.errno == errno.ENOSPC
