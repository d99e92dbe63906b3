"""One model call: reserve, ask, journal the answer, and only then settle and say what comes next."""

import asyncio
import importlib
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from treadle.agents.accounting import Account, model_call
from treadle.agents.builtin import notices
from treadle.agents.builtin.dialects.choice import dialect_of
from treadle.agents.builtin.record import Answer, AnsweredStep, SentCall, call_key, failures_at, steps_of
from treadle.agents.builtin.request import request_for, size_of_request
from treadle.agents.builtin.servers import newly_gone
from treadle.agents.builtin.snapshots import ensure_copy
from treadle.agents.builtin.toolbox import label_of
from treadle.agents.models.api import Reading, Unmeterable
from treadle.agents.models.clouds import CLOUDS
from treadle.agents.models.failures import Failure
from treadle.agents.models.providers import provider_of
from treadle.agents.models.token_bound import Size
from treadle.agents.output_limit import learn_of_a_refusal, output_limit
from treadle.agents.session import CutShort, Session
from treadle.core.prices import model_of, rates_for
from treadle.prd.schema import Agent
from treadle.protocol.ending import OUT_OF_TIME, Ending, How
from treadle.protocol.events import Step
from treadle.protocol.steps import ModelStep
from treadle.protocol.text import one_line, plain
from treadle.storage.event_log import emit
from treadle.storage.meter import OutOfAllowance
from treadle.storage.secrets import redact
from treadle.storage.stop_marker import unless_stopped

_CONTEXT_FULL = Ending(how=How.LIMIT, detail="The context is full.")
# With less room than this, a call would pay for its input and get nothing done.
_SHORTEST_ANSWER = 128
_LEAST_OF_ANY_MODEL = 4_000
_MOST_CUTS = 3
_ABOUT_THE_LIMIT = re.compile(r"max_(completion_|output_|new_)?tokens|in the completion", re.IGNORECASE)
_ABOUT_IMAGES = re.compile(r"image|vision|multi.?modal", re.IGNORECASE)


def warm_up(agent: Agent | None = None) -> None:
    """Load the HTTP client, the prices and a cloud's SDK. That can take seconds, so call it in a thread."""
    importlib.import_module("treadle.agents.builtin.dialects.streaming")
    if agent and agent.provider in CLOUDS:
        importlib.import_module("treadle.agents.models.sdk")
    rates_for(model_of(Agent()), None)


async def call_model(session: Session, step: int, retry: int) -> ModelStep:
    """A step that was answered is never asked again, whatever the retry."""
    await unless_stopped(session.folder, asyncio.to_thread(warm_up, session.assignment.agent))
    # Before, for a first snapshot to go back to; after, since the iteration may end with this step.
    await ensure_copy(session)
    taken = await _take_step(session, step, retry)
    await ensure_copy(session)
    return taken


async def _take_step(session: Session, step: int, retry: int) -> ModelStep:
    steps = steps_of(session.journal)
    if step < len(steps):
        return _conclude(session, steps[step].sent)
    try:
        made = await session.journal.once(
            call_key(step, retry), SentCall, lambda: _ask(session, steps, retry)
        )
    except (CutShort, OutOfAllowance) as cut:
        return ModelStep(ending=cut.ending)
    except Unmeterable as refusal:
        return ModelStep(ending=Ending(how=How.PROVIDER_REFUSED, detail=str(refusal)))
    return _conclude(session, made)


async def _ask(session: Session, steps: Sequence[AnsweredStep], number: int) -> SentCall:
    from treadle.agents.builtin.dialects.streaming import send

    agent, model, step = session.assignment.agent, session.model, len(steps)
    dialect, account = dialect_of(agent), Account(session, provider_of(agent))
    rates = account.worst_rates(model)
    failures = failures_at(session.journal, step)
    blind = any(_refused_images(session, sent) for sent in failures)
    gone = await newly_gone(session, steps)
    guidance = notices.guidance(session, steps, servers_gone=bool(gone))
    request = request_for(session, steps, guidance, blind=blind)
    size = size_of_request(dialect, request, steps)
    hour_cache = dialect.api.demand(dialect.body(replace(request, exchanges=()))).hour_cache
    warning = notices.warning(session, steps, size, rates, hour_cache=hour_cache)
    notice = f"{guidance}\n\n{warning}".strip()
    if warning:
        request = request_for(session, steps, notice, blind=blind)
        size = size_of_request(dialect, request, steps)
    room = _room(session, size, failures)
    if session.seconds_left <= 0:
        raise CutShort(OUT_OF_TIME)
    if room < _SHORTEST_ANSWER:
        raise CutShort(_CONTEXT_FULL)

    doing = Step(
        iter=session.assignment.iteration,
        try_number=session.assignment.try_number,
        text=f"asking {model} (step {step + 1})",
    )
    emit(session.folder, f"{session.key}/{call_key(step, number)}/step", doing)
    reservation = await account.reserve(model, size, room, _SHORTEST_ANSWER, hour_cache=hour_cache)
    body = account.at_default_tier(dialect.body(replace(request, max_output=reservation.max_output)))

    reading, started = Reading(hour_cache=hour_cache), time.monotonic()
    try:
        async with session.in_time():
            outcome = await unless_stopped(session.folder, send(dialect, agent, body, reading))
    except TimeoutError:
        outcome = Failure(cause=OUT_OF_TIME.detail, maybe_billed=True, ending=OUT_OF_TIME)
    except BaseException:
        account.charge(model, reservation, reading, None)
        raise
    return SentCall(
        step=step,
        number=number,
        notice=notice,
        warned=bool(warning),
        blind=blind,
        gone=gone,
        reservation=reservation,
        outcome=outcome,
        usage=reading.counted,
        terms=reading.terms,
        duration_s=time.monotonic() - started,
    )


def _conclude(session: Session, sent: SentCall) -> ModelStep:
    """All that follows from a journalled call. It is safe to do again."""
    outcome, key = sent.outcome, f"{session.key}/{call_key(sent.step, sent.number)}"
    failure = outcome if isinstance(outcome, Failure) else None
    reading = Reading(sent.usage, sent.terms, final=not failure)
    reading.stop_reason = outcome.stop_reason if isinstance(outcome, Answer) else None
    provider = provider_of(session.assignment.agent)
    cost = Account(session, provider).charge(session.model, sent.reservation, reading, failure)
    event = model_call(session, provider, session.model, sent.usage, cost, sent.duration_s)
    if isinstance(outcome, Failure):
        emit(session.folder, key, event.but(error=outcome.cause))
        if _asked_too_much(sent, How.PROVIDER_FAILED):
            learn_of_a_refusal(session.folder, session.model, sent.reservation.max_output)
        if _asked_too_much(sent, How.PROVIDER_FAILED, How.LIMIT) or _refused_images(session, sent):
            return ModelStep(retry_after=0, failure=outcome.cause)
        retry_after = None if outcome.ending else outcome.retry_after
        return ModelStep(retry_after=retry_after, failure=outcome.cause, ending=outcome.ending)
    emit(session.folder, key, event.but(stop_reason=outcome.stop_reason))
    earlier = steps_of(session.journal)[: sent.step]
    # An answer to the reminder tells less of the work than the words before it did.
    if outcome.text and not (
        earlier and notices.ended_its_turn(earlier[-1].answer) and earlier[-1].answer.text
    ):
        session.said(redact(plain(outcome.text)))
    return _next(outcome, earlier)


def _room(session: Session, size: Size, failures: Sequence[SentCall]) -> int:
    """For the answer. Some servers refuse a limit that does not fit beside the input, as they count it."""
    context = session.assignment.agent.context_tokens
    fits = max(context - size.bound, (context - size.estimate) // 2)
    halved = [sent.reservation.max_output // 2 for sent in failures if _asked_too_much(sent, How.LIMIT)]
    return min(output_limit(session.folder, session.model), fits, *halved)


def _asked_too_much(sent: SentCall, *endings: How) -> bool:
    """For the model, which fails the call, or for what is left of its context, which is a limit."""
    failure = sent.outcome
    if not (isinstance(failure, Failure) and failure.ending and failure.ending.how in endings):
        return False
    is_high = sent.reservation.max_output >= 2 * _LEAST_OF_ANY_MODEL
    return is_high and bool(_ABOUT_THE_LIMIT.search(failure.cause))


def _refused_images(session: Session, sent: SentCall) -> bool:
    """A model may have no eyes, or the file may be broken. The call is then made again without it."""
    if not (isinstance(sent.outcome, Failure) and sent.step and not sent.blind):
        return False
    results = steps_of(session.journal)[sent.step - 1].results
    return any(result.images for result in results) and bool(_ABOUT_IMAGES.search(sent.outcome.cause))


def _next(answer: Answer, earlier: Sequence[AnsweredStep]) -> ModelStep:
    if answer.stop_reason == "refusal":
        detail = one_line(redact(f"The model refused to go on. {answer.explanation}"))
        return ModelStep(ending=Ending(how=How.ERRORED, detail=detail))
    if answer.stop_reason == "model_context_window_exceeded":
        return ModelStep(ending=_CONTEXT_FULL)
    last = [*(answered.answer for answered in earlier), answer][-_MOST_CUTS:]
    if sum(map(_came_to_nothing, last)) == _MOST_CUTS:
        detail = f"{_MOST_CUTS} answers in a row were cut off at the output limit. Try a lower agent.effort."
        return ModelStep(ending=Ending(how=How.ERRORED, detail=detail))
    if not notices.ended_its_turn(answer) or notices.owes_a_reminder(earlier):
        return ModelStep(tool_calls=tuple(map(label_of, answer.calls)))
    return ModelStep(ending=Ending(how=How.FINISHED))


def _came_to_nothing(answer: Answer) -> bool:
    return answer.stop_reason == "max_tokens" and all(map(answer.cut_short, answer.calls))
