import os

import yaml

from tests.evaluation.mining.project import Project
from tests.support import git, make_repo, need, write_files
from treadle.evaluation.mining.scoring import score
from treadle.evaluation.mining.start import start_of

TESTS = """import unittest, greeting
class Greeting(unittest.TestCase):
    def test_word(self):
        assert greeting.WORD == open("library/prefix").read() + {!r}
        assert open(".env").read()
"""


async def test_an_agent_that_looks_finds_nothing_of_the_future_and_a_right_answer_is_accepted(treadle):
    need("bwrap")
    make_repo(treadle.path / "library", {"prefix": "h"})
    project = Project(treadle.repo, {"greeting.py": "WORD = 'hi'\n", "test_greeting.py": TESTS.format("i")})
    git(project.path, "submodule", "add", "-q", "../library")
    parent = project.commit("Use the library", {})
    git(project.path, "tag", "-am", "First", "v1")
    formal = TESTS.format("ello") + "# of the FUTURE\n"
    project.commit("Say hello", {"greeting.py": "WORD = 'hello'\n", "test_greeting.py": formal})
    project.commit("Add a tool", {"bin/tool": "#!/bin/sh\necho FUTURE\n", "AGENTS.md": "FUTURE"})
    git(project.path, "tag", "-am", "FUTURE", "v2")
    today = {"prompts": "FUTURE", "out_of_scope": "FUTURE", "protected": "FUTURE.md", "progress": "FUTURE"}
    project.set("python -S -m unittest", copy=".env", **today)
    write_files(project.path, {".env": "on"})
    task = (await project.mine())["Say hello"]
    start = await start_of(project.folder, task, treadle.id)
    looks = f"""{{ cat; git log --all --format=%s; git tag; git cat-file --batch-all-objects --batch; tool
        grep -r "" '{project.path}' '{project.folder}'; ls '{project.folder}'/*; }} > "$TMPDIR/seen" 2>&1
    tr -cd '[:print:]\\n' < "$TMPDIR/seen" > seen.txt; echo "WORD = 'hello'" > greeting.py
"""
    settings = yaml.safe_load((project.path / "treadle.yaml").read_text())
    prd = treadle.path / "run.yaml"
    prd.write_text(yaml.safe_dump(settings | start.keys | {"agent": {"command": looks}}))

    path = {"PATH": f"{project.path}/bin:{os.environ['PATH']}"}
    ran = treadle("run", prd, "--repo", start.repository, "--id", treadle.id, "--json", env=path)

    ran.halted("accepted", 0)
    assert len(ran.of("iter_completed")) == 1, "It needs no handoff."
    seen = git(start.repository, "show", f"{treadle.branch}:seen.txt")
    assert "These tests need not pass, but break none without need: test_word." in seen
    assert "Use the library\nStart\nv1\n" in seen
    for secret in ("FUTURE", "'ello'", task.commit, "store.git"):
        assert secret not in seen
    assert git(start.repository, "rev-parse", "main") == parent
    assert "FUTURE" not in str(start.keys)
    assert task.commit not in git(start.repository, "cat-file", "--batch-all-objects", "--batch-check")
    delivered = git(start.repository, "rev-parse", treadle.branch)
    assert (await score(project.folder, task, start.repository, delivered)).solved
