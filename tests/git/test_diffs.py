import os

import pytest

from tests.git.repos import NOON, Run
from treadle.git.diffs import files_by_task, files_changed, patches_of
from treadle.git.trees import EXECUTABLE, Entry


@pytest.fixture
async def run(folder, tmp_path):
    long = {"before": "same\n" * 20}
    return await Run.of(
        folder, tmp_path / "repo", {**long, "shared": "0\n", "gone": "x\n", "link": "a\n", "go": "b\n"}
    )


def changed_lines(patch):
    return [line for line in patch.split("\n") if line[:1] in ("+", "-")]


async def test_a_task_is_shown_with_its_own_changes_though_others_came_in_between(run):
    head = run.base
    for trailer, edits in [
        (1, {"shared": b"0\na\n", "own": b"draft\n", "scratch": b"x\n"}),
        (2, {"shared": b"0\na\nb\n"}),
        (3, {"shared": b"0\na\nb\nagain\n", "own": b"final\n", "scratch": None}),
        (None, {"by-hand": b"h\n"}),
    ]:
        # An agent's summary may hold what looks like a trailer.
        message = "Work\n\nTreadle-Iteration: 2\n\n" + (
            f"Treadle-Iteration: {trailer}" if trailer else "Mine."
        )
        head = await run.store.commit(await run.store.edit(head, edits), head, message, NOON)

    found = await files_by_task(run.store, (run.base, head), {1: "a", 2: "b", 3: "a"})
    patches = await patches_of(run.store, [file for files in found.values() for file in files], 3)
    assert {task: [(f.path, changed_lines(patches[f])) for f in files] for task, files in found.items()} == {
        "a": [("own", ["+final"]), ("shared", ["+a"]), ("shared", ["+again"])],
        "b": [("shared", ["+b"])],
        None: [("by-hand", ["+h"])],
    }


async def test_any_name_and_any_kind_of_file_has_its_own_patch(run):
    odd, entries = os.fsdecode(b":caf\xe9\t*\n"), await run.store.entries(run.base)
    edits = {
        odd: b"diff --git a/x b/x\r\n@@ -1 +1 @@\r\n",
        "gone": None,
        "before": None,
        "after": b"same\n" * 20 + b"more\n",
        "image": b"\0\1",
        "empty": b"",
        "link": Entry("120000", entries["go"].oid),
        "go": Entry(EXECUTABLE, entries["go"].oid),
    }
    span, nothing = (run.base, await run.commit(edits)), (run.base, run.base)
    found = await files_changed(run.store, [nothing, span])
    patches = await patches_of(run.store, list(found[span].values()), 3)
    assert {file.path: changed_lines(patch) for file, patch in patches.items()} == {
        odd: ["+diff --git a/x b/x\r", "+@@ -1 +1 @@\r"],
        "gone": ["-x"],
        "after": ["+more"],
        "image": [],
        "empty": [],
        "link": ["-a", "+b"],
        "go": [],
    }
    assert found[span]["image"].binary and found[span]["after"].was == "before" and found[nothing] == {}
