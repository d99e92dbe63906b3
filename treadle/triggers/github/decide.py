"""What to do next for one issue. It is asked at every look, and may be asked again after any crash.

    labelled -> start -> accepted -> ready -> pull request -> requests -> a round -> one push -> replies
                  ^- a reply <- a question                       ^--------------------------------'

So nothing here counts on an act having happened: it looks. A start shows as the run, a resume as its actor
in the run's log, and a comment as its marker.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Literal

from treadle.prompts.as_shown import as_shown
from treadle.protocol.halts import Reason
from treadle.protocol.text import count_tokens, one_line
from treadle.protocol.value import Value
from treadle.triggers.github import words
from treadle.triggers.github.facts import Case, Comment, Labelling, Order, Pull, Request, Run
from treadle.triggers.github.requests import new_requests

_REDELIVERY = timedelta(seconds=15)
_MOST_DOUBLINGS = 8
_CHARACTERS_A_ROUND = 90_000
_FOR_A_LOG = 7_000
_MOST_QUOTED = 3


class Seen(Value):
    now: datetime
    run: Run | None = None
    comments: tuple[Comment, ...] = ()
    """On the issue."""
    pull: Pull | None = None


class Reply(Value):
    """On the pull request."""

    marker: str
    text: str
    thread: int | None = None


class Decision(Value):
    case: Case
    """To store before anything else is done."""
    act: Literal["start", "host", "resume", "kill"] | None = None
    replies: tuple[Reply, ...] = ()


def refusal(labelling: Labelling, edited: datetime | None) -> str:
    """Why the issue's present text is not the one that was labelled. GitHub's times are whole seconds."""
    if labelling.closed_since:
        return words.CLOSED
    return words.EDITED if labelling.renamed_since or (edited and edited >= labelling.time) else ""


def decide(case: Case, seen: Seen, max_rounds: int) -> Decision:
    run, pull = seen.run, seen.pull
    if run is None:
        case = case.but(ended=case.ended or words.FORGOTTEN) if case.started else case
        return Decision(case=case, act=None if case.ended else "start")
    case = _caught_up(case, run, pull)
    if case.ended or (pull and pull.state != "open"):
        return Decision(case=case, act=None if run.halt else "kill")
    if run.status.state == "orphaned" and not run.status.suspended:
        return Decision(case=case, act="host")
    if case.order:
        return Decision(case=case, act="resume" if run.halt not in (None, Reason.KILLED) else None)

    case, notes, by = _listen(case, run, seen.comments)
    if notes:
        return _order(case, by, notes=notes)
    if _is_to_be_delivered(case, run, seen.now):
        return _order(
            case.but(redeliveries=case.redeliveries + (run.halt is not Reason.ACCEPTED)), ready=True
        )
    if not (pull and run.halt):
        return Decision(case=case)
    if replies := _unsaid(case, _replies(case, run)):
        return Decision(case=case, replies=replies)
    if run.halt is Reason.ACCEPTED:
        case = case.but(in_hand=())
    return _follow_up(case, run, pull, max_rounds)


def excuses(case: Case, trouble: str) -> tuple[Reply, ...]:
    """For the requests of an order that the run refuses."""
    requests = case.order.requests if case.order else ()
    return _unsaid(case, (_reply("refused", one, words.refused(one, trouble)) for one in requests))


def _caught_up(case: Case, run: Run, pull: Pull | None) -> Case:
    markers = {comment.marker for comment in pull.comments if comment.marker} if pull else set()
    case = case.but(started=True, said=case.said | markers)
    if case.order and case.order.actor in run.resumed_by:
        case = case.but(order=None)
    if run.delivered and (ready := run.status.ready) and case.pushed[-1:] != (ready.commit,):
        case = case.but(pushed=(*case.pushed, ready.commit))
    return case.but(redeliveries=0) if run.delivered else case


def _listen(case: Case, run: Run, comments: Sequence[Comment]) -> tuple[Case, tuple[str, ...], list[str]]:
    """Only what is written after the question was put can answer it."""
    last = max([case.heard or 0, *(comment.id for comment in comments)])
    if not run.takes_replies:
        return case, (), []
    new = [one for one in comments if case.heard is not None and one.id > case.heard and one.is_a_maintainers]
    texts = {one.id: text for one in new if (text := as_shown(one.body))}
    if not texts:
        asks = run.is_stuck or set(run.questions) - case.answered
        return case.but(heard=(last if case.heard is None else case.heard) if asks else None), (), []
    # A question that did not stop the run counts as open until a note quotes it.
    asked = [] if run.is_stuck else [one for one in run.questions if one not in case.answered]
    to = "".join(f', to "{one_line(one)}"' for one in asked[:_MOST_QUOTED])
    notes = tuple(f"{one.author} replied on the issue{to}: {texts[one.id]}" for one in new if one.id in texts)
    if sum(map(count_tokens, notes)) > run.room_for_notes:
        return case.but(heard=last, remark=words.TOO_LONG), (), []
    case = case.but(heard=None, remark="", answered=case.answered | set(run.questions))
    return case, notes, [one.author for one in new]


def _is_to_be_delivered(case: Case, run: Run, now: datetime) -> bool:
    if run.halt is Reason.DELIVERY_FAILED and run.status.readying and run.halted_at:
        doublings = min(case.redeliveries, _MOST_DOUBLINGS)
        return bool(now >= run.halted_at + _REDELIVERY * (2**doublings - 1))
    return run.halt is Reason.ACCEPTED and not run.delivered


def _replies(case: Case, run: Run) -> Iterator[Reply]:
    for request in case.in_hand:
        if run.halt is Reason.ACCEPTED:
            yield _reply("answer", request, words.answer(request, run))
        elif run.halt is not Reason.DELIVERY_FAILED:
            yield _reply("held", request, words.held_up(request, run, case.issue))


def _follow_up(case: Case, run: Run, pull: Pull, max_rounds: int) -> Decision:
    requests = new_requests(case, pull)
    if run.halt is not Reason.ACCEPTED:
        requests = [request for request in requests if request.kind == "comment"]
        if not run.is_stuck:
            waiting = (_reply("held", one, words.held_up(one, run, case.issue)) for one in requests)
            return Decision(case=case, replies=_unsaid(case, waiting))
    if case.rounds >= max_rounds or not requests:
        late = (_reply("limit", one, words.past_the_limit(one, max_rounds)) for one in requests)
        return Decision(case=case, replies=_unsaid(case, late))
    sizes = accumulate(len(request.task) + _FOR_A_LOG * bool(request.job) for request in requests)
    taken = tuple(one for one, size in zip(requests, sizes, strict=True) if size <= _CHARACTERS_A_ROUND)
    case = case.but(
        rounds=case.rounds + 1, in_hand=(*case.in_hand, *taken), taken=case.taken | {one.key for one in taken}
    )
    return _order(case.but(heard=None), [one.by for one in taken], requests=taken, ready=True)


def _order(
    case: Case,
    by: Sequence[str] = (),
    *,
    requests: tuple[Request, ...] = (),
    notes: tuple[str, ...] = (),
    ready: bool = False,
) -> Decision:
    people, number = ", ".join(sorted(set(filter(None, by)))[:3]), case.orders + 1
    actor = f"{people} on GitHub ({number})" if people else f"treadle watch ({number})"
    order = Order(actor=actor, requests=requests, notes=notes, ready=ready)
    return Decision(case=case.but(order=order, orders=number), act="resume")


def _reply(kind: str, request: Request, text: str) -> Reply:
    return Reply(marker=f"{kind}/{request.key}", text=text, thread=request.thread)


def _unsaid(case: Case, replies: Iterator[Reply]) -> tuple[Reply, ...]:
    return tuple(reply for reply in replies if reply.marker not in case.said)
