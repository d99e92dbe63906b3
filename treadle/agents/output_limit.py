"""How long an answer may be. A lost call is charged for all of it, so it grows only once that is needed.

What a run learns of a model holds for its later iterations too. Learning the same twice changes nothing.
"""

from treadle.agents.models.names import claude_version
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.journal import journal_of

CUT_OFF = ("max_tokens", "max_output_tokens", "length")
"""Each API's stop reason for it."""


class _Learnt(Value):
    needed: int = 32_000
    allowed: int = 128_000


def output_limit(folder: RunFolder, model: str) -> int:
    learnt = _learnt(folder, model)
    return min(learnt.needed, learnt.allowed)


def learn_of_a_cut(folder: RunFolder, model: str, limit: int) -> None:
    if (learnt := _learnt(folder, model)).needed < 2 * limit:
        journal_of(folder, 0).put(f"output/{model}", learnt.but(needed=2 * limit))


def learn_of_a_refusal(folder: RunFolder, model: str, limit: int) -> None:
    """Servers refuse a limit above the model's own, and no table knows them all."""
    if (learnt := _learnt(folder, model)).allowed > limit // 2:
        journal_of(folder, 0).put(f"output/{model}", learnt.but(allowed=limit // 2))


def _learnt(folder: RunFolder, model: str) -> _Learnt:
    first = _Learnt(allowed=8_000) if (0, 0) < claude_version(model) < (3, 7) else _Learnt()
    return journal_of(folder, 0).get(f"output/{model}", _Learnt) or first
