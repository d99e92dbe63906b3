"""The git work of one iteration, at 5,000 and 50,000 files, against `git status`.

python -m benchmarks.git_scaling
"""

import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from tests.runs import frozen_folder
from tests.support import clean_environment, git, make_repo
from treadle.prd.schema import Prd, Sandbox
from treadle.workspace.copies import WorkingCopy
from treadle.workspace.folder import RunFolder
from treadle.workspace.store import Store

SIZES = (5_000, 50_000)
ROUNDS = 15


async def measure(home, files):
    """The median milliseconds of each step."""
    repo = make_repo(
        home / f"repo-{files}", {f"{n % 50}/{n // 1000}/{n}.txt": f"{n}\n" for n in range(files)}
    )
    folder = RunFolder.of(f"run-{files}")
    prd = Prd(goal="Measure", acceptance_criteria=(), setup="true", sandbox=Sandbox(mode="off"))
    head = (await frozen_folder(folder, repo, prd)).base_commit
    store, lane, check = (
        Store(folder),
        WorkingCopy(folder, "lane-0", "agent"),
        WorkingCopy(folder, "check", "check"),
    )
    times = defaultdict(list)

    async def timed(step, work):
        start = time.perf_counter()
        result = await work
        times[step].append((time.perf_counter() - start) * 1000)
        return result

    for number in range(ROUNDS):
        await timed("git status", asyncio.to_thread(git, repo, "status", "--porcelain"))
        await timed("reset, unchanged", lane.reset(head))
        await timed("set_up, not needed", lane.set_up(number))
        await timed("snapshot, unchanged", lane.snapshot())
        (lane.root / "0/0/0.txt").write_text(f"edit {number}\n")
        tree = await timed("snapshot, one edit", lane.snapshot())
        head = await timed("commit", store.commit(tree, head, "Edit", datetime.now(UTC)))
        await timed("reset, one edit", check.reset(head))
        await timed("push", store.push(head))
        await lane.reset(head)
    return {step: statistics.median(taken) for step, taken in times.items()}


async def main():
    with tempfile.TemporaryDirectory() as home:
        environment = clean_environment(Path(home))
        os.environ.clear()
        os.environ.update(environment)
        small, large = [await measure(Path(home), files) for files in SIZES]
    print(f"| step | {SIZES[0]:,} files | {SIZES[1]:,} files | growth |\n|---|---|---|---|")
    for step in small:
        print(f"| {step} | {small[step]:.0f} ms | {large[step]:.0f} ms | {large[step] / small[step]:.1f} |")
    small_sum, large_sum = (sum(taken.values()) - taken["git status"] for taken in (small, large))
    print(f"| all of treadle's | {small_sum:.0f} ms | {large_sum:.0f} ms | {large_sum / small_sum:.1f} |")


if __name__ == "__main__":
    asyncio.run(main())
