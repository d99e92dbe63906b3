"""Go: a module or a go.work, with a report where gotestsum is installed."""

import posixpath
import re
import shlex
import shutil
from pathlib import Path

from treadle.prd.starter.project import Check, Place, Project, text_of


def detect(place: Place) -> Project | None:
    modules = _modules_in(place.folder / "go.work") or (["."] if (place.folder / "go.mod").is_file() else [])
    if not modules:
        return None
    packages = shlex.join("./..." if module == "." else f"./{module}/..." for module in modules)
    # `go mod download` leaves out of go.sum what a changed go.mod needs; loading the packages adds it.
    in_workspace = any((folder / "go.work").is_file() for folder in place.upwards)
    load = f"go list {'' if in_workspace else '-mod=mod '}-e -deps -test {packages} >/dev/null"
    notes: tuple[str, ...] = ()
    if shutil.which("gotestsum"):
        tests = Check("tests", f"gotestsum --junitfile junit.xml {packages}", "junit.xml")
    else:
        tests = Check("tests", f"go test {packages}")
        notes = ("With gotestsum installed, `init` sets up a report, so that treadle can count the tests.",)
    checks = (tests, Check("types", f"go vet {packages}"), Check("build", f"go build {packages}"))
    return Project("Go", ("go mod download", load), checks, ("go",), notes)


def _modules_in(go_work: Path) -> list[str]:
    text = re.sub(r"//.*", "", text_of(go_work))
    uses = " ".join(block or one for block, one in re.findall(r"(?m)^\s*use\b\s*(?:\(([^)]*)\)|(.+))", text))
    paths = [quoted or bare for quoted, bare in re.findall(r'["`]([^"`]+)["`]|(\S+)', uses)]
    inside = (posixpath.normpath(path.replace("\\", "/")) for path in paths)
    return [path for path in inside if path.split("/")[0] not in ("", "..")]
