"""Where treadle keeps its state, and the layout of one run's folder."""

import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from platformdirs.unix import Unix

from treadle.errors import TreadleError
from treadle.protocol.keys import RoleName, role_suffix, try_suffix

# An id names a folder, a branch and a workflow, so it must be safe as all three.
_RUN_ID = re.compile(r"[A-Za-z0-9](?!.*\.\.)[A-Za-z0-9._-]{0,99}(?<!\.)(?<!\.lock)")


def home() -> Path:
    """`TREADLE_HOME`, made private to the user if it is new."""
    path = Path(os.environ.get("TREADLE_HOME") or default_home(sys.platform))
    path = path.expanduser().resolve()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def default_home(platform: str) -> Path:
    """Not where macOS keeps such data: the space in that path breaks make and node-gyp in a working copy."""
    usual, earlier = Unix("treadle").user_data_path, Path.home() / "Library/Application Support/treadle"
    return earlier if platform == "darwin" and earlier.is_dir() and not usual.exists() else usual


def branch_of(run_id: str) -> str:
    return f"treadle/{run_id}"


def ref_of(run_id: str, name: str) -> str:
    """For what a run keeps beside its branch."""
    return f"refs/treadle/{run_id}/{name}"


def id_in_use(run_id: str) -> TreadleError:
    return TreadleError(
        f"The id {run_id} is in use. Choose another, or go on with `treadle resume {run_id}`."
    )


def branch_left_over(run_id: str) -> TreadleError:
    branch = branch_of(run_id)
    return TreadleError(
        f"The repository has a branch {branch}, but there is no run {run_id} here to resume. Choose another "
        f"id, with `--base {branch}` to build on that work, or rename it: `git branch -m {branch} NEW`."
    )


def _within(name: str) -> cached_property[Path]:
    return cached_property(lambda folder: folder.path / name)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    prd = _within("prd.json")
    holdouts = _within("holdouts")
    copied = _within("copied")
    """The files of `copy`."""
    store = _within("store.git")
    """treadle's own git folder, which no agent can write."""
    copies = _within("copies")
    """The working copies and their caches."""
    setups = _within("copies/setups")
    """What `setup` made, which the copies share."""
    events = _within("events.jsonl")
    checkpoint = _within("checkpoint.json")
    ceiling = _within("ceiling.json")
    """The budget, once it has changed under open iterations."""
    loans = _within("loans")
    """One file for each loan that its pool has not had back."""
    lease = _within("lease.json")
    """The one that this host last pushed."""
    test_record = _within("tests.json")
    censuses = _within("census")
    """Of the base commit."""
    conflicts = _within("conflicts.json")
    mcp_tools = _within("mcp")
    """A journal of what each MCP server offered."""
    stop_marker = _within("stop.json")
    plan = _within("plan.yaml")
    """For a person to edit, while the plan waits."""

    @classmethod
    def of(cls, run_id: str) -> "RunFolder":
        if not _RUN_ID.fullmatch(run_id):
            raise TreadleError(
                f"{run_id!r} cannot be a run id. Use up to 100 letters, digits, dots, dashes and "
                "underscores, such as fix-importer."
            )
        return cls(home() / "runs" / run_id)

    @classmethod
    def all(cls) -> list["RunFolder"]:
        return [cls(path) for path in sorted((home() / "runs").glob("*/"))]

    def create(self) -> None:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)

    @cached_property
    def run_id(self) -> str:
        return self.path.name

    def holdouts_log(self, iteration: int) -> Path:
        return self.iteration(iteration) / "holdouts.log"

    def iteration(self, number: int, role: RoleName = "work", try_number: int = 1) -> Path:
        """Holds one turn's journal. Number 0 is for the run's own steps. Later tries lie within the first."""
        first = self.path / "iterations" / f"{number:05}{role_suffix(role)}"
        return first if try_number == 1 else first / f"{first.name}{try_suffix(try_number)}"
