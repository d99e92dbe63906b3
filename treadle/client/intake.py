"""What is checked before a run starts, so that a mistake costs nothing and leaves nothing behind."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from treadle.errors import TreadleError
from treadle.git.copies.ignored_files import files_to_copy
from treadle.git.origin import find_origin, has_branch
from treadle.prd.loader import load_prd, pack, under_caps
from treadle.prd.schema import LoadedPrd
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.request import RunRequest
from treadle.protocol.status import Status
from treadle.storage.folder import RunFolder, branch_left_over, branch_of, id_in_use
from treadle.storage.frozen import Origin
from treadle.storage.secrets import encryption_keys, redact, safe_line

_LABEL = re.compile(r"[\w.:/=@-]{1,60}")
_MOST_LABELS = 8


@dataclass(frozen=True)
class Intake:
    """A PRD and its repository, found to be sound, under an id that is free."""

    loaded: LoadedPrd
    origin: Origin
    run_id: str
    labels: tuple[str, ...]
    caps: CapChanges

    @classmethod
    async def of(
        cls,
        prd: Path | str | LoadedPrd,
        caps: CapChanges,
        *,
        repo: str | None = None,
        base: str | None = None,
        run_id: str | None = None,
        labels: Sequence[str] = (),
    ) -> "Intake":
        if len(labels) > _MOST_LABELS or not all(map(_LABEL.fullmatch, labels)):
            raise TreadleError(
                f"Give up to {_MOST_LABELS} labels of up to 60 characters, such as team=billing."
            )
        loaded = under_caps(prd if isinstance(prd, LoadedPrd) else load_prd(prd), caps)
        folder = RunFolder.of(id_from(loaded.prd.goal, secrets.token_hex(3)) if run_id is None else run_id)
        origin = await find_origin(repo, base, around=Path.cwd(), ignoring=loaded.files)
        await files_to_copy(loaded.prd, origin)
        if folder.checkpoint.exists():
            raise id_in_use(folder.run_id)
        if await has_branch(origin, folder.run_id):
            from treadle.client.control import opened

            # The run may be another host's.
            async with opened() as control:
                await control.require_free_id(folder.run_id)
            raise branch_left_over(folder.run_id)
        return cls(loaded, origin, folder.run_id, tuple(labels), caps)

    def request(self, *, packed: bool) -> RunRequest:
        """A worker in this home can read the PRD's file, which keeps its text out of workflow history."""
        return RunRequest(
            prd=self.loaded.path,
            packed_prd=pack(self.loaded) if packed else None,
            repo=self.origin.location,
            base=self.origin.base,
            base_branch=self.origin.branch,
            labels=self.labels,
            caps=self.caps,
        )

    def first_status(self, queue: str) -> Status:
        return Status(
            loop_id=self.run_id,
            state="running" if queue else "waiting",
            detail="" if queue else "Waiting for a worker.",
            goal=safe_line(self.loaded.prd.goal),
            repo=self.origin.location,
            branch=branch_of(self.run_id),
            labels=self.labels,
            started_at=datetime.now(UTC),
            queue=queue,
        )


def id_from(goal: str, ending: str) -> str:
    # Temporal sees every id, so an encrypted run's tells nothing of its goal.
    words = [] if encryption_keys() else re.findall(r"[a-z0-9]+", redact(goal).lower())
    telling = [word[:12] for word in words if word not in {"a", "an", "the", "its", "to", "of", "in", "make"}]
    return "-".join([*(telling[:3] or ["run"]), ending])
