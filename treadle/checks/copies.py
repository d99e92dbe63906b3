"""The copies in which a run's checks and its measure run. The agent never sees them."""

import asyncio
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from treadle.core.results import CheckResult
from treadle.git.copies.working_copy import WorkingCopy
from treadle.protocol.events import Notice
from treadle.protocol.text import one_line
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

Kind = Literal["check", "confirm", "baseline", "measure-0", "measure-a", "measure-b"]

# The checks of one run share its copies, so they take turns.
_turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


def turn_to_check(folder: RunFolder) -> asyncio.Lock:
    return _turns.setdefault(folder.path, asyncio.Lock())


class CheckCopy(WorkingCopy):
    """Holdouts have their own, so that they leave nothing in another."""

    def __init__(self, folder: RunFolder, kind: Kind, *, holdout: bool = False) -> None:
        name = f"{kind}-holdout" if holdout else kind
        super().__init__(folder, name, "confirm" if kind == "confirm" else "check")
        self._marker = folder.copies / f"{name}.inspection"

    @property
    def occupant(self) -> str | None:
        """What it was made ready for. It outlasts a crash."""
        return self._marker.read_text() if self.root.is_dir() and self._marker.exists() else None

    def occupy(self, occupant: str) -> None:
        self._marker.write_text(occupant)

    async def prepare(self, commit: str, iteration: int, *, anew: bool = False) -> CheckResult | None:
        """At `commit` and set up, with no build cache if `anew`. Returns the result of a failed setup."""
        self._marker.unlink(missing_ok=True)
        if anew:
            await self.remove()
        await self.reset(commit)
        return await self.set_up(iteration)

    async def warn_of_stale_locks(self) -> None:
        if locks := await self.stale_locks(frozen_run(self._folder).base_commit):
            names = one_line(", ".join(locks), 500)
            text = (
                f"The branch changes a manifest, and `setup` had to rewrite {names}. That rewrite is not "
                "delivered: run the `setup` command on the branch and commit the result before you merge."
            )
            emit(self._folder, f"stale-lock/{names}", Notice(text=text))
