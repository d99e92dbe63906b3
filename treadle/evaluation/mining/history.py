"""Goes through a repository's commits, newest first, and keeps what becomes of each."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from treadle.evaluation.mining.bench import Bench, is_test_file
from treadle.evaluation.mining.description import Edit, describe, is_code
from treadle.evaluation.mining.proving import Unproved, prove
from treadle.evaluation.mining.tasks import Mined, MinedTask, Unused, Why
from treadle.git.copies.setup_output import is_manifest
from treadle.git.store import Store
from treadle.git.trees import Change
from treadle.prd.schema import Prd
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.deep_folders import discard
from treadle.storage.files import load, save
from treadle.storage.frozen import Origin
from treadle.storage.secrets import redact, safe_line

MOST_FILES, MOST_LINES = 20, 1_000
_LARGEST_FILE = 1 << 20
_LONGEST_MESSAGE = 20_000
_PART_OF_A_PROOF = {"setup", "workdir", "acceptance_criteria", "protected", "sandbox", "copied"}
_REVERT = re.compile(r"(?im)^This (?:commit )?reverts |\A(?:\w+: )?revert(?:s|ed)?(?::| \"| the .*commit)")


class _Commit(NamedTuple):
    id: str
    parents: list[str]
    message: str


class _Result(Value):
    mined: MinedTask | Unused


async def mine(
    folder: Path,
    repository: Origin,
    settings: Prd,
    commits: int,
    most_tasks: int | None = None,
    on_each: Callable[[Mined], object] = lambda _: None,
) -> list[Mined]:
    """Of the newest `commits` from `repository.base`. Called again, it proves no commit a second time.

    `repository` is from `find_origin`, and `settings` from `prd_for`. `on_each` also hears of stored results.
    All is kept in `folder / "mining"`.
    """
    bench, found = Bench(folder), list[Mined]()
    under = hashlib.sha256(settings.model_dump_json(include=_PART_OF_A_PROOF).encode()).hexdigest()[:12]
    results = bench.folder.path / "commits" / under
    async with bench.turn:
        for commit in await _newest(bench.store, await bench.open(repository, settings), commits):
            if sum(isinstance(one, MinedTask) for one in found) == most_tasks:
                break
            file = results / f"{commit.id}.json"
            if not (result := load(file, _Result)):
                result = _Result(mined=await _look_at(bench, commit, settings))
                # A shallow clone may be deepened.
                if commit.parents:
                    save(file, result)
            found.append(result.mined)
            on_each(result.mined)
        # With no task at all, the fault may be the machine's: no network, or a program that is missing.
        if len(unused := [one for one in found if isinstance(one, Unused)]) == len(found):
            for one in unused:
                if one.why in (Why.SETUP_FAILS, Why.DOES_NOT_PASS):
                    (results / f"{one.commit}.json").unlink()
        for copy in bench.folder.copies.glob("proof-*"):
            await asyncio.to_thread(discard, copy)
    return found


async def _newest(store: Store, head: str, count: int) -> list[_Commit]:
    log = await store.git(
        "log", "-z", f"--max-count={min(count, 2**31 - 1)}", "--format=%H %P%n%B", head, "--"
    )
    records = (record.partition("\n") for record in log.stdout.decode(errors="replace").split("\0") if record)
    return [_Commit(ids.split()[0], ids.split()[1:], text[:_LONGEST_MESSAGE]) for ids, _, text in records]


async def _look_at(bench: Bench, commit: _Commit, settings: Prd) -> Mined:
    try:
        return await prove(bench, await _candidate(bench.store, commit), settings)
    except Unproved as fault:
        title = safe_line(commit.message.strip().partition("\n")[0])
        return Unused(commit=commit.id, title=title, why=fault.why, detail=safe_line(fault.detail))


async def _candidate(store: Store, commit: _Commit) -> MinedTask:
    """All that can be told without running anything."""
    if len(commit.parents) != 1:
        raise Unproved(Why.MERGE if commit.parents else Why.ROOT)
    if _REVERT.search(commit.message):
        raise Unproved(Why.REVERT)
    changes = await store.changes(parent := commit.parents[0], commit.id)
    tests = [change for change in changes if change.new and is_test_file(change.path)]
    source = [change for change in changes if not is_test_file(change.path)]
    if not (tests and source):
        raise Unproved(Why.ONLY_TESTS if changes and not source else Why.NO_TESTS)
    files, lines = await _size(store, parent, commit.id)
    if files > MOST_FILES or lines > MOST_LINES:
        raise Unproved(Why.TOO_LARGE, f"Beside its tests it changes {lines:,} lines in {files:,} files.")
    edits = await _edits(store, source), await _edits(store, [one for one in tests if is_code(one.path)])
    told = await asyncio.to_thread(describe, redact(commit.message), *edits)
    if not told.says_enough:
        raise Unproved(Why.SAYS_TOO_LITTLE)
    if told.private:
        raise Unproved(Why.PRIVATE_NAMES, ", ".join(told.private))
    shown = tuple(one_line(change.path, 500) for change in tests)
    return MinedTask(
        commit=commit.id, parent=parent, title=told.title, description=told.text, test_files=shown
    )


async def _size(store: Store, old: str, new: str) -> tuple[int, int]:
    """Files and lines. A file that only moves has no lines, and nobody writes those of a lock file."""
    listed = (await store.git("diff-tree", "-r", "-z", "-M", "--numstat", old, new)).stdout
    rows = re.findall(r"(\d+|-)\t(\d+|-)\t(?:\0[^\0]*\0)?([^\0]*)\0", listed.decode(errors="replace"))
    counted = [row[:2] for row in rows if not (is_test_file(row[2]) or is_manifest(row[2]))]
    return len(counted), sum(int(count) for row in counted for count in row if count != "-")


async def _edits(store: Store, changes: Sequence[Change]) -> list[Edit]:
    wanted = {entry.oid for _, *entries in changes for entry in entries if entry}
    texts = {oid: blob.decode(errors="replace") async for oid, blob in store.blobs(wanted, _LARGEST_FILE)}
    return [
        Edit(path, *(texts.get(entry.oid, "").replace("\r\n", "\n") if entry else "" for entry in entries))
        for path, *entries in changes
    ]
