"""Go, with a report where gotestsum is installed."""

import shutil
from pathlib import Path

from treadle.prd.starter.project import Check, Project


def detect(root: Path) -> Project | None:
    if not (root / "go.mod").is_file():
        return None
    notes: tuple[str, ...] = ()
    if shutil.which("gotestsum"):
        tests = Check("tests", "gotestsum --junitfile junit.xml ./...", "junit.xml")
    else:
        tests = Check("tests", "go test ./...")
        notes = ("With gotestsum installed, `init` sets up a report, so that treadle can count the tests.",)
    checks = (tests, Check("types", "go vet ./..."), Check("build", "go build ./..."))
    return Project("Go", ("go mod download",), checks, ("go",), notes)
