"""How long an answer may be. A lost call is charged for all of it, so it grows only once that is needed.

What a run learns of a model holds for its later iterations too.
"""

import re

from treadle.agents.builtin.record import SentCall
from treadle.agents.models.failures import Failure
from treadle.agents.models.names import claude_version
from treadle.agents.session import Session
from treadle.protocol.ending import How
from treadle.protocol.value import Value
from treadle.storage.journal import journal_of

_FIRST, _MOST = 32_000, 128_000
_LEAST_OF_ANY_MODEL = 4_000
_NAMES_THE_LIMIT = re.compile(r"max_(completion_|output_|new_)?tokens", re.IGNORECASE)


class _Learnt(Value):
    needed: int = _FIRST
    allowed: int = _MOST


def output_limit(session: Session) -> int:
    learnt = _learnt(session)
    return min(
        learnt.needed, learnt.allowed, 8_000 if (0, 0) < claude_version(session.model) < (3, 7) else _MOST
    )


def learn_from(session: Session, sent: SentCall) -> None:
    """Twice as much after a cut, and half as much after a refusal. It is safe to do again."""
    learnt = before = _learnt(session)
    if asked_too_much(sent):
        learnt = learnt.but(allowed=min(learnt.allowed, sent.reservation.max_output // 2))
    elif not isinstance(sent.outcome, Failure) and sent.outcome.stop_reason == "max_tokens":
        learnt = learnt.but(needed=max(learnt.needed, sent.reservation.max_output * 2))
    if learnt != before:
        journal_of(session.folder, 0).put(f"output/{session.model}", learnt)


def asked_too_much(sent: SentCall) -> bool:
    """Servers refuse a limit above the model's own, and no table knows them all."""
    failure = sent.outcome
    return (
        isinstance(failure, Failure)
        and failure.ending is not None
        and failure.ending.how is How.PROVIDER_FAILED
        and sent.reservation.max_output >= 2 * _LEAST_OF_ANY_MODEL
        and bool(_NAMES_THE_LIMIT.search(failure.cause))
    )


def _learnt(session: Session) -> _Learnt:
    return journal_of(session.folder, 0).get(f"output/{session.model}", _Learnt) or _Learnt()
