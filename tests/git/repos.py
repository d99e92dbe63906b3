"""What the tests of the store and the copies share."""

import os
from datetime import UTC, datetime

from tests.runs import frozen_folder
from tests.support import git, make_repo, write_files
from treadle.git.copies.working_copy import WorkingCopy
from treadle.git.store import Store
from treadle.prd.schema import Criterion, Prd, Sandbox

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


class Run:
    """A started run, with a copy that is reset to its base."""

    @classmethod
    async def of(cls, folder, repo, files=None, *, phase="agent", setup=None, junit=None, **keys):
        if files is not None:
            make_repo(repo, files)
        criterion = Criterion(name="check", run="true", junit=junit)
        prd = Prd(goal="Go", acceptance_criteria=(criterion,), setup=setup, sandbox=Sandbox(mode="off"))
        prd = prd.but(**keys)
        run = cls()
        run.folder, run.repo, run.store = folder, repo, Store(folder)
        run.base = (await frozen_folder(folder, repo, prd)).base_commit
        run.copy = WorkingCopy(folder, "lane-0", phase)
        run.root = run.copy.root
        await run.copy.reset(run.base)
        return run

    async def commit(self, edits, parent=None):
        parent = parent or self.base
        return await self.store.commit(await self.store.edit(parent, edits), parent, "Work", NOON)

    async def changed(self):
        """The paths in which a snapshot differs from the base."""
        return {change.path for change in await self.store.changes(self.base, await self.copy.snapshot())}

    async def held(self):
        """The paths that a snapshot holds back, and why."""
        await self.copy.snapshot()
        return {drop.path: drop.why for drop in self.copy.held.drops}

    async def deliver(self):
        """Commit and push a snapshot, and start the copy anew from that."""
        commit = await self.store.commit(await self.copy.snapshot(), self.base, "Work", NOON)
        await self.store.push(commit)
        await self.copy.reset(commit)
        return commit


def commit_files(repo, files):
    write_files(repo, files)
    git(repo, "add", "-Af")
    git(repo, "commit", "-qm", "More")
    return git(repo, "rev-parse", "HEAD")


def listing(root):
    """Every path under `root`, but for its own `.git`."""
    paths = {
        os.path.relpath(f"{top}/{name}", root) for top, dirs, files in os.walk(root) for name in dirs + files
    }
    return {path for path in paths if path.split("/")[0] != ".git"}


def fingerprint(root):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in root.rglob("*") if path.is_file()}
