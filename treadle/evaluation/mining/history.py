"""Goes through a repository's commits, newest first, and keeps what becomes of each."""

from collections.abc import Callable
from pathlib import Path

from treadle.evaluation.mining.tasks import Mined
from treadle.prd.schema import Prd
from treadle.storage.frozen import Origin


async def mine(
    folder: Path,
    repository: Origin,
    settings: Prd,
    commits: int,
    most_tasks: int | None = None,
    on_each: Callable[[Mined], object] = lambda _: None,
) -> list[Mined]:
    """Of the newest `commits` from `repository.base`. Called again, it proves no commit a second time.

    `repository` is from `find_origin`, and `settings` from `prd_for`. `on_each` also hears of stored results.
    All is kept in `folder / "mining"`.
    """
    raise NotImplementedError
