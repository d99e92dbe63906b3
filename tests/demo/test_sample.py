import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.support import git, write_files
from treadle.demo.repository import make_sample


class Sample:
    """Runs the commands of the sample's PRD by hand."""

    def __init__(self, prd, handoff):
        self.root = prd.parent
        self._settings = yaml.safe_load(prd.read_text().split("---\n")[1])
        self._handoff = handoff

    def passing_tests(self):
        subprocess.run(self._settings["acceptance_criteria"][0]["run"], shell=True, cwd=self.root)
        return sum(len(case) == 0 for case in ElementTree.parse(self.root / "junit.xml").iter("testcase"))

    def iterate(self):
        environment = {**os.environ, "TREADLE_HANDOFF_FILE": str(self._handoff)}
        subprocess.run(
            self._settings["agent"]["command"], shell=True, cwd=self.root, env=environment, check=True
        )
        return json.loads(self._handoff.read_text())


@pytest.fixture
async def sample(tmp_path):
    return Sample(await make_sample(live=False), tmp_path / "handoff.json")


def test_each_iteration_mends_one_line_until_nothing_is_left(sample):
    passing = [sample.passing_tests()]
    while (handoff := sample.iterate())["status"] == "continue":
        passing.append(sample.passing_tests())

    assert passing == [4, 6, 9, 11, 12]
    assert "no model" in handoff["summary"]
    assert git(sample.root, "diff", "--numstat") == "4\t4\tinvoice.py"
    assert git(sample.root, "status", "--porcelain") == "M invoice.py"


def test_the_agent_finds_a_bug_that_the_sample_never_had(sample):
    module = sample.root / "invoice.py"
    while sample.iterate()["status"] == "continue":
        pass
    mended = module.read_text()
    module.write_text(mended.replace("amount + shipping", "amount % shipping"))

    assert "% to +" in sample.iterate()["summary"]
    assert module.read_text() == mended


async def test_the_users_git_settings_and_variables_do_not_reach_the_sample(tmp_path, monkeypatch):
    write_files(Path.home(), {".gitconfig": "[commit]\ngpgsign = true\n", ".config/git/ignore": "*.py\n"})
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
        prd = await make_sample(live=False)

    assert {"invoice.py", "prd.md"} <= set(git(prd.parent, "ls-tree", "--name-only", "main").split())
    assert not (tmp_path / "elsewhere").exists()
