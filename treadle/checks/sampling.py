"""Repeated samples of a noisy measure, each in a copy of its commit, while the rest of the run waits."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from treadle.checks.copies import CheckCopy, turn_to_check
from treadle.checks.criterion import run_criterion
from treadle.checks.histories import fingerprint
from treadle.checks.progress import Reading, sample
from treadle.core.comparison import BASELINE_SAMPLES, Pair, order_in, spread_of
from treadle.prd.schema import Progress
from treadle.process.quiet import alone
from treadle.process.sandbox.box import Box
from treadle.protocol.events import Step
from treadle.protocol.gain import Comparison, Spread
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import Journal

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
        of_the_base = CheckCopy(self._folder, "measure-0")
        others = [CheckCopy(self._folder, "measure-a"), CheckCopy(self._folder, "measure-b")]
        wanted = {f"{commit}/{self._frozen.edition}": commit for commit in self._commits}
        holders = {copy.occupant: copy for copy in (of_the_base, *others)}
        spare = [copy for copy in others if copy not in map(holders.get, wanted)]
        for occupant, commit in wanted.items():
            if not (copy := holders.get(occupant)):
                copy = of_the_base if commit == self._frozen.base_commit else spare.pop(0)
                await self._build(copy, commit)
                copy.occupy(occupant)
            self._boxes[commit] = copy.box

    async def _build(self, copy: CheckCopy, commit: str) -> None:
        self._say(commit, f"preparing {commit[:8]}")
        # In a build cache, newer code could have left something that slows the older commit.
        if await copy.prepare(commit, self._iteration, anew=commit == self._commits[0]):
            raise _NoNumber(commit, "`setup` failed in the copy that was to be measured.")
        # The progress command always runs after the checks, and may need what they build.
        for criterion in self._frozen.prd.acceptance_criteria:
            if not criterion.holdout:
                await run_criterion(self._folder, copy.box, criterion)

    def _say(self, step: str, text: str) -> None:
        key = f"{self._iteration}/{self.key}/{step}/step"
        emit(self._folder, key, Step(iter=self._iteration, text=f"{self._doing}: {text}"))
