import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import make_repo, need, write_files
from treadle.cli.init import init
from treadle.errors import TreadleError
from treadle.prd.loader import load_prd

PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "a"\n'
STORIES = {
    "description": "Notes: add tags",
    "userStories": [{"id": "US-1", "title": "Tag", "acceptanceCriteria": ["Typecheck passes", "Tests pass"]}],
}


def manifest(**keys):
    return {"package.json": json.dumps(keys)}


@pytest.fixture
def started(tmp_path, monkeypatch):
    def start(files, *, programs=None, **options):
        monkeypatch.chdir(make_repo(tmp_path / "a repo", {}))
        write_files(Path.cwd(), files)
        if programs is not None:
            write_files(tmp_path / "bin", dict.fromkeys(programs, "#!/bin/sh\n"))
            monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        init(**options)
        return load_prd("prd.md").prd

    return start


def passes(command):
    environment = {**os.environ, "TMPDIR": str(Path.cwd().parent)}
    return subprocess.run(["bash", "-eo", "pipefail", "-c", command], env=environment).returncode == 0


@pytest.mark.parametrize(
    ("files", "programs", "setup", "run", "junit"),
    [
        (
            {"uv.lock": "", "pyproject.toml": PACKAGE + "[dependency-groups]\ntest = []", "src/a.py": ""},
            ["uv"],
            "uv sync -q --group test\nuv pip install -q pytest",
            "python -m pytest -q",
            None,
        ),
        (
            {"pyproject.toml": PACKAGE + "[project.optional-dependencies]\ndev = []\ndocs = []"},
            [],
            "python3 -m venv .venv\n.venv/bin/python -m pip install -q -e '.[dev]' pytest",
            "python -m pytest -q",
            None,
        ),
        (
            {"requirements.txt": "", "requirements-docs.txt": "", "src/a.py": "", "Makefile": "test:\n"},
            ["uv"],
            "uv venv -q --allow-existing .venv\nuv pip install -q -r requirements.txt pytest",
            "PYTHONPATH=src python -m pytest -q",
            None,
        ),
        (
            manifest(scripts={"test": "vitest"}) | {"pnpm-lock.yaml": ""},
            [],
            "pnpm install --no-frozen-lockfile",
            "pnpm test --run --reporter=default --reporter=junit --outputFile.junit=junit.xml",
            "junit.xml",
        ),
        (
            manifest(scripts={"test": "mocha"}, packageManager="yarn@4.1"),
            [],
            "yarn install",
            "yarn test",
            None,
        ),
        ({"go.mod": ""}, ["go"], "go mod download", "go test ./...", None),
        (
            {"go.mod": ""},
            ["gotestsum"],
            "go mod download",
            "gotestsum --junitfile junit.xml ./...",
            "junit.xml",
        ),
        ({"Cargo.toml": ""}, ["cargo"], "cargo fetch", "cargo test --workspace --no-fail-fast", None),
        ({"Makefile": "test := 1\ninstall deps:\ncheck: deps\n"}, [], "make deps", "make check", None),
    ],
)
def test_it_finds_the_set_up_and_the_test_command(started, files, programs, setup, run, junit):
    prd = started(files, programs=programs)
    assert (prd.setup, [(c.run, c.junit) for c in prd.acceptance_criteria]) == (setup, [(run, junit)])
    assert 'setup_network: ["*"]' in Path("prd.md").read_text()


def test_nodes_own_runner_gives_a_report(started):
    need("npm")
    test = "const {test} = require('node:test'); test('good', () => {}); test('bad', () => { throw 1 })"
    (tests,) = started(
        manifest(scripts={"test": "node --test a.test.js"}) | {"a.test.js": test}
    ).acceptance_criteria
    assert not passes(tests.run)
    assert Path(tests.junit).read_text().count("<testcase") == 2


def test_an_empty_repository_gets_a_check_that_fails_until_there_are_tests(started, capsys):
    prd = started({}, goal='Build it: "fast" # and\n  well')
    assert prd.goal == 'Build it: "fast" # and\n  well'
    assert "Found no test command" in capsys.readouterr().out
    assert not passes(prd.acceptance_criteria[0].run)
    Path("test.sh").write_text("true")
    assert passes(prd.acceptance_criteria[0].run)


def test_each_language_of_a_repository_gets_its_check(started, capsys):
    prd = started({"go.mod": "", "Cargo.toml": "", "src/lib.rs": ""}, programs=["cargo", "cargo-nextest"])
    assert [criterion.name for criterion in prd.acceptance_criteria] == ["Rust tests", "Go tests"]
    assert prd.acceptance_criteria[0].junit == "target/nextest/default/junit.xml"
    assert "`go` is not on PATH" in capsys.readouterr().out


def test_prose_criteria_of_a_task_file_become_the_repositorys_commands(started):
    scripts = {"test": "jest", "typecheck": "tsc", "lint": "eslint"}
    prd = started(
        manifest(scripts=scripts) | {"ralph/prd.json": json.dumps(STORIES)}, task_file=Path("ralph/prd.json")
    )
    assert [criterion.run for criterion in prd.acceptance_criteria] == ["npm test", "npm run typecheck"]
    assert (prd.goal, prd.tasks[0].id) == ("Finish the tasks in prd.json: Notes: add tags", "US-1")


def test_it_says_when_the_tasks_ask_for_a_check_that_the_repository_lacks(started, capsys):
    started({"test_a.py": "", "prd.json": json.dumps(STORIES)}, task_file=Path("prd.json"))
    assert "ask for a check of types" in capsys.readouterr().out


def test_it_overwrites_only_with_force_and_never_the_task_file(started):
    with pytest.raises(TreadleError, match="--force"):
        started({"prd.md": "- [ ] Mine\n"})
    with pytest.raises(TreadleError, match="the task file itself"):
        init(task_file=Path("prd.md"), output=Path("prd.md"), force=True)
    init(task_file=Path("prd.md"), force=True)
    assert load_prd("treadle.md").prd.tasks[0].title == "Mine"
    init(goal="Anew.", force=True)
    assert load_prd("prd.md").prd.goal == "Anew."


@pytest.mark.parametrize(
    ("files", "options", "said"),
    [
        ({"package.json": "{"}, {}, "package.json cannot be read"),
        ({"pyproject.toml": "["}, {}, "pyproject.toml cannot be read"),
        ({"plan.md": "Prose."}, {"task_file": Path("plan.md")}, "found no tasks"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(started, files, options, said):
    with pytest.raises(TreadleError, match=said):
        started(files, **options)
    assert not Path("prd.md").exists()
