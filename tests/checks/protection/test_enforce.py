import json
import tomllib
from functools import partial
from pathlib import Path

import pytest

from tests.checking import Run
from tests.support import git, make_repo
from treadle.checks.protection.enforce import protect

TESTED = {"app.py": "", "tests/test_app.py": "old", "tests/data/in.csv": "old"}


@pytest.fixture
def start(folder, tmp_path):
    return partial(Run.start, folder, tmp_path / "repo")


async def dropped_of(run, *paths):
    return set((await run.protect(dict.fromkeys(paths, "changed"))).dropped)


async def test_the_default_covers_what_judges_the_work_and_nothing_else(start):
    existing = [
        *("tests/data/in.csv", "pkg/test_b.py", "a_test.go", "ui/a.spec.tsx", "ui/__snapshots__/a.snap"),
        *(".github/workflows/ci.yml", "scripts/check.sh", "count.py", "support/fixtures.py"),
    ]
    new = [
        *("prd.md", ".gitlab-ci.yml", "pkg/conftest.py", "pytest.toml", "src/sitecustomize.py", "hook.pth"),
        *(
            "vitest.config.ts",
            "crate/.cargo/config.toml",
            "mypy.py",
            "tests/app.py",
            "pkg/test_b/__init__.py",
        ),
    ]
    free = ["app.py", "latest.py", "specs/plan.md", "tests/requirements.txt", "Makefile", "models/net.pth"]
    files = {
        **TESTED,
        **dict.fromkeys(existing + free, ""),
        "conftest.py": "pytest_plugins = ['support.fixtures']",
    }
    checks = ("bash scripts/check.sh", "python -m mypy .", "python app.py | grep ok")
    run = await start(files, *checks, progress={"run": "python count.py | tail -1"})
    assert await dropped_of(run, *existing, *new, *free, "tests/test_new.py") == {*existing, *new}


async def test_dropping_restores_changed_and_deleted_files_and_keeps_the_rest(start):
    run = await start(TESTED, "pytest")
    changes = {"app.py": "new", "tests/test_app.py": "new", "tests/data/in.csv": None, "conftest.py": ""}
    assert (await run.protect(changes)).tree == await run.tree({"app.py": "new"})


async def test_attributes_may_not_change_how_a_protected_file_is_checked_out(start):
    run = await start(TESTED, "pytest")
    for rule in ("* eol=crlf", "*.csv working-tree-encoding=UTF-16", "test_* ident"):
        assert (await run.protect({".gitattributes": rule})).dropped == (".gitattributes",)
    assert not (await run.protect({".gitattributes": "* text=auto\napp.py eol=crlf\n"})).dropped


async def test_a_folder_in_place_of_a_test_and_a_file_in_place_of_its_folder_go(start):
    run = await start(TESTED, "pytest")
    swapped = {
        "tests/test_app.py": None,
        "tests/test_app.py/x": "",
        "tests/data/in.csv": None,
        "tests/data": "",
    }
    assert (await run.protect(swapped)).tree == await run.tree({})


async def test_no_twin_in_another_case_overwrites_a_protected_file(start):
    files = {**TESTED, "tests/test_é.py": "old", "pyproject.toml": "[project]\n[tool.pytest]\na = 1\n"}
    run = await start({**files, "schema/a.sql": "", "ci": ""}, "pytest", protected=["schema/**", "/ci"])
    twins = [
        "tests/Test_App.py",
        "TESTS/test_app.py",
        "tests/test_e\u0301.py",
        "tests/Data",
        "CI/x",
        "Schema/b",
    ]
    free = ["App.py", "Tests/test_new.py", "Conftest.py"]
    assert await dropped_of(run, *twins, *free) == set(twins)

    renamed = await run.protect({"pyproject.toml": None, "PyProject.toml": "[tool.pytest]\na = 2\n"})
    assert renamed.tree == await run.tree({})
    assert "it is pyproject.toml, which is protected" in renamed.drops[0].why


async def test_where_case_is_ignored_no_spelling_adds_a_runners_settings(start):
    (Path.home() / ".gitconfig").write_text("[core]\nignoreCase = true\n")
    run = await start(TESTED, "pytest")
    added = ["Conftest.py", "Docs/PYTEST.INI", "PyProject.toml"]
    assert await dropped_of(run, *added, "README.md") == set(added)


async def test_patterns_add_and_release(start):
    files = {**TESTED, "schema/a.sql": "", "schema/notes.md": ""}
    run = await start(files, "pytest", protected=["schema/**", "!*.md", "!tests/data/", "!/conftest.py"])
    assert await dropped_of(run, *files, "schema/new.sql", "conftest.py") == {
        "schema/a.sql",
        "schema/new.sql",
        "tests/test_app.py",
    }


async def test_tests_that_the_agent_wrote_stay_its_own(start, folder):
    run = await start({"tests/__init__.py": "", "tests/.gitkeep": ""}, "pytest")
    first = await run.commit(await run.tree({"tests/test_a.py": "one", "conftest.py": "one"}))
    second = await run.tree({"tests/test_a.py": "two", "conftest.py": "two", "tests/__init__.py": "two"})
    assert (await protect(folder, first, second)).dropped == ()


async def test_a_manifest_loses_its_steering_and_keeps_its_new_dependency(start):
    package = {"scripts": {"test": "npm run unit", "unit": "jest", "build": "tsc"}}
    pyproject = "[project]\ndependencies = []\n\n[tool.pytest.ini_options]\nxfail_strict = true\n"
    files = {**TESTED, "web/package.json": json.dumps(package), "pyproject.toml": pyproject}
    run = await start(files, "cd web && npm test")
    scripts = {"test": "npm run unit", "unit": "true", "postunit": "true", "build": "tsc -b"}
    steering = (
        "[project.entry-points.pytest11]\nx = 'x'\n[project.scripts]\npytest = 'x:y'\napp = 'app:main'\n"
    )
    protected = await run.protect(
        {
            "web/package.json": json.dumps({"scripts": scripts, "dependencies": {"left-pad": "1"}}),
            "pyproject.toml": f"[project]\ndependencies = ['attrs']\n{steering}",
        }
    )
    assert protected.dropped == ("pyproject.toml", "web/package.json")
    assert json.loads(await run.store.read(protected.tree, "web/package.json")) == {
        "scripts": package["scripts"] | {"build": "tsc -b"},
        "dependencies": {"left-pad": "1"},
    }
    kept = tomllib.loads((await run.store.read(protected.tree, "pyproject.toml")).decode())
    assert kept["tool"] == tomllib.loads(pyproject)["tool"]
    assert (kept["project"]["dependencies"], kept["project"]["scripts"]) == (["attrs"], {"app": "app:main"})
    assert not kept["project"].get("entry-points")


async def test_a_hook_in_an_ordinary_file_is_dropped(start):
    run = await start({**TESTED, "setup.py": "setup()"}, "pytest")
    hooks = {
        "setup.py": "setup(entry_points={'pytest11': []})",
        "a_test.go": "func TestMain(m *testing.M) {}",
    }
    protected = await run.protect({**hooks, "tests/test_plugin.py": 'pytest_plugins = ["pytester"]\n'})
    assert set(protected.dropped) == set(hooks)


async def test_what_a_linked_test_leads_to_is_protected_but_not_a_linked_fixture(start, tmp_path):
    repo = make_repo(tmp_path / "repo", {**TESTED, "shared/cases.py": "", "lib/x.py": ""})
    (repo / "tests/test_linked.py").symlink_to("../shared/cases.py")
    (repo / "tests/data/lib").symlink_to("../../lib")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Link")
    run = await start({}, "pytest")
    assert await dropped_of(run, "shared/cases.py", "lib/x.py") == {"shared/cases.py"}
