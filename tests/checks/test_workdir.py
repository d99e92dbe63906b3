"""With `workdir`, commands run in a folder of the repository, and all that judges them follows."""

import pytest

from tests.checking import PYTHON_M_PYTEST, Run
from tests.prd.writing import load
from treadle.activities.prepare import clone
from treadle.errors import TreadleError
from treadle.git.copies.working_copy import WorkingCopy
from treadle.process.spawn import Command, shell, spawn

REPORT = '<testsuite><testcase name="a"/></testsuite>'
PAY = {
    "README.md": "",
    "services/pay/pay.py": "FEE = 1\n",
    "services/pay/check.sh": f"echo '{REPORT}' > out.xml\n",
    "services/pay/tests/test_pay.py": "import pay\ndef test_fee():\n    assert pay.FEE == 2\n",
}


@pytest.mark.parametrize("mode", ["auto", "off"])
async def test_setup_checks_and_progress_run_there_with_the_tools_of_every_folder_around_it(
    folder, tmp_path, mode
):
    setup = [
        'test -z "${CI:-}"',
        "mkdir -p .venv/bin ../../node_modules/.bin",
        "printf '#!/bin/sh\\necho far\\n' > ../../node_modules/.bin/far",
        "chmod +x ../../node_modules/.bin/far",
        "printf '#!/bin/sh\\npwd\\n' > .venv/bin/here; chmod +x .venv/bin/here",
    ]
    check = {"run": 'echo "$CI $(far) $(here)"; bash check.sh', "junit": "out.xml"}
    settings = {"workdir": "services/pay", "setup": setup, "progress": "ls *.py | wc -l", "sandbox": mode}
    checked = await (await Run.start(folder, tmp_path, PAY, check, **settings)).baseline()
    [result] = checked.checks
    assert result.output.startswith("true far /") and result.output.strip().endswith("/services/pay")
    assert (result.passed, result.tests.passed, checked.number) == (True, 1, 1)


async def test_what_a_command_names_and_what_would_stand_in_for_its_runner_are_protected_there(
    folder, tmp_path
):
    run = await Run.start(folder, tmp_path, PAY, "bash check.sh", PYTHON_M_PYTEST, workdir="services/pay")
    cheats = ["check.sh", "pytest/__main__.py", "unittest.py", "evil.pth", "tests/pay.py"]
    kept = await run.protect({f"services/pay/{name}": "exit 0\n" for name in [*cheats, "pay.py"]})
    assert set(kept.dropped) == {f"services/pay/{name}" for name in cheats}


async def test_a_report_there_is_not_delivered_and_an_agent_outlives_the_folder(folder, tmp_path):
    run = await Run.start(folder, tmp_path, PAY, {"run": "true", "junit": "out.xml"}, workdir="services/pay")
    copy = WorkingCopy(folder, "lane-0", "agent")
    await copy.reset(run.base)
    await spawn(folder, copy.box, Command(shell("bash check.sh"), 60))
    assert await copy.snapshot() == await run.store.tree_of(run.base)
    await spawn(folder, copy.box, Command(shell("cd ../..; rm -r services"), 60))
    assert (await spawn(folder, copy.box, Command(shell("ls"), 60))).output == "README.md\n"
    [result] = (await run.inspect(await run.commit(await copy.snapshot()))).checks
    assert "services/pay, where commands run, is gone" in result.output


async def test_a_folder_that_is_not_committed_is_refused(folder, tmp_path):
    await Run.start(folder, tmp_path, PAY, "true", workdir="pay")
    with pytest.raises(TreadleError, match="`workdir`: no file is committed in pay"):
        await clone(folder)


@pytest.mark.parametrize("key", ["workdir", "copy"])
@pytest.mark.parametrize("path", ["/etc", "../other", "a/../..", "~/x", ".git/config"])
def test_a_path_outside_the_repository_is_refused(tmp_path, key, path):
    with pytest.raises(TreadleError, match=rf"`{key}.*inside the repository"):
        load(tmp_path, f"{key}: {path}")


@pytest.mark.parametrize("written", ["services/pay/", "./services/pay", "services\\pay"])
def test_the_folder_may_be_spelt_in_any_usual_way(tmp_path, written):
    assert load(tmp_path, f"workdir: {written}").prd.workdir == "services/pay"
