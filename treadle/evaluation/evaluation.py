"""An evaluation from end to end: check what was asked, mine, run, and sum up. It goes on where it was."""

import asyncio
import hashlib
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from filelock import AsyncFileLock, Timeout

from treadle.agents.kinds import KINDS
from treadle.agents.preflight import cautions
from treadle.client.control import Control
from treadle.client.means import require_means
from treadle.client.pools import require_pool
from treadle.errors import TreadleError
from treadle.evaluation.contenders import Contender, read_contenders
from treadle.evaluation.mining.history import mine
from treadle.evaluation.mining.tasks import Mined, MinedTask, Unused
from treadle.evaluation.regression import Saved
from treadle.evaluation.results import Result, TaskName, Trial, UnusedCommits, sum_up
from treadle.evaluation.runner import Runner
from treadle.evaluation.shared_cap import Left
from treadle.evaluation.trials import in_order
from treadle.git.origin import find_origin
from treadle.prd.loader import with_caps
from treadle.prd.schema import Prd
from treadle.prd.settings import prd_for
from treadle.process.sandbox.levels import level_of
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.spend import Spend
from treadle.protocol.text import counted, one_line
from treadle.protocol.value import Value
from treadle.reporting.phrases import money
from treadle.storage.deep_folders import remove
from treadle.storage.evaluations import EvaluationFolder
from treadle.storage.files import load, save
from treadle.storage.folder import home
from treadle.storage.frozen import Origin
from treadle.storage.secrets import safe_line
from treadle.storage.stop_marker import (
    KILL_FILE,
    Stopped,
    clear_stop,
    halt_by,
    request_stop,
    stop_requested,
    unless_stopped,
)

_WATCH_SECONDS = 0.1
_SAVE_SECONDS = 2
_SECONDS_TO_READ_TASKS = 10
_NO_SANDBOX = "With no sandbox it can read your checkout, and so the answers."


@dataclass(frozen=True)
class Asked:
    files: Sequence[Path]
    commits: int
    tasks: int | None
    trials: int
    jobs: int
    caps: CapChanges
    against: Path | None
    fresh: bool


class _Progress(Value):
    salt: str
    """In every run's id. With another, no earlier run counts."""
    renewed: dict[str, str] = {}
    """The salts that --against has put in its place, by the agent's fingerprint."""
    asked: str = ""
    """Names the command that is unfinished, if one is. The rest is of that one."""
    id: str = ""
    commit: str = ""
    seconds: float = 0

    def salt_of(self, contender: Contender) -> str:
        return self.renewed.get(contender.fingerprint, self.salt)


@dataclass
class Evaluation:
    asked: Asked
    origin: Origin
    settings: Prd
    contenders: list[Contender]
    cap: Left
    hours: float | None
    saved: Saved | None
    mined: list[Mined] = field(default_factory=list)
    runner: Runner | None = None
    cautions: list[str] = field(default_factory=list)

    @classmethod
    async def of(cls, asked: Asked, here: Path) -> Self:
        """Raises for any file, key or program that is amiss. Nothing is written."""
        origin = await find_origin(None, None, around=here)
        if origin.base is None:
            raise TreadleError("This repository has no commits, and the tasks are made from those.")
        any_agent = {"kind": next(iter(KINDS))}
        settings = (await asyncio.to_thread(prd_for, here, {"goal": "Any."}, None, lambda: any_agent)).prd
        caps = asked.caps
        budget = with_caps(settings.budget, **caps.model_dump(exclude_none=True))
        cap = Left(
            cost=budget.max_cost_usd, tokens=budget.max_tokens_total if caps.max_tokens_total else None
        )
        limits = caps.but(max_cost_usd=None, max_tokens_total=None, max_wall_clock_hours=None)
        contenders = read_contenders(asked.files, Path(origin.location), limits)
        saved = Saved.read(asked.against, [one.name for one in contenders]) if asked.against else None
        hours = budget.max_wall_clock_hours if caps.max_wall_clock_hours else None
        evaluation = cls(asked, origin, settings, contenders, cap, hours, saved)
        for one in contenders:
            prd = evaluation._capped(one)
            try:
                await require_means(prd)
            except TreadleError as error:
                shared = " Here that is `--max-cost-usd null`." if "budget.max_cost_usd" in str(error) else ""
                raise TreadleError(f"{one.name}: {error}{shared}") from None
            unboxed = [] if prd.sandbox.mode != "off" and await level_of(prd.sandbox) else [_NO_SANDBOX]
            evaluation.cautions += [f"{one.name}: {words}" for words in (*cautions(prd), *unboxed)]
        return evaluation

    @property
    def folder(self) -> EvaluationFolder:
        return EvaluationFolder.of(Path(self.origin.location))

    @property
    def tasks(self) -> list[MinedTask]:
        return [one for one in self.mined if isinstance(one, MinedTask)]

    def stop(self, halt: Halt) -> None:
        request_stop(self.folder.as_a_run, halt)

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        self.folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = AsyncFileLock(self.folder.lock, run_in_executor=False)
        try:
            await lock.acquire(0.2)
        except Timeout:
            raise TreadleError(
                "Another `treadle eval` is at work on this repository. Wait for it, or stop it with "
                f"`treadle kill --label {self.folder.label}`."
            ) from None
        try:
            clear_stop(self.folder.as_a_run)
            yield
        finally:
            await lock.release()

    async def run(
        self, control: Control, say: Callable[[str], object], on_each: Callable[[Trial], object]
    ) -> Result:
        """Only `alone`."""
        for one in self.contenders:
            if (prd := self._capped(one)).budget.pool:
                await require_pool(control.client, prd)
        if self.asked.fresh:
            await asyncio.to_thread(remove, self.folder.work)
            say("Earlier results are forgotten. If this is interrupted, go on without --fresh.")
        earlier = load(self.folder.progress, _Progress) or _Progress(salt=secrets.token_hex(8))
        progress = await self._take_up(earlier, say)
        if self.saved:
            # Earlier runs may be the very ones that were saved, and a check against itself cannot fail.
            anew = {one.fingerprint: progress.id for one in self.contenders}
            progress = progress.but(renewed=progress.renewed | anew)
        save(self.folder.progress, progress)
        watching = asyncio.create_task(self._watch(progress))
        try:
            halt = await self._mine_and_run(control, progress, say, on_each)
        except Stopped as stop:
            halt = stop.halt
        except TreadleError:
            # A refusal must not lose what an earlier command had paid for.
            if self.runner is None:
                save(self.folder.progress, earlier)
            raise
        finally:
            watching.cancel()
        if halt is None:
            save(self.folder.progress, _Progress(salt=progress.salt, renewed=progress.renewed))
        return self._result(halt)

    async def _take_up(self, progress: _Progress, say: Callable[[str], object]) -> _Progress:
        """An unfinished evaluation keeps to its commit and its cap, whatever is committed or edited since."""
        what = (
            self.asked.commits,
            self.asked.tasks,
            self.asked.trials,
            self.saved is not None,
            sorted(one.file for one in self.contenders),
        )
        asked = hashlib.sha256(repr(what).encode()).hexdigest()
        if progress.asked == asked:
            with suppress(TreadleError):
                self.origin = await find_origin(self.origin.location, progress.commit, around=Path.cwd())
                say(f"Going on with the evaluation at {progress.commit[:7]}. --fresh starts again.")
                return progress
        return progress.but(asked=asked, id=secrets.token_hex(8), commit=self.origin.base, seconds=0)

    async def _watch(self, progress: _Progress) -> None:
        """Obeys kill files, and keeps the clock."""
        began = saved = time.monotonic()
        while not stop_requested(self.folder.as_a_run):
            seconds = progress.seconds + (now := time.monotonic()) - began
            for place in (home(), Path(self.origin.location)):
                if os.access(place / KILL_FILE, os.F_OK):
                    self.stop(halt_by(place / KILL_FILE))
            # With no time left from the start, it still needs its stored tasks to report what it has.
            may_read = self._out_of_time(progress.seconds) and now - began < _SECONDS_TO_READ_TASKS
            if halt := None if may_read else self._out_of_time(seconds):
                self.stop(halt)
            if halt or now - saved >= _SAVE_SECONDS:
                save(self.folder.progress, progress.but(seconds=seconds))
                saved = now
            await asyncio.sleep(_WATCH_SECONDS)

    def _out_of_time(self, seconds: float) -> Halt | None:
        if self.hours is None or seconds < self.hours * 3600:
            return None
        detail = f"The evaluation has used all of --max-wall-clock-hours ({self.hours:g})."
        return Halt(reason=Reason.TIME_CAP, detail=detail)

    async def _mine_and_run(
        self,
        control: Control,
        progress: _Progress,
        say: Callable[[str], object],
        on_each: Callable[[Trial], object],
    ) -> Halt | None:
        asked = self.asked
        mining = mine(
            self.folder.work, self.origin, self.settings, asked.commits, asked.tasks, self.mined.append
        )
        self.mined = await unless_stopped(self.folder.as_a_run, mining)
        if not self.tasks:
            return None
        names, commits = [one.name for one in self.contenders], {task.commit for task in self.tasks}
        for caution in self.saved.cautions(names, commits, asked.trials) if self.saved else ():
            say(f"warning: {caution}")
        plan = in_order(self.contenders, self.tasks, asked.trials, progress.salt_of)
        self.runner = Runner(control, self.folder, progress.id, plan, self.cap, asked.jobs, on_each)
        kept = sum(bool(record.score) for record in self.runner.records.values())
        found = f"{counted(len(commits), 'task')} in {counted(len(self.mined), 'commit')}"
        earlier = f" It keeps {counted(kept, 'earlier result')}, which --fresh would forget." if kept else ""
        say(f"Found {found}, which makes {counted(len(plan), 'run')}.{earlier}")
        if cost := float(self.runner.replaced.cost):
            say(f"An agent or the settings have changed. The {money(cost)} spent before that still counts.")
        if halt := self._out_of_time(progress.seconds):
            self.stop(halt)
        return await self.runner.run()

    def _capped(self, contender: Contender) -> Prd:
        """With a cost cap where its runs will have one, since that needs a price."""
        prd = contender.prd().prd
        return prd if self.cap.cost is None else prd.but(budget=prd.budget.but(max_cost_usd=self.cap.cost))

    def _result(self, halt: Halt | None) -> Result:
        runs, spent = [], {one.name: Spend(unpriced=one.is_unmetered) for one in self.contenders}
        for one in self.runner.plan if self.runner else ():
            if self.runner and (record := self.runner.records.get(one.run_id)):
                runs.append(one.result(record))
                spent[one.contender.name] += record.spend_in(one.folder)
        replaced = self.runner.replaced.cost if self.runner else 0
        described = {one.name: one.described for one in self.contenders}
        return Result(
            repo=self.origin.location,
            commit=self.origin.base,
            commits=len(self.mined),
            trials=self.asked.trials,
            agents=sum_up(runs, described, spent),
            tasks=[TaskName(commit=task.commit, title=safe_line(task.title)) for task in self.tasks],
            unused=_by_reason([one for one in self.mined if isinstance(one, Unused)]),
            runs=runs,
            cost_usd=float(sum(one.cost for one in spent.values()) + replaced),
            replaced_cost_usd=float(replaced),
            fresh=self.asked.fresh,
            max_cost_usd=self.cap.cost,
            reason=halt and halt.reason,
            detail=one_line(halt.detail, 500) if halt else "",
            changes=tuple(self.saved.changes(runs)) if self.saved and runs and not halt else (),
        )


def _by_reason(unused: Sequence[Unused]) -> list[UnusedCommits]:
    groups = {
        why: [one for one in unused if one.why is why] for why in dict.fromkeys(one.why for one in unused)
    }
    return [
        UnusedCommits(
            why=why,
            sentence=why.sentence,
            commits=[one.commit for one in group],
            example=next((f"{one.commit[:7]}: {safe_line(one.detail)}" for one in group if one.detail), ""),
        )
        for why, group in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
