"""A Makefile's customary targets, for a repository in any other language."""

import re
from pathlib import Path

from treadle.prd.starter.project import Check, Project, Purpose, text_of

_TARGETS: dict[Purpose, tuple[str, ...]] = {
    "tests": ("test", "tests", "check"),
    "types": ("typecheck", "type-check", "types"),
    "lint": ("lint",),
    "build": ("build", "all"),
}
# Not `install`, which by custom writes to the system.
_SETUP_TARGETS = ("setup", "deps", "bootstrap")


def detect(root: Path) -> Project | None:
    makefile = "\n".join(text_of(root / name) for name in ("GNUmakefile", "makefile", "Makefile"))
    targets = " ".join(re.findall(r"^(\w[\w \t./-]*)::?(?![=:])", makefile, re.MULTILINE)).split()
    chosen = {purpose: [name for name in names if name in targets] for purpose, names in _TARGETS.items()}
    if not chosen["tests"]:
        return None
    checks = tuple(Check(purpose, f"make {names[0]}") for purpose, names in chosen.items() if names)
    setup = tuple(f"make {name}" for name in _SETUP_TARGETS if name in targets)[:1]
    return Project("make", setup, checks, ("make",))
