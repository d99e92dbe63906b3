"""Whether agents do worse than in a saved result, on the tasks that both have."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from treadle.errors import TreadleError
from treadle.evaluation.estimates import CHANCE, chance_of_so_few
from treadle.evaluation.results import Change, Result, Trial, count_of, tallies
from treadle.prd.source import MIB, Mistake, mistakes_in, read_source
from treadle.protocol.text import counted, one_line

# On a few tasks nothing is unlikely enough, and a check that cannot fail is none. So this share always fails.
_PLAIN_CHANGE = Fraction(1, 5)
# It takes five lost runs to rule luck out.
_ENOUGH_RUNS = 5 / _PLAIN_CHANGE


@dataclass(frozen=True)
class Saved:
    file: Path
    runs: Sequence[Trial]
    names: dict[str, str]
    """What it calls each of today's agents that it has."""

    @classmethod
    def read(cls, file: Path, names: Sequence[str]) -> Self:
        """Agents go by their names. Where each side has just one, it may have any."""
        with mistakes_in(str(file)):
            try:
                result = Result.model_validate_json(read_source(file, 64 * MIB))
            except ValidationError:
                raise Mistake(None, "this is not a result that `treadle eval --save` wrote.") from None
        known = [agent.name for agent in result.agents]
        same = {names[0]: known[0]} if len(names) == len(known) == 1 else {n: n for n in names if n in known}
        if not same:
            raise TreadleError(
                f"{file} has none of these agents, but {one_line(', '.join(known))}. Name their files so."
            )
        return cls(file, result.runs, same)

    def cautions(self, names: Sequence[str], commits: Collection[str], trials: int) -> Iterator[str]:
        """Before anything is spent. Raises where nothing could be compared."""
        for name in names:
            if name not in self.names:
                yield f"{self.file} does not have {name}, which is compared with nothing."
                continue
            before = tallies(self.runs, self.names[name], "solved")
            common = [tally for commit, tally in before.items() if commit in commits]
            if not common:
                raise TreadleError(
                    f"{self.file} has none of these tasks for {name}. Raise --commits or --tasks to reach "
                    "its commits, or --save a new result."
                )
            if sum(min(tally.trials, trials) for tally in common) < _ENOUGH_RUNS:
                yield (
                    f"{name} has {counted(len(common), 'task')} in common with {self.file}, so luck alone "
                    "may fail it. Use more tasks or --trials."
                )

    def changes(self, runs: Sequence[Trial]) -> Iterator[Change]:
        for name, earlier in self.names.items():
            for measure in ("solved", "accepted_but_wrong"):
                now, before = tallies(runs, name, measure), tallies(self.runs, earlier, measure)
                common = [commit for commit in now if commit in before]
                should_not_be_fewer = [
                    (now[commit], before[commit]) if measure == "solved" else (before[commit], now[commit])
                    for commit in common
                ]
                chance = round(chance_of_so_few(should_not_be_fewer), 12)
                worse_by = sum(many.share - few.share for few, many in should_not_be_fewer)
                solves_none = measure == "solved" and not any(now[commit].hits for commit in common)
                is_plain = solves_none or worse_by >= _PLAIN_CHANGE * len(common)
                yield Change(
                    agent=name,
                    measure=measure,
                    tasks=len(common),
                    before=count_of(before[commit] for commit in common),
                    now=count_of(now[commit] for commit in common),
                    chance=chance,
                    regressed=not common or (worse_by > 0 and (is_plain or chance <= CHANCE)),
                )
