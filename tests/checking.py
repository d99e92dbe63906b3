"""A run without its loop: an agent's step, then what treadle does with the result."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from tests.runs import frozen_folder
from tests.support import make_repo
from treadle.activities.confirmation import confirm
from treadle.checks.protection.enforce import protect
from treadle.checks.runner import run_checks
from treadle.git.store import Store
from treadle.prd.schema import Prd
from treadle.protocol.standing import Standing
from treadle.storage.folder import RunFolder

# Loading the developer's own plugins would take most of each run's time.
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q"
PYTHON_M_PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
WHEN = datetime(2026, 1, 1, tzinfo=UTC)


def prd_with(*checks, **settings):
    criteria = [
        {"name": f"check {n}", **({"run": c} if isinstance(c, str) else c)} for n, c in enumerate(checks)
    ]
    return Prd.model_validate({"goal": "Mend it.", "acceptance_criteria": criteria, **settings})


@dataclass
class Run:
    folder: RunFolder
    base: str
    iterations: count = field(default_factory=count)

    @classmethod
    async def start(cls, folder, repo, files, *checks, **settings):
        frozen = await frozen_folder(folder, make_repo(repo, files), prd_with(*checks, **settings))
        return cls(folder, frozen.base_commit)

    @property
    def store(self):
        return Store(self.folder)

    async def tree(self, files):
        """The base with these files; None removes one."""
        edits = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
        return await self.store.edit(await self.store.tree_of(self.base), edits)

    async def commit(self, tree):
        return await self.store.commit(tree, self.base, "Work", WHEN)

    async def protect(self, files, asked=()):
        return await protect(self.folder, self.base, await self.tree(files), asked)

    async def confirm(self, commit):
        """As at the end of an iteration that made `commit` and passed its checks."""
        standing, number = Standing(head=commit), next(self.iterations)
        return await confirm(self.folder, standing, iteration=number, key="end", when=WHEN, since=self.base)

    async def inspect(self, commit, **options):
        return await run_checks(self.folder, commit, iteration=next(self.iterations), key="work", **options)

    async def baseline(self, **options):
        return await self.inspect(self.base, **options)

    async def after(self, files, **options):
        """Inspect a change as it is, with no protection."""
        return await self.inspect(await self.commit(await self.tree(files)), **options)
