"""Starting runs for a chat agent. It may have written the PRD, so only the user's terms are trusted."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from treadle.activities.pools import require_account
from treadle.client.control import Control, NoSuchRun
from treadle.client.detach import host_in_background
from treadle.client.intake import Intake, id_from
from treadle.client.means import require_means
from treadle.client.pools import require_pool
from treadle.client.privileges import Privilege, privileges_of
from treadle.client.sentence import agent_at_hand, prd_of_sentence
from treadle.client.starting import start_detached
from treadle.errors import TreadleError
from treadle.host.ownership import private_queue
from treadle.prd.loader import load_prd, under_caps, with_caps
from treadle.prd.schema import Budget, LoadedPrd
from treadle.prd.settings import COST_CAP_USD, SETTINGS, prd_for
from treadle.prd.starter.find import root_of
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.status import Status
from treadle.reporting.pools import why_short

LABEL = "via=mcp"
_LONGEST_SENTENCE = 100_000


@dataclass(frozen=True)
class Terms:
    """What the user set when the server started. No later edit of a file changes them."""

    here: Path
    caps: CapChanges
    trusted_files: frozenset[Path]
    privileges: frozenset[Privilege]

    @classmethod
    def of(cls, here: Path, caps: CapChanges, *, no_pool: bool, trusted: Sequence[Path] = ()) -> Self:
        if bool(caps.pool) == no_pool:
            raise TreadleError(
                "Give either --pool NAME or --no-pool. A chat agent can start any number of runs, and only "
                "a pool limits what they cost together. Make one with `treadle pool set NAME --per-day USD`."
            )
        if not here.is_dir():
            raise TreadleError(f"There is no folder {here}. Give --repo a git repository's folder.")
        with_caps(Budget(), **caps.model_dump(exclude_none=True))
        own = [load_prd(path) for path in trusted]
        files = frozenset(file for loaded in own for file in loaded.files)
        # A chat program hides why a server did not start, so a mistake here is left for `start` to name.
        with suppress(TreadleError):
            own.append(prd_for(here, {"goal": "Any."}, None, _agent_if_any))
        return cls(here, caps, files, frozenset().union(*(privileges_of(one.prd) for one in own)))

    @property
    def ceiling(self) -> CapChanges:
        return CapChanges(max_cost_usd=str(COST_CAP_USD)).then(self.caps)

    def caps_for(self, budget: Budget, asked: CapChanges) -> CapChanges:
        """Each cap is the lowest of the PRD's, the user's and the one asked for. The user's pool wins."""
        lowered = {}
        for limits in (self.ceiling, asked):
            given = limits.model_dump(exclude_none=True, exclude={"pool"})
            for name, spelt in given.items():
                own, limit = getattr(budget, name), getattr(with_caps(budget, **{name: spelt}), name)
                if limit is not None and (own is None or limit < own):
                    budget, lowered[name] = budget.but(**{name: limit}), spelt
        return CapChanges(**lowered, pool=self.caps.pool)

    async def prd(self, sentence: str, path: str) -> LoadedPrd:
        if bool(sentence.strip()) == bool(path.strip()):
            raise TreadleError("Give either `goal`, a sentence, or `prd`, the path of a PRD.")
        if len(sentence) > _LONGEST_SENTENCE:
            raise TreadleError(f"The goal has over {_LONGEST_SENTENCE:,} characters. Put it in a PRD.")
        if path.strip():
            file = self._within_reach(self.here / Path(path.strip()).expanduser())
            loaded = await asyncio.to_thread(load_prd, file)
            if loaded.task_file:
                self._within_reach(Path(loaded.task_file))
        else:
            loaded = under_caps(await prd_of_sentence(sentence, self.here), self.caps)
        if keys := sorted({f"`{key}`" for key, _ in privileges_of(loaded.prd) - self.privileges}):
            raise TreadleError(
                f"{loaded.path} sets {', '.join(keys)}, which only the user may. They can run it themselves, "
                f"or restart `treadle mcp` with that in {SETTINGS} or with --trust and the PRD."
            )
        return loaded

    def _within_reach(self, path: Path) -> Path:
        """Errors and tasks quote their file, which must not be a holdout or a holdout's log."""
        path, top = path.resolve(), root_of(self.here) or self.here
        if not (path.is_relative_to(top) or path in self.trusted_files):
            raise TreadleError(f"{path} is outside the repository {top}. Put it inside.")
        return path


async def start_once(
    control: Control, terms: Terms, *, sentence: str, path: str, run_id: str, asked: CapChanges
) -> tuple[Status, bool]:
    """The run of this request, and whether this call started it."""
    loaded = await terms.prd(sentence, path)
    request = _fingerprint(terms, loaded, is_sentence=not path.strip())
    run_id, mark = run_id.strip() or id_from(loaded.prd.goal, request[:8]), f"request={request}"
    if earlier := await _earlier(control, run_id, mark, loaded):
        return earlier, False
    caps = terms.caps_for(loaded.prd.budget, asked)
    try:
        intake = await Intake.of(loaded, caps, repo=str(terms.here), run_id=run_id, labels=(LABEL, mark))
        await require_means(intake.loaded.prd)
        await _require_room(control, intake)
        await start_detached(control, intake)
    except TreadleError:
        # Another server may have started the same request meanwhile.
        if earlier := await _earlier(control, run_id, mark, loaded):
            return earlier, False
        raise
    return await control.status(run_id), True


async def steer_own(control: Control, run_id: str, text: str, actor: str) -> None:
    """Steering any other run would spend a budget that the user did not hand over."""
    if LABEL not in (await control.status(run_id)).labels:
        raise TreadleError(f"The run {run_id} was not started from a chat, so only the user can steer it.")
    await control.steer(run_id, text, actor)


def _fingerprint(terms: Terms, loaded: LoadedPrd, *, is_sentence: bool) -> str:
    """Not of the base commit or the caps: a repeat after a commit, or for more money, is still a repeat."""
    what = " ".join(loaded.prd.goal.split())
    if not is_sentence:
        what = loaded.prd.model_dump_json(exclude={"budget"}) + loaded.body
    return hashlib.sha256(f"{root_of(terms.here)}\0{what}".encode(errors="replace")).hexdigest()[:16]


async def _earlier(control: Control, run_id: str, mark: str, loaded: LoadedPrd) -> Status | None:
    try:
        status = await control.status(run_id)
    except NoSuchRun:
        return None
    if mark not in status.labels:
        raise TreadleError(f"The id {run_id} belongs to another job. Choose another, or leave it out.")
    if status.state == "orphaned" and not status.suspended and status.queue == private_queue(run_id):
        # The first call may have been cut off before the run had its worker.
        await require_means(loaded.prd)
        await host_in_background(run_id, status.queue)
        return await control.status(run_id)
    return status


async def _require_room(control: Control, intake: Intake) -> None:
    """Someone is there to be told, which is better than a run that only halts."""
    prd = intake.loaded.prd
    if name := await require_pool(control.client, prd, no_pool=not prd.budget.pool):
        pool, now = await require_account(control.client, name), datetime.now(UTC)
        if not pool.may_soon_have(pool.seat, now):
            raise TreadleError(f"Nothing was started. {why_short(pool, pool.shortfall(pool.seat, now), now)}")


def _agent_if_any() -> dict[str, str]:
    with suppress(TreadleError):
        return agent_at_hand()
    return {}
