"""The layout of an evaluation's folder. A repository has one, which outlasts any `treadle eval`."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from treadle.storage.folder import RunFolder, home


@dataclass(frozen=True)
class EvaluationFolder:
    path: Path

    @classmethod
    def of(cls, repository: Path) -> "EvaluationFolder":
        return cls(home() / "evaluations" / hashlib.sha256(os.fsencode(repository)).hexdigest()[:10])

    @classmethod
    def all(cls) -> list["EvaluationFolder"]:
        return [cls(path) for path in sorted((home() / "evaluations").glob("*/"))]

    @property
    def label(self) -> str:
        """Of its runs."""
        return f"eval={self.path.name}"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def as_a_run(self) -> RunFolder:
        """For its stop marker, which holds while it mines or scores, and so has no run to kill."""
        return RunFolder(self.path)

    @property
    def work(self) -> Path:
        """All that `--fresh` forgets."""
        return self.path / "work"

    @property
    def progress(self) -> Path:
        return self.work / "progress.json"

    @property
    def page(self) -> Path:
        return self.path / "report.html"

    def record(self, run_id: str) -> Path:
        return self.work / "runs" / f"{run_id}.json"

    def run_ids(self) -> list[str]:
        return sorted(file.stem for file in (self.work / "runs").glob("*.json"))
