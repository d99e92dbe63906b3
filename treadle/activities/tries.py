"""How many tries an iteration wants, and which of them lands. The others are kept under refs."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from temporalio import activity

from treadle.activities.choice import CHOICE, Choice, choice_in, starts_of
from treadle.activities.outcome import review_of
from treadle.activities.pools import last_account
from treadle.activities.scoring import score_tries, unchecked_score
from treadle.activities.starts import role_for
from treadle.activities.work import (
    ReadyForReview,
    Work,
    as_begun,
    dropped_ref,
    file_requests,
    harvest,
    journal_for,
)
from treadle.agents.preflight import describe_agent
from treadle.agents.pricing import own_rates
from treadle.core.assignment import Assignment
from treadle.core.ladder import workers_for
from treadle.core.ranking import Ranking, Score, Scores, furthest, rank
from treadle.git.commits import commit_work
from treadle.git.store import Store
from treadle.prd.schema import Agent
from treadle.protocol.activities import Choose, Chosen, Land, TriesWanted, Turn
from treadle.protocol.ending import Ending, How
from treadle.protocol.events import Try
from treadle.protocol.spend import Allowance
from treadle.protocol.standing import REMOVED
from treadle.protocol.state import Iteration
from treadle.protocol.text import run_on
from treadle.storage.folder import RunFolder, ref_of
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import journal_of
from treadle.storage.meter import iteration_spend, spend_of
from treadle.storage.stop_marker import raise_if_stopped

_SCORES = "scores"
_CHARACTERS_TOLD = 9_000


async def count_tries(folder: RunFolder, turn: Turn) -> TriesWanted:
    """A plan, tests, and work that only waits for its review are not tried more than once."""
    frozen, standing, task = frozen_run(folder), turn.state.standing, turn.iteration.task
    if task == REMOVED or frozen.edition > turn.state.edition or standing.effort(task).awaits_review:
        return TriesWanted()
    if await role_for(folder, frozen.loaded, standing, turn.iteration) != "work":
        return TriesWanted()
    workers, tokens = workers_for(frozen.prd, standing, task), turn.state.ledger.caps.iteration_tokens
    price = await asyncio.to_thread(_price_of_input, workers, tokens)
    # A command may never call a model, so a token each will do until the run has spent some.
    may_be_free = not (price or turn.state.ledger.spent.tokens) and all(map(_names_no_model, workers))
    wanted = TriesWanted(tries=len(workers), least=Allowance(tokens=1 if may_be_free else tokens, cost=price))
    name = frozen.prd.budget.pool
    if name and price and (pool := (await last_account(activity.client(), name))[0]):
        room = pool.per_day - pool.used(datetime.now(UTC))
        if room < len(workers) * price:
            return wanted.but(pool_pays_for=max(int(room / price), 1))
    return wanted


def _names_no_model(agent: Agent) -> bool:
    return agent.kind == "command" and not agent.model


def _price_of_input(agents: Sequence[Agent], tokens: int) -> Decimal:
    rates = filter(None, map(own_rates, set(agents)))
    return max((tokens * known.dearest(tokens)[0] for known in rates), default=Decimal(0))


async def choose_try(folder: RunFolder, call: Choose) -> Chosen:
    raise_if_stopped(folder)
    calls = {
        one.iteration.try_number: Land.after(one, one.ended, call.state) for one in call.tries if one.ended
    }
    number = call.tries[0].iteration.number
    journal = journal_of(folder, number)
    scores = await journal.once(_SCORES, Scores, lambda: score_tries(folder, list(calls.values())))
    each = {one.try_number: one.but(review=review_of(folder, calls[one.try_number])) for one in scores.each}
    scores = scores.but(each=tuple(each.values()))
    ranking, spend = rank(scores), iteration_spend(folder, number)
    if ranking.awaits_review:
        finalist = journal_for(folder, calls[ranking.best].iteration)
        finalist.put("landing/checked", ReadyForReview(commit=each[ranking.best].commit))
        return Chosen(next="review", try_number=ranking.best, spend=spend)
    tries = {land.iteration: land.ending for land in calls.values()}
    choice = await journal.once(CHOICE, Choice, lambda: _settle(folder, tries, scores.each, ranking))
    return Chosen(next="land", try_number=choice.winner, spend=spend)


async def choose_at_a_halt(folder: RunFolder, number: int) -> None:
    """With no further check. It does nothing for an iteration that has one try, or has chosen."""
    begun = [start.under(frozen_run(folder).prd).iteration for start in starts_of(folder, number)]
    if not begun or begun[0].tries == 1 or choice_in(folder, number):
        return
    journal, numbers = journal_of(folder, number), {one.try_number for one in begun}
    if scores := journal.get(_SCORES, Scores):
        each = [score for score in scores.each if score.try_number in numbers]
        ranking = rank(scores.but(each=tuple(each)))
    else:
        each = [unchecked_score(folder, one, await harvest(folder, one)) for one in begun]
        ranking = furthest(each)
    tries = dict.fromkeys(begun, Ending(how=How.STOPPED))
    await journal.once(CHOICE, Choice, lambda: _settle(folder, tries, each, ranking))


async def _settle(
    folder: RunFolder, tries: Mapping[Iteration, Ending], scores: Sequence[Score], ranking: Ranking
) -> Choice:
    refs: dict[str, str] = {}
    rows, told = [], []
    for (iteration, ending), score in zip(tries.items(), scores, strict=True):
        work = journal_for(folder, iteration).get("locks", Work) or await harvest(folder, iteration)
        row = _row(folder, iteration, ending, score, work)
        if score.try_number == ranking.best:
            file_requests(folder, iteration, work)
            rows.append(row.but(won=True))
            continue
        kept = await _keep(Store(folder), iteration, work)
        refs |= kept
        ref = next((ref_of(folder.run_id, name) for name in kept), None)
        rows.append(row.but(why_lost=ranking.why_lost[score.try_number], ref=ref))
        told.append(_account(rows[-1], score, work, _CHARACTERS_TOLD // len(tries)))
    return Choice(winner=ranking.best, tries=tuple(rows), refs=refs, told=tuple(told))


async def _keep(store: Store, iteration: Iteration, work: Work) -> dict[str, str]:
    """A loser's refs: its work, and then the same with the changes that were dropped."""
    base, name = as_begun(store.folder, iteration).base, f"tries/{iteration.number}-{iteration.try_number}"
    refs = {}
    if (commit := await commit_work(store, iteration, work.account, work.tree, base)) != base:
        await store.keep(name, commit)
        refs[name] = commit
    return refs | ({dropped_ref(iteration): work.with_dropped} if work.with_dropped else {})


def _row(folder: RunFolder, iteration: Iteration, ending: Ending, score: Score, work: Work) -> Try:
    journal = journal_for(folder, iteration)
    assignment, spend = journal.get("assignment", Assignment), spend_of(journal)
    return Try(
        number=iteration.try_number,
        agent=describe_agent(assignment.agent) if assignment else "",
        ending=ending.how,
        detail=ending.detail,
        checks=len(score.checks),
        checks_failing=sum(not check.passed for check in score.checks),
        measure=score.measure,
        diff=work.diff,
        tokens=spend.tokens,
        cost_usd=spend.cost_usd,
        review=score.review and score.review.but(text=run_on(score.review.text, 500)),
        summary=run_on(work.handoff.summary, 500),
    )


def _account(row: Try, score: Score, work: Work, room: int) -> str:
    parts = {
        "It did": work.handoff.summary,
        "What failed": work.handoff.failed,
        "Its failing checks": ", ".join(check.name for check in score.checks if not check.passed),
        "Its failing tests": ", ".join(score.failing_tests),
        "The reviewer said": row.review.text if row.review else "",
        "It changed": ", ".join(row.diff.paths),
    }
    said = {label: words for label, words in parts.items() if words}
    lines = (f"{label}: {run_on(words, max(room // len(said), 40))}" for label, words in said.items())
    lost = f"Another try at that iteration, from the same commit, was not kept: {row.why_lost}."
    return "\n".join([lost, *lines])
