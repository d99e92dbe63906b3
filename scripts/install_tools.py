"""Puts the named programs in .tools/bin, from conda-forge, unless they are there or on PATH already."""

import asyncio
import shutil
import sys
from pathlib import Path

from treadle.process.install import TEMPORAL_PACKAGE, install_package

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
PACKAGES = {"temporal": TEMPORAL_PACKAGE, "bwrap": "bubblewrap", "head": "coreutils"}
# The tests' scripts give these GNU's flags, so those of macOS will not do.
GNU = {"head", "sed"}


def install(program: str) -> None:
    link = TOOLS / "bin" / program
    if link.exists() or (shutil.which(program) and program not in GNU):
        return
    print(f"Installing {program} into {link.parent} ...", file=sys.stderr)
    prefix = TOOLS / "packages" / program
    shutil.rmtree(prefix, ignore_errors=True)
    asyncio.run(install_package(PACKAGES.get(program, program), prefix))
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path("../packages", program, "bin", program))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        install(name)
