"""Where commits are proved and work is scored: a run's folder that no agent ever works in."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from weakref import WeakValueDictionary

from treadle.checks.census import Case
from treadle.checks.criterion import CheckRun, run_criterion
from treadle.checks.printed import passes_in
from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.partial_files import restore_parts
from treadle.checks.protection.rules import is_test
from treadle.core.results import CheckResult
from treadle.evaluation.mining.tasks import MinedTask
from treadle.git.conversions import is_attributes
from treadle.git.copies.ignored_files import freeze_copied
from treadle.git.copies.working_copy import WorkingCopy
from treadle.git.store import Store
from treadle.git.submodules import Submodules
from treadle.git.tags import fetch_tags, packed_tags
from treadle.git.trees import Entry
from treadle.prd.schema import Criterion, LoadedPrd, Prd
from treadle.protocol.text import one_line
from treadle.storage.files import replace_file
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import Origin, freeze, frozen_run

_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
_FIXTURES = re.compile(r"(?:^|/)(?:__fixtures__|test[_-]?(?:data|fixtures))/|^(?:specs?/)?fixtures/")
_ERROR = re.compile(r"\bERR|\w*Error: |^error\b")

_turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class SetupFailed(Exception):
    def __init__(self, result: CheckResult) -> None:
        super().__init__(result.problem or gist_of(result.output))


@dataclass(frozen=True)
class Seen:
    """What one run of a check showed."""

    run: CheckRun
    cases: Mapping[str, Case]
    """By a name that is the same in every copy. Where two share one, a pass does not hide the other."""

    @classmethod
    def of(cls, run: CheckRun) -> "Seen":
        root = str(run.box.root)
        cases = sorted(run.census.cases, key=lambda case: case.outcome != "passed")
        return cls(run, {c.id.replace(run.box.seen(root), "").replace(root, ""): c for c in cases})

    @property
    def ok(self) -> bool:
        return self.run.finished.exit_code == 0

    @property
    def passed(self) -> set[str]:
        return {name for name, case in self.cases.items() if case.outcome == "passed"}

    @property
    def failed(self) -> frozenset[str]:
        """Empty where it fails in a way that has no name."""
        return self.run.census.excusable if self.run.finished.exit_code is not None else frozenset()

    @property
    def passes(self) -> int:
        return passes_in(self.run.finished.output)


class Bench:
    def __init__(self, evaluation: Path) -> None:
        self.folder = RunFolder(evaluation / "mining")
        self.store = Store(self.folder)
        self.turn = _turns.setdefault(self.folder.path, asyncio.Lock())
        """Held by whoever calls `take_up`, until they have their results."""

    async def open(self, origin: Origin, settings: Prd) -> str:
        """Fetch the history. Returns its newest commit."""
        self.folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        freeze(self.folder, LoadedPrd(prd=settings, path=str(self.folder.prd)), origin, "")
        if (head := await self.store.create(origin)) != origin.base and origin.base:
            await self.store.remote.fetch(head := origin.base)
        freeze(self.folder, frozen_run(self.folder).loaded, origin, head)
        await freeze_copied(self.folder)
        return head

    async def take_up(self, task: MinedTask, criteria: Sequence[Criterion]) -> None:
        """From now on the tests are those of its commit, and the tags those of its parent."""
        run, commit, parent = frozen_run(self.folder), task.commit, task.parent
        prd = run.prd.but(
            setup=task.setup,
            workdir=task.workdir,
            acceptance_criteria=tuple(criteria),
            # A release is for the run alone.
            protected=tuple(pattern for pattern in task.protected if not pattern.startswith("!")),
            progress=None,
        )
        freeze(self.folder, run.loaded.but(prd=prd), run.origin, commit)
        for one in (parent, commit):
            await Submodules(self.store).fetch(one, self.store.remote)
        refs = self.folder.store / "packed-refs"
        if (tags := self.tags_of(parent)).exists():
            replace_file(refs, tags.read_bytes())
            return
        refs.unlink(missing_ok=True)
        await fetch_tags(self.store.remote, self.folder.store, parent)
        replace_file(tags, packed_tags(self.folder.store))

    def tags_of(self, commit: str) -> Path:
        return self.folder.path / "tags" / commit

    async def with_tests_of(self, judge: str, work: str) -> str:
        """The tree of `work` with all that judges it as in `judge`: tests, their data, scripts, settings."""
        rules = (await protection_of(self.folder)).rules
        known = await self.store.entries(frozen_run(self.folder).base_commit)
        edits: dict[str, Entry | bytes | None] = {}
        for path, mine, theirs in await self.store.changes(work, judge):
            # Of the commit's own files, the rules know which are only named like tests.
            is_other_test = _FIXTURES.search(path) or (path not in known and is_test(path))
            if is_other_test or rules.protects(path) or is_attributes(path):
                edits[path] = theirs
            elif parts := rules.parts_of(path):
                old, new = [await self.store.content(one) if one else None for one in (theirs, mine)]
                if (restored := restore_parts(path, old, new, parts)) != new:
                    edits[path] = theirs if restored == old else restored
        return await self.store.edit(work, edits)

    async def commit(self, tree: str, parent: str) -> str:
        """Committed, since a check may ask git whether any file has changed."""
        return await self.store.commit(tree, parent, "Lay out the tests", _LONG_AGO)

    async def check(self, copy: WorkingCopy, commit: str, criteria: Sequence[Criterion]) -> list[Seen]:
        """On fresh files, and in their order, since one may build what the next needs."""
        await copy.reset(commit)
        if failed := await copy.set_up(0):
            raise SetupFailed(failed)
        return [Seen.of(await run_criterion(self.folder, copy.box, one)) for one in criteria]


def is_test_file(path: str) -> bool:
    return is_test(path) or bool(_FIXTURES.search(path))


def gist_of(output: str) -> str:
    """The first line that names an error, or else the last."""
    lines = output.strip().splitlines() or [""]
    return one_line(next(filter(_ERROR.search, lines), lines[-1]))
