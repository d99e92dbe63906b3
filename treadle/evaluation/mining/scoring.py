"""Scores a run's work with the tests of the commit that its task came from."""

from pathlib import Path

from treadle.core.results import MOST_FAILURES
from treadle.evaluation.mining.bench import Bench, SetupFailed
from treadle.evaluation.mining.expectations import shortfall
from treadle.evaluation.mining.tasks import MinedTask
from treadle.git.copies.working_copy import WorkingCopy
from treadle.git.remote import Remote
from treadle.protocol.value import Value
from treadle.storage.secrets import safe_line


class Score(Value):
    solved: bool
    failing: tuple[str, ...] = ()
    """The first few tests that failed, were skipped or did not run."""
    problem: str = ""
    """Why no test could run, if so."""


async def score(folder: Path, task: MinedTask, repository: Path, commit: str) -> Score:
    """`commit` is the whole id of one in a repository from `start_of`. Several may be scored at once."""
    bench, criteria = Bench(folder), [one.criterion for one in task.expected]
    async with bench.turn:
        await Remote(str(repository), bench.folder).fetch(commit)
        await bench.take_up(task, criteria)
        judged = await bench.commit(await bench.with_tests_of(task.commit, commit), task.parent)
        # As for a run's confirmation: a copy of its own, with its own `setup`.
        copy = WorkingCopy(bench.folder, "score", "confirm")

        async def failing() -> list[str]:
            results = zip(task.expected, await bench.check(copy, judged, criteria), strict=True)
            return [name for expected, seen in results for name in shortfall(expected, seen)]

        await copy.remove()
        try:
            names = await failing()
            # An old test may be flaky too rarely for the proof to have seen it.
            if names and set(names) <= set(task.to_keep):
                names = await failing()
        except SetupFailed as failure:
            return Score(solved=False, problem=safe_line(f"`setup` fails on the work: {failure}"))
        finally:
            await copy.remove()
    return Score(solved=not names, failing=tuple(map(safe_line, names[:MOST_FAILURES])))
