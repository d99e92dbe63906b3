"""Whether a run's commands take so long that a provider's short cache would expire during one."""

from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.journal import journal_of

SLOW_SECONDS = 180
"""The cache lasts five minutes from the start of a call, and the answer takes some of that."""

_KEY = "slow-command"


class _Slow(Value):
    seconds: float


def note_duration(folder: RunFolder, seconds: float) -> None:
    """Of an agent's command, or of a check, which an agent is likely to run too."""
    if seconds >= SLOW_SECONDS and not commands_are_slow(folder):
        journal_of(folder, 0).put(_KEY, _Slow(seconds=seconds))


def commands_are_slow(folder: RunFolder) -> bool:
    return journal_of(folder, 0).get(_KEY, _Slow) is not None
