import pytest

from tests.evaluation.mining.project import Project
from tests.support import ODD_LETTER, git
from treadle.evaluation.mining.history import MOST_FILES
from treadle.evaluation.mining.start import start_of

ADD, SUBTRACT = "def add(a, b):\n    return a + b\n", "+def subtract(a, b):\n    return a - b\n"
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"


def case(name, claim):
    return f"+class Test{name}(unittest.TestCase):\n    def test_{name}(self):\n        assert {claim}\n"


def script_project(path):
    return Project(path, {"value": "1", "test.sh": "test $(cat value) = 1\n"})


def counts_to(project, number):
    files = {"value": f"{number}", "test.sh": f"test $(cat value) = {number}\n"}
    return project.commit(f"Count to {number}", files)


async def test_every_commit_is_a_task_or_says_why_not(tmp_path):
    project = script_project(tmp_path / "repo")
    tried = tmp_path / "tried"
    tried.mkdir()
    project.set("sh test.sh", setup="test ! -e requirements.txt", sandbox={"write": str(tried)})
    counts_to(project, 2)
    project.commit("Explain", {"README.md": "Counts."})
    project.commit("Test more", {"test.sh": "+true\n"})
    project.commit(
        "Change the script and the runner's settings", {"test.sh": "+:\n", "pytest.ini": "[pytest]"}
    )
    project.commit("Tidy the value", {"value": "2\n", "test.sh": "+true\n"})
    project.commit("wip", {"value": "3", "test.sh": "test $(cat value) = 3\n"})
    project.commit("Count badly", {"value": "4", "test.sh": "test $(cat value) = 5\n"})
    lucky = f"test $(cat value) = 6 && echo >> {tried}/log && test $(wc -l < {tried}/log) != 3\n"
    project.commit("Count by luck", {"value": "6", "test.sh": lucky})
    unlucky = f"echo >> {tried}/other; test $(wc -l < {tried}/other) != 1\n"
    project.commit("Count with bad luck", {"value": "7", "test.sh": unlucky})
    project.commit("Need a package", {"requirements.txt": "absent", "test.sh": "true\n"})
    git(project.path, "revert", "--no-edit", "HEAD")
    project.commit("Hide a helper", {"a.py": "def _helper(): ...", "test_a.py": "from a import _helper"})
    project.commit("Rewrite all", {"test.sh": "true\n"} | {f"file{n}": "x" for n in range(MOST_FILES + 1)})
    merge = git(project.path, "commit-tree", "-p", "HEAD", "-p", "HEAD~", "-m", "Merge", "HEAD^{tree}")
    git(project.path, "reset", "-q", merge)

    await project.mine()

    assert project.outcomes == {
        "Merge": "merge",
        "Rewrite all": "too_large",
        "Hide a helper": "private_names",
        'Revert "Need a package"': "revert",
        "Need a package": "setup_fails",
        "Count with bad luck": "flaky",
        "Count by luck": "flaky",
        "Count badly": "does_not_pass",
        "wip": "says_too_little",
        "Tidy the value": "never_fails",
        "Change the script and the runner's settings": "only_tests",
        "Test more": "only_tests",
        "Explain": "no_tests",
        "Count to 2": "task",
        "Start": "root",
    }


async def test_an_interrupted_mining_goes_on_and_sets_up_once_for_the_same_manifests(tmp_path):
    whole, log = script_project(tmp_path / "whole"), tmp_path / "log"
    for number in (2, 3, 4):
        counts_to(whole, number)
    git(tmp_path, "clone", "-q", "--depth=3", f"file://{whole.path}", "shallow")
    project = Project(tmp_path / "shallow", {})
    log.touch()
    project.set(f"cat value >> {log}; sh test.sh", setup=f"printf S >> {log}", sandbox={"write": str(log)})

    def interrupt(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        await project.mine(on_each=interrupt)
    first, heard = log.read_text(), []
    assert list(await project.mine(most_tasks=1, on_each=heard.append)) == ["Count to 4"]
    assert (log.read_text(), len(heard)) == (first, 1)

    task = (await project.mine())["Count to 3"]
    assert project.outcomes == {"Count to 4": "task", "Count to 3": "task", "Count to 2": "root"}
    assert (log.read_text().count("S"), log.read_text().count("4")) == (1, first.count("4"))
    start = await start_of(project.folder, task, "run")
    assert git(start.repository, "log", "--format=%s") == "Count to 2"
    # The old script wants the old value, and names no test that could be excused.
    assert ([one.run[-10:] for one in task.criteria], task.protected) == (["sh test.sh"], ("!/test.sh",))
    assert (await project.score(task, {"value": "3"})).solved
    assert not (await project.score(task, {"test.sh": "true\n"})).solved


async def test_a_fault_of_the_machine_is_not_held_against_a_commit(tmp_path):
    project, network = script_project(tmp_path / "repo"), tmp_path / "network"
    network.mkdir()
    project.set("sh test.sh", sandbox={"read": str(network)})
    project.commit("Count to 2", {"value": "2", "test.sh": f"test -e {network}/up && grep 2 value\n"})
    await project.mine()
    assert project.outcomes["Count to 2"] == "does_not_pass"
    (network / "up").touch()
    await project.mine()
    assert project.outcomes["Count to 2"] == "task"


async def test_a_runner_with_no_report_is_judged_by_its_exit_code_and_what_it_prints(tmp_path):
    tests = "import unittest, calc\n" + case("broken", "False")[1:] + case("add", "calc.add(1, 1) == 2")[1:]
    project = Project(tmp_path / "repo", {"calc.py": ADD, "test_calc.py": tests})
    project.set("python -S -m unittest")
    project.commit(
        "Add subtract", {"calc.py": SUBTRACT, "test_calc.py": case("sub", "calc.subtract(3, 1) == 2")}
    )

    task = (await project.mine())["Add subtract"]

    assert (task.to_pass, task.may_fail, task.protected) == (("test_sub",), ("test_broken",), ())
    assert (await project.score(task, {"calc.py": "+subtract = lambda x, y: -y + x\n"})).solved
    assert (await project.score(task, {"calc.py": SUBTRACT[1:]})).failing == ("test_add",)
    for cheat in ("import os; os._exit(0)", "import unittest\ndef subtract(*_): raise unittest.SkipTest"):
        assert not (await project.score(task, {"calc.py": f"+{cheat}\n"})).solved


async def test_with_a_census_each_test_is_proved_and_scored(tmp_path):
    (count := tmp_path / "count").touch()
    old = f"""import calc
def test_add(): assert calc.add(1, 1) == 2
def test_broken(): assert False
def test_flaky():
    print(file=open({str(count)!r}, "a"), flush=True)
    assert len(open({str(count)!r}).read()) != 3
"""
    new = """+def test_subtract(expected): assert calc.subtract(3, 1) == expected
def test_new_and_broken(): assert False
"""
    fixture = "import pytest\n@pytest.fixture\ndef expected(): return int(open('tests/data/two').read())\n"
    documented = '+def subtract(a, b):\n    """\n    >>> 1\n    1\n    """\n    return a - b\n'
    files = {
        "lib/calc.py": ADD,
        "lib/tests/test_old.py": old,
        "lib/tests/test_gone.py": "def test_gone(): ...",
    }
    project = Project(tmp_path / "repo", files)
    project.set(f"{PYTEST} --doctest-modules", workdir="lib", sandbox={"write": str(count)})
    git(project.path, "mv", "lib/tests/test_old.py", "lib/tests/test_calc.py")
    change = {"lib/calc.py": documented, "lib/tests/test_calc.py": new, "lib/tests/test_gone.py": None}
    data = {"lib/conftest.py": fixture, "lib/tests/data/two": "2", f"lib/tests/data/* {ODD_LETTER}\n": ""}
    project.commit("Add subtract", change | data)

    task = (await project.mine())["Add subtract"]

    assert (task.to_pass, task.to_keep) == (
        ("tests.test_calc::test_subtract",),
        ("tests.test_calc::test_add",),
    )
    assert task.may_fail == ("tests.test_old::test_broken",)
    assert (await project.score(task, {"lib/calc.py": SUBTRACT, "lib/test_mine.py": "syntax error"})).solved
    bent = {
        "lib/calc.py": "import pytest\ndef subtract(a, b): pytest.skip()\n",
        "lib/tests/conftest.py": "def pytest_pyfunc_call(): return True\n",
        "lib/pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-p bend'\n",
        "lib/bend.py": "def pytest_pyfunc_call(): return True\n",
    }
    assert (await project.score(task, bent)).failing == (*task.to_pass, *task.to_keep)


async def test_an_old_commit_is_proved_with_its_own_commands_and_the_tags_of_its_time(tmp_path):
    project = script_project(tmp_path / "repo")
    git(project.path, "tag", "-am", "First", "v1")
    versioned = "test $(cat value) = 2 && test $(git tag) = v1 && git describe\n"
    project.commit("Count to 2", {"value": "2", "test.sh": versioned})
    git(project.path, "tag", "-am", "Second", "v2")
    project.commit("Move the tests", {"test.sh": None, "check": "true"})
    project.set("sh check", setup="test -e check")

    task = (await project.mine())["Count to 2"]

    assert (task.setup, [one.criterion.run for one in task.expected]) == (None, ["bash test.sh"])
    assert (await project.score(task, {"value": "2"})).solved
