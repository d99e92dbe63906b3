"""Scores a run's work with the tests of the commit that its task came from."""

from pathlib import Path

from treadle.evaluation.mining.tasks import MinedTask
from treadle.protocol.value import Value


class Score(Value):
    solved: bool
    failing: tuple[str, ...] = ()
    """The first few tests that failed, were skipped or did not run."""
    problem: str = ""
    """Why no test could run, if so."""


async def score(folder: Path, task: MinedTask, repository: Path, commit: str) -> Score:
    """`commit` is the whole id of one in a repository from `start_of`. Several may be scored at once."""
    raise NotImplementedError
