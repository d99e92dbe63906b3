"""What every turn is told of the repository. It comes from the base commit, which no agent has written."""

import asyncio
from pathlib import Path

from treadle.activities.memory import may_remember
from treadle.checks.protection.discovery import protection_of
from treadle.checks.protection.rules import is_test, tests_among
from treadle.git.instructions import instructions_in
from treadle.git.store import Store
from treadle.process.sandbox.levels import level_of
from treadle.prompts.briefing import Repository
from treadle.prompts.file_map import file_map
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

_REMEMBERED_RUNS = 64
_known: dict[Path, tuple[object, Repository]] = {}


async def repository_of(folder: RunFolder) -> Repository:
    run = frozen_run(folder)
    if (known := _known.get(folder.path)) and known[0] is run:
        return known[1]
    store, prd, rules = Store(folder), run.prd, (await protection_of(folder)).rules
    entries = await store.entries(run.base_commit)
    instructions, more = await instructions_in(store, entries, prd.workdirs)

    def protected() -> tuple[str, ...]:
        whole = (path for path in rules.files & entries.keys() if rules.is_fixed(path))
        parts = (f"{path} (only {part})" for path in entries if (part := rules.protected_part(path)))
        return *sorted(whole, key=lambda path: (is_test(path), path)), *parts

    repository = Repository(
        commit=run.base_commit,
        size=len(entries),
        map=await asyncio.to_thread(lambda: file_map(entries, tests_among(entries), prd.workdir)),
        instructions=instructions,
        more_instructions=more,
        remembers=may_remember(folder),
        has_tests=rules.has_tests,
        protected=await asyncio.to_thread(protected),
        network=prd.sandbox.network if await level_of(prd.sandbox) else True,
    )
    if len(_known) >= _REMEMBERED_RUNS:
        del _known[next(iter(_known))]
    _known[folder.path] = run, repository
    return repository
