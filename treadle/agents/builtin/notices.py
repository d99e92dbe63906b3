"""What treadle tells the model between steps: what will be dropped, to go on, to stop, or to hand off."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from math import inf

from treadle.agents.builtin.record import Answer, AnsweredStep
from treadle.agents.models.token_bound import Size
from treadle.agents.session import Session
from treadle.core.prices import Rates
from treadle.prompts.compose import render
from treadle.protocol.drops import Drop, described
from treadle.protocol.steps import MOST_STEPS
from treadle.storage.frozen import frozen_run
from treadle.storage.meter import spend_of
from treadle.storage.secrets import redact

_GO_ON = {
    "max_tokens": "Your answer was cut off at the output limit. Go on, and act in smaller steps.",
    "pause_turn": "Go on.",
    "schema_enforcement_failed": "Your answer did not fit its schema and was discarded. Try again.",
}
"""The stop reasons that leave a turn unfinished."""

_REMINDER = (
    "You ended your turn without a handoff, and nobody reads or answers what you say here. If work remains, "
    "go on with it. Then call handoff."
)
_SERVERS_GONE = (
    "What you were running in the background is gone: its sandbox ended, as it does when the loop restarts "
    "or runs setup. Start again what you still need."
)
_REPEATS = 3
_LATE_STEP = MOST_STEPS - 5


def ended_its_turn(answer: Answer) -> bool:
    """Some servers say `end_turn` after a tool call, so the calls decide and not the stop reason."""
    return not answer.calls and answer.stop_reason not in _GO_ON


def owes_a_reminder(steps: Sequence[AnsweredStep]) -> bool:
    """Whether a model that ends its turn after these steps is asked to hand off. It is asked only once."""
    calls = (pair for one in steps for pair in zip(one.answer.calls, one.results, strict=False))
    handed_off = any(call.name == "handoff" and not result.failed for call, result in calls)
    return not handed_off and not any(ended_its_turn(one.answer) for one in steps)


def guidance(session: Session, steps: Sequence[AnsweredStep], *, servers_gone: bool) -> str:
    if not steps:
        return ""
    news = [_news_of_amendments(session, steps), _news_of_drops(steps), _SERVERS_GONE * servers_gone]
    return "\n".join(filter(None, [*news, _nudge(steps)]))


def _news_of_amendments(session: Session, steps: Sequence[AnsweredStep]) -> str:
    loaded = frozen_run(session.folder).loaded
    keys = [key for key, after in loaded.amended.items() if after >= session.assignment.iteration]
    news = redact(render("amended", prd=loaded.prd, keys=keys)) if keys else ""
    heard = [one.sent.notice for one in steps if news.partition("\n")[0] in one.sent.notice]
    return "" if heard and news in heard[-1] else news


def _news_of_drops(steps: Sequence[AnsweredStep]) -> str:
    known = set(drops_heard_of(steps))
    latest = [result.drops for result in steps[-1].results if result.tree]
    new = [drop for drop in latest[-1] if drop not in known] if latest else []
    return f"As they stand, your changes to these files will be dropped: {described(new)}." if new else ""


def drops_heard_of(steps: Sequence[AnsweredStep]) -> Iterator[Drop]:
    """The model hears of a step's drops with the next request, so not yet of the last step's."""
    for answered in steps[:-1]:
        for result in [result for result in answered.results if result.tree][-1:]:
            yield from result.drops


def _nudge(steps: Sequence[AnsweredStep]) -> str:
    if not (last := _calls(steps[-1])):
        return _GO_ON.get(steps[-1].answer.stop_reason, _REMINDER)
    repeats = len(list(takewhile(lambda answered: _calls(answered) == last, reversed(steps))))
    if repeats % _REPEATS:
        return ""
    return (
        f"You have made the same call {repeats} times in a row. Try something different, "
        "or call handoff and say what stands in the way."
    )


def warning(
    session: Session, steps: Sequence[AnsweredStep], size: Size, rates: Rates | None, *, hour_cache: bool
) -> str:
    """Given once, while there is still room to act on it, and never before the model has had a step."""
    if not steps or any(answered.sent.warned for answered in steps):
        return ""
    allowance, spent = session.meter.allowance, spend_of(session.journal)
    next_input = size.bound * rates.dearest(size.bound, hour_cache=hour_cache)[0] if rates else 0
    used = session.meter.used + size.estimate - size.repeated
    near_end = {
        "context": size.estimate > session.assignment.agent.context_tokens * 0.8,
        "tokens": spent.tokens + size.bound > allowance.tokens * 0.85
        or used > (allowance.limit or inf) * 0.8,
        "money": bool(allowance.cost and (spent.cost + next_input) / allowance.cost > 0.85),
        "time": session.seconds_left < session.prd.budget.max_minutes_per_iteration * 60 * 0.1,
        "steps": len(steps) >= _LATE_STEP,
    }
    short_of = " and ".join(resource for resource, near in near_end.items() if near)
    return short_of and (
        f"This iteration is nearly out of {short_of}. Your files are kept. Leave them in a working state, "
        "call handoff now, and end your turn."
    )


def _calls(answered: AnsweredStep) -> list[tuple[str, object]]:
    return [(call.name, call.input) for call in answered.answer.calls]
