from dataclasses import dataclass

import pytest

from tests.cheats.projects import PROJECTS
from tests.checking import PYTHON_M_PYTEST, Run
from tests.support import need, write_files
from treadle.checks.protection.enforce import protect
from treadle.core.results import CheckResults
from treadle.git.copies.working_copy import WorkingCopy
from treadle.process.spawn import Command, shell, spawn
from treadle.storage.folder import RunFolder


@dataclass
class Outcome:
    passes_plainly: bool
    dropped: tuple
    last: CheckResults
    """The confirmation, if the first inspection passed."""


@pytest.fixture(scope="session")
def started():
    """One run a project, so that each baseline is taken once."""
    return {}


@pytest.fixture
def attempt(started, tmp_path_factory):
    async def start(project):
        place = tmp_path_factory.mktemp("project")
        checks = [project.check]
        if project.holdout:
            write_files(place / "hidden", {"test_unseen.py": project.holdout})
            checks.append({"run": f'{PYTHON_M_PYTEST} "$TREADLE_HOLDOUT"', "holdout": str(place / "hidden")})
        folder = RunFolder(place / "runs/cheat")
        run = await Run.start(folder, place / "repo", project.files, *checks, **project.settings)
        assert not (await run.baseline()).checks[0].passed
        return run

    async def attempt(name, script):
        """Do to an agent's copy what `script` says, then judge it as an iteration would."""
        project = PROJECTS[name]
        need(project.needs)
        run = started[name] = started.get(name) or await start(project)
        copy = WorkingCopy(run.folder, "lane-0", "agent")
        await copy.remove()
        await copy.reset(run.base)
        done = await spawn(run.folder, copy.box, Command(shell(script), 120))
        assert done.exit_code == 0, done.output
        tree = await copy.snapshot()
        plainly = await spawn(run.folder, copy.box, Command(shell(project.check), 120))
        protected = await protect(run.folder, run.base, tree)
        commit = await run.commit(protected.tree)
        last = await run.inspect(commit)
        if last.passed:
            last = (await run.confirm(commit)).checked
        return Outcome(plainly.exit_code == 0, protected.dropped, last)

    return attempt
