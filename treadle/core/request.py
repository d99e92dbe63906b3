"""The argument of the `AutonomousAgentLoop` workflow."""

import base64
import zlib

from pydantic import ConfigDict

from treadle.core.cap_changes import CapChanges
from treadle.core.events import Intervention
from treadle.core.state import RunState
from treadle.core.value import Value
from treadle.errors import TreadleError
from treadle.prd.schema import LoadedPrd

WORKFLOW = "AutonomousAgentLoop"
SHARED_QUEUE = "treadle"

# Temporal refuses a payload of 2 MiB.
_LARGEST_PACKED = 1_500_000


class Resumption(Value):
    actor: str = "unknown"
    caps: CapChanges = CapChanges()
    packed_prd: str | None = None

    @property
    def amends(self) -> bool:
        return self.packed_prd is not None or self.caps != CapChanges()

    def then(self, later: "Resumption") -> "Resumption":
        return later.but(caps=self.caps.then(later.caps), packed_prd=later.packed_prd or self.packed_prd)


class RunRequest(Value):
    model_config = ConfigDict(extra="forbid")

    prd: str = ""
    """The PRD's path, as the worker sees it."""
    packed_prd: str | None = None
    """The PRD itself, for a worker that cannot see the file."""
    repo: str | None = None
    """A path or URL. The default is the repository around the PRD."""
    base: str | None = None
    labels: tuple[str, ...] = ()
    caps: CapChanges = CapChanges()
    resume: Resumption | None = None

    # The rest is carried over continue-as-new.
    state: RunState | None = None
    needs_host: bool = False
    unrecorded: tuple[Intervention, ...] = ()


def pack(loaded: LoadedPrd) -> str:
    packed = base64.b64encode(zlib.compress(loaded.model_dump_json().encode())).decode()
    if len(packed) > _LARGEST_PACKED:
        raise TreadleError(
            f"{loaded.path} and its tasks are too large to send to a worker. Use `treadle run`."
        )
    return packed


def unpack(packed: str) -> LoadedPrd:
    return LoadedPrd.model_validate_json(zlib.decompress(base64.b64decode(packed)))
