"""What the journal holds of the choice between an iteration's tries."""

from contextlib import suppress

from treadle.activities.work import Start, copy_of
from treadle.protocol.events import Try
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal, journal_of, journals_of

CHOICE = "choice"


class Choice(Value):
    winner: int
    tries: tuple[Try, ...]
    refs: dict[str, str] = {}
    """The commits of the others' work."""
    told: tuple[str, ...] = ()
    """What each of the others tried, for the next agent."""


def choice_in(folder: RunFolder, iteration: int) -> Choice | None:
    return journal_of(folder, iteration).get(CHOICE, Choice)


def journal_that_lands(folder: RunFolder, iteration: int) -> Journal:
    choice = choice_in(folder, iteration)
    return journal_of(folder, iteration, try_number=choice.winner if choice else 1)


def starts_of(folder: RunFolder, iteration: int) -> list[Start]:
    """Of the tries that began."""
    starts = (journal.get("start", Start) for journal in journals_of(folder, iteration))
    return [start for start in starts if start and start.role != "review"]


async def remove_copies_of_tries(folder: RunFolder, iteration: int) -> None:
    """Once the journal has their work. No later try would use one, as each gets a fresh copy."""
    for start in starts_of(folder, iteration):
        if number := start.iteration.among_tries:
            with suppress(OSError):
                await copy_of(folder, start.iteration.lane, number).remove()


def refs_of_losers(folder: RunFolder, iteration: int) -> dict[str, str]:
    return choice.refs if (choice := choice_in(folder, iteration)) else {}
