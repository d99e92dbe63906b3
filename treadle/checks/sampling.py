"""Repeated samples of a noisy measure, each in a copy of its commit, while the rest of the run waits."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from treadle.checks.criterion import run_criterion
from treadle.checks.histories import fingerprint
from treadle.checks.progress import Reading, sample
from treadle.checks.runner import turn_to_check
from treadle.core.comparison import BASELINE_SAMPLES, Pair, order_in, spread_of
from treadle.git.copies.working_copy import WorkingCopy
from treadle.prd.schema import Progress
from treadle.process.quiet import alone
from treadle.process.sandbox.box import Box
from treadle.protocol.events import Step
from treadle.protocol.gain import Comparison, Spread
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import Journal

_COPIES = ("measure-a", "measure-b")
_TRIES = 3
_MISSES_THAT_SPOIL = 3
_WARM_UP = -1


class _NoNumber(Exception):
    def __init__(self, commit: str, problem: str) -> None:
        self.commit, self.problem = commit, problem


async def measure_spread(
    folder: RunFolder, progress: Progress, commit: str, *, iteration: int, key: str
) -> Spread | None:
    """None where the commit gives no number."""
    sampler = _Sampler(folder, progress, [commit], iteration, f"spread/{key}", "Measuring the noise")
    try:
        async with sampler.at_work():
            samples = [await sampler.number(commit, n) for n in range(BASELINE_SAMPLES)]
    except _NoNumber:
        return None
    return spread_of(samples, sampler.misses[commit])


async def compare(
    folder: RunFolder,
    progress: Progress,
    of: Comparison,
    conclude: Callable[[Sequence[Pair], Comparison], Comparison | None],
    *,
    iteration: int,
    key: str,
    spread: Spread | None,
) -> Comparison:
    """Take pairs until `conclude` has an answer. Called again with the same `key`, it repeats no sample."""
    commits = old, new = of.against, of.commit
    sampler = _Sampler(folder, progress, commits, iteration, key, f"Comparing with {old[:8]}")

    async def take_pairs() -> Comparison:
        pairs: list[Pair] = []
        try:
            async with sampler.at_work():
                while not (found := conclude(pairs, of)):
                    taken = {n: await sampler.number(commits[n], len(pairs)) for n in order_in(len(pairs))}
                    pairs.append((taken[0], taken[1]))
                    was_steady = not (sampler.misses[old] or (spread and spread.misses))
                    if was_steady and sampler.misses[new] >= _MISSES_THAT_SPOIL:
                        raise _NoNumber(new, f"The measure now fails at times. {sampler.last_problem}")
                return found
        except _NoNumber as missing:
            if missing.commit == new:
                return of.but(verdict="worse", problem=missing.problem)
            return of.but(problem=f"Commit {old[:8]} gives no number to compare with. {missing.problem}")

    return await sampler.journal.once(f"compared/{sampler.key}", Comparison, take_pairs)


class _Sampler:
    def __init__(
        self,
        folder: RunFolder,
        progress: Progress,
        commits: Sequence[str],
        iteration: int,
        key: str,
        doing: str,
    ) -> None:
        self._folder, self._progress, self._commits = folder, progress, commits
        self._iteration, self._doing = iteration, doing
        self._frozen, self.journal = frozen_run(folder), Journal(folder.iteration(iteration))
        self.key = f"sample/{key}/{'-'.join(commits)}/{fingerprint(progress)}"
        self._boxes: dict[str, Box] = {}
        self.misses = dict.fromkeys(commits, 0)
        self.last_problem = ""

    @asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        async with turn_to_check(self._folder):
            # Before the others are paused, since one of them may be making the setup that these share.
            await self._make_copies()
            async with alone(self._folder):
                # A first run fills caches, which the other copy may have filled long ago.
                for commit in self._commits:
                    await self._reading(commit, _WARM_UP, 0)
                yield

    async def number(self, commit: str, position: int) -> float:
        for attempt in range(_TRIES):
            reading = await self._reading(commit, position, attempt)
            if reading.number is not None:
                return reading.number
            self.misses[commit] += 1
            self.last_problem = reading.problem
        raise _NoNumber(commit, self.last_problem)

    async def _reading(self, commit: str, position: int, attempt: int) -> Reading:
        self._say(str(position), "warming up" if position == _WARM_UP else f"sample {position + 1}")
        take = partial(sample, self._folder, self._boxes[commit], self._progress)
        return await self.journal.once(f"{self.key}/{position}/{commit}/{attempt}", Reading, take)

    async def _make_copies(self) -> None:
        """A copy that holds one of the commits stays as it is, so a best is built only once."""
        markers = {name: self._folder.copies / f"{name}.inspection" for name in _COPIES}
        copies = {name: WorkingCopy(self._folder, name, "check") for name in _COPIES}
        wanted = {commit: f"{commit}/{self._frozen.edition}" for commit in self._commits}
        holders = {
            marker.read_text(): name
            for name, marker in markers.items()
            if marker.exists() and copies[name].root.is_dir()
        }
        spare = [name for name in _COPIES if name not in map(holders.get, wanted.values())]
        for commit, occupant in wanted.items():
            if not (name := holders.get(occupant)):
                markers[name := spare.pop(0)].unlink(missing_ok=True)
                await self._build(copies[name], commit)
                markers[name].write_text(occupant)
            self._boxes[commit] = copies[name].box

    async def _build(self, copy: WorkingCopy, commit: str) -> None:
        self._say(commit, f"preparing {commit[:8]}")
        await copy.reset(commit)
        if await copy.set_up(self._iteration):
            raise _NoNumber(commit, "`setup` failed in the copy that was to be measured.")
        # The progress command always runs after the checks, and may need what they build.
        for criterion in self._frozen.prd.acceptance_criteria:
            if not criterion.holdout:
                await run_criterion(self._folder, copy.box, criterion)

    def _say(self, step: str, text: str) -> None:
        key = f"{self._iteration}/{self.key}/{step}/step"
        emit(self._folder, key, Step(iter=self._iteration, text=f"{self._doing}: {text}"))
