"""Judging by a noisy measure: what to sample afresh, at the baseline and for each iteration."""

from functools import partial

from treadle.checks.sampling import compare, measure_spread
from treadle.core import acceptance, comparison, measure
from treadle.core.judge import judge
from treadle.core.outcome import Judgement, Outcome
from treadle.core.results import CheckResults
from treadle.git.store import Store
from treadle.prd.schema import Progress
from treadle.protocol.events import Compared, Notice
from treadle.protocol.gain import Comparison
from treadle.protocol.standing import Standing
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run


async def with_the_noise(
    folder: RunFolder, standing: Standing, checked: CheckResults, *, iteration: int, key: str
) -> Standing:
    """Of a new baseline. What was measured before it may be of another command, or over another base."""
    progress, standing = frozen_run(folder).prd.progress, standing.but(spread=None, gain=None)
    if not (progress and progress.is_noisy) or checked.setup_failed:
        return standing
    if progress.noise == "auto" and (
        spread := await measure_spread(folder, progress, standing.head, iteration=iteration, key=key)
    ):
        standing = standing.but(spread=spread, measure=spread.centre, best=spread.centre)
        varies = f"has a spread of {measure.shown(float(f'{spread.deviation:.2g}'))}"
        text = f"The measure {varies} over {spread.samples} samples."
        emit(folder, f"{key}/spread", Notice(level="info", text=text))
    return await _with_the_gain(folder, progress, standing, iteration)


async def judge_by_samples(
    folder: RunFolder, standing: Standing, outcome: Outcome, checked: CheckResults, iteration: int
) -> tuple[Judgement, CheckResults]:
    """As `judge`, but that fresh samples have the last word on a noisy measure."""
    prd = frozen_run(folder).prd
    if not (prd.progress and prd.progress.is_noisy):
        return judge(prd, standing, outcome, checked), checked
    if measure.needs_comparing(prd, standing, checked):
        found = await _against_the_best(folder, prd.progress, standing, checked.commit, iteration)
        checked = measure.as_compared(checked, found)
    judgement = judge(prd, standing, outcome, checked)
    is_done = judgement.closed and acceptance.looks_done(judgement.standing)
    if is_done or judgement.standing.best_commit != standing.best_commit:
        after = await _with_the_gain(folder, prd.progress, judgement.standing, iteration)
        judgement = judgement.but(standing=after)
    return judgement, checked


async def _against_the_best(
    folder: RunFolder, progress: Progress, standing: Standing, commit: str, iteration: int
) -> Comparison:
    """Files that were compared once get no second chance to be lucky."""
    store, of = Store(folder), Comparison(commit=commit, against=standing.best_commit)
    tree = await store.tree_of(commit)
    if tree == await store.tree_of(of.against):
        return of.but(before=standing.best, after=standing.best)
    if standing.compared and tree == await store.tree_of(standing.compared.commit):
        return standing.compared
    decide = partial(comparison.decided, progress, standing.spread)
    found = await compare(
        folder, progress, of, decide, iteration=iteration, key="best", spread=standing.spread
    )
    emit(folder, f"{iteration}/compared/{of.against}-{commit}", Compared(iter=iteration, **dict(found)))
    return found


async def _with_the_gain(
    folder: RunFolder, progress: Progress, standing: Standing, iteration: int
) -> Standing:
    """The head against the base, afresh: the samples that chose a winner flatter it, and more so a chain."""
    of = Comparison(commit=standing.head, against=frozen_run(folder).base_commit)
    if of.commit == of.against or standing.measure is None:
        return standing.but(gain=None)
    report = partial(comparison.reported, progress)
    gain = await compare(
        folder, progress, of, report, iteration=iteration, key="base", spread=standing.spread
    )
    return standing.but(gain=gain.but(problem=gain.problem.partition("\n")[0][:300]))
