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
GO_SETUP = "go mod download\ngo list -mod=mod -e -deps -test ./... >/dev/null"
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
            "pnpm run test --run --reporter=default --reporter=junit --outputFile.junit=junit.xml",
            "junit.xml",
        ),
        (
            manifest(scripts={"test": "mocha"}, packageManager="yarn@4.1"),
            [],
            "yarn install",
            "yarn test",
            None,
        ),
        ({"go.mod": ""}, ["go"], GO_SETUP, "go test ./...", None),
        (
            {"go.mod": ""},
            ["gotestsum"],
            GO_SETUP,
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


def written_in(folder, tmp_path, monkeypatch, files, programs=("uv",)):
    write_files(make_repo(tmp_path / "repo", {}), files)
    write_files(tmp_path / "bin", dict.fromkeys(programs, "#!/bin/sh\n"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "repo" / folder)
    init()
    prd = load_prd("prd.md").prd
    return prd.workdir, prd.setup, [(c.run, c.junit) for c in prd.acceptance_criteria]


PYTEST = [("python -m pytest -q", None)]
UV_WORKSPACE = {
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/old"]',
    "libs/a/pyproject.toml": PACKAGE + "[dependency-groups]\ntest = []",
    "libs/a/tests/test_a.py": "",
    "libs/old/pyproject.toml": PACKAGE,
}
UV_SYNC, UV_PYTEST = "uv sync -q --group test --all-packages", "\nuv pip install -q pytest"
PIP_SETUP = "uv venv -q --allow-existing .venv\nuv pip install -q -e . pytest"
MEMBER = {"libs/a/package.json": json.dumps({"scripts": {"test": "mocha"}})}
PNPM_WORKSPACE = MEMBER | {"pnpm-workspace.yaml": "packages: ['libs/**', '!**/old']"}
GO_WORKSPACE = {"go.work": "go 1.22\nuse ./a // first\nuse (\n\t./b\n\t../far\n)\n", "a/go.mod": ""}


@pytest.mark.parametrize(
    ("folder", "files", "workdir", "setup", "checks"),
    [
        (
            "a/pay/tests",
            {"a/pay/pyproject.toml": PACKAGE, "a/pay/tests/test_a.py": ""},
            "a/pay",
            PIP_SETUP,
            PYTEST,
        ),
        (".", {"a/pay/pyproject.toml": PACKAGE}, "a/pay", PIP_SETUP, PYTEST),
        ("docs", {"pyproject.toml": PACKAGE, "docs/requirements.txt": ""}, ".", PIP_SETUP, PYTEST),
        ("libs/a", UV_WORKSPACE, "libs/a", f"(cd ../.. && {UV_SYNC}){UV_PYTEST}", PYTEST),
        ("libs/old", UV_WORKSPACE, "libs/old", PIP_SETUP, PYTEST),
        (".", UV_WORKSPACE, ".", UV_SYNC + UV_PYTEST, [("(cd libs/a && python -m pytest -q)", None)]),
        (
            "libs/a",
            PNPM_WORKSPACE,
            "libs/a",
            "(cd ../.. && pnpm install --no-frozen-lockfile)",
            [("pnpm run test", None)],
        ),
        (
            ".",
            PNPM_WORKSPACE | manifest(scripts={"test": "pnpm -r test"}),
            ".",
            "pnpm install --no-frozen-lockfile",
            [("(cd libs/a && pnpm run test)", None)],
        ),
        (
            "libs/a",
            MEMBER | manifest(workspaces={"packages": ["libs/*"]}) | {"yarn.lock": ""},
            "libs/a",
            "(cd ../.. && yarn install)",
            [("yarn test", None)],
        ),
        (
            "libs/a",
            MEMBER | manifest(workspaces=["other/*"]) | {"yarn.lock": ""},
            "libs/a",
            "npm install --no-audit --no-fund",
            [("npm test", None)],
        ),
        (
            ".",
            GO_WORKSPACE,
            ".",
            "go mod download\ngo list -e -deps -test ./a/... ./b/... >/dev/null",
            [("go test ./a/... ./b/...", None)],
        ),
    ],
)
def test_it_finds_the_nearest_project_and_sets_a_workspace_up_at_its_root(
    tmp_path, monkeypatch, folder, files, workdir, setup, checks
):
    assert written_in(folder, tmp_path, monkeypatch, files) == (workdir, setup, checks)


@pytest.mark.parametrize(
    ("scripts", "run"),
    [
        ({"test": "jest --watchAll"}, "npm test -- --watchAll=false"),
        ({"test": "npm run unit", "unit": "jest --watch"}, "npm run unit -- --watch=false"),
        ({"test": "jest --watchAll=false"}, "npm test"),
        ({"test": "vitest --run --reporter=dot"}, "npm test"),
        ({"test": "mocha --watch spec"}, "PATH=$PWD/node_modules/.bin:$PATH; mocha spec"),
    ],
)
def test_a_script_that_watches_is_run_once(started, scripts, run):
    assert started(manifest(scripts=scripts)).acceptance_criteria[0].run == run


def test_setup_repeats_no_version_that_an_upgrade_would_change(started):
    pyproject = (
        '[project]\nname = "a"\ndependencies = ["idna==3.6"]\n[dependency-groups]\ndev = ["six==1.15"]'
    )
    assert started({"pyproject.toml": pyproject}, programs=[]).setup.splitlines()[1:] == [
        ".venv/bin/python -m pip install -q uv",
        "uv pip install -q -r pyproject.toml --group=dev pytest",
    ]


def test_pre_commit_hooks_are_offered_and_become_a_check_when_asked_for(started, capsys):
    assert len(started({"test_a.py": "", ".pre-commit-config.yaml": ""}).acceptance_criteria) == 1
    assert "--pre-commit" in capsys.readouterr().out
    assert "  # - name: pre-commit\n" in Path("prd.md").read_text()
    init(pre_commit=True, force=True)
    prd = load_prd("prd.md").prd
    assert prd.acceptance_criteria[1].run.startswith("pre-commit run --all-files")
    assert prd.setup.endswith("pre-commit install-hooks")


def test_a_sub_folder_is_shown_as_a_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(make_repo(tmp_path / "repo", {"python/pyproject.toml": PACKAGE}) / "python")
    init()
    assert "Wrote prd.md for Python in python/.\n" in capsys.readouterr().out


def test_its_flags_name_the_agent_a_reviewer_checks_tasks_and_ignored_files(started, tmp_path):
    (script := tmp_path / "my agent.sh").write_text("")
    tasks = ["yes", "Tag: #1\n  in two lines"]
    options = {"agent": f"bash '{script}'", "reviewer": "codex", "checks": ["true", "a: b"], "copy": [".env"]}
    prd = started({".env": ""}, tasks=tasks, **options)
    assert (prd.agent.command, prd.sandbox.read) == (options["agent"], (str(script),))
    assert (prd.review.agent.kind, prd.copied) == ("codex", (".env",))
    assert [criterion.run for criterion in prd.acceptance_criteria] == options["checks"]
    assert [(task.title, task.description) for task in prd.tasks] == [("yes", ""), ("Tag: #1", tasks[1])]


@pytest.mark.parametrize(
    ("script", "tasks", "said"),
    [
        ("true", ["Add tags."], "pass already"),
        ("false", [], "fail now"),
        (
            "no-such-runner",
            ["Add tags."],
            "could not start: test.sh: line 1: no-such-runner: command not found",
        ),
    ],
)
def test_the_goal_becomes_a_task_unless_the_checks_fail(tmp_path, monkeypatch, capsys, script, tasks, said):
    monkeypatch.chdir(make_repo(tmp_path, {"test.sh": script}))
    init(goal="Add tags.")
    assert [task.title for task in load_prd("prd.md").prd.tasks] == tasks
    assert said in " ".join(capsys.readouterr().out.split())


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
        ({"pnpm-workspace.yaml": "packages: ["}, {}, "pnpm-workspace.yaml cannot be read"),
        ({}, {"agent": "claude"}, "no kind of agent"),
        ({}, {"copy": [".env"]}, "there is no .env"),
        ({}, {"pre_commit": True}, "Found no pre-commit hook"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(started, files, options, said):
    with pytest.raises(TreadleError, match=said):
        started(files, **options)
    assert not Path("prd.md").exists()
