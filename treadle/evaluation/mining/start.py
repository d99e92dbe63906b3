"""Where a run on a mined task starts: a repository that ends at the parent, and the keys of its PRD."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle.evaluation.mining.tasks import MinedTask


@dataclass(frozen=True)
class Start:
    repository: Path
    """Bare, with `main` at the parent. The run delivers its branch here."""
    keys: dict[str, Any]
    """For `prd_for`, where they outrank treadle.yaml: `goal`, `tasks`, `acceptance_criteria`, `setup`,
    `workdir`, `protected` and `may_fail`, and blanks for today's words, such as `prompts`. An agent's own
    keys go on top. They say nothing of `agent`, `budget`, `review` or `sandbox`."""


async def start_of(folder: Path, task: MinedTask, name: str) -> Start:
    """`name` is the run's id. Called again with it, this leaves the repository as it is."""
    raise NotImplementedError
