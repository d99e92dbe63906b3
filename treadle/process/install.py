"""Finds the outside programs that treadle needs, and installs a missing one from conda-forge."""

import os
import shutil
from pathlib import Path
from typing import Literal

import platformdirs

from treadle.errors import TreadleError
from treadle.protocol.text import one_line

ProgramName = Literal["temporal", "bwrap", "bash"]

# The one that is tested. A later server may change its database, or drop a flag that treadle gives it.
TEMPORAL_VERSION = "1.7.0"
TEMPORAL_PACKAGE = f"temporalio-cli=={TEMPORAL_VERSION}"

# The package on conda-forge, and how to do without it.
_SOURCES = {
    "temporal": (TEMPORAL_PACKAGE, "Install Temporal's CLI (`brew install temporal`, for one)"),
    "bwrap": ("bubblewrap", "Install bubblewrap (`sudo apt install bubblewrap`, for one)"),
    "bash": ("bash>=5", "Install bash (`brew install bash`, for one)"),
}


async def find_program(name: ProgramName) -> Path:
    """The program on PATH, or else a copy in the user's cache folder, installed on first use."""
    on_path = shutil.which(name)
    return Path(on_path).absolute() if on_path else await cached_program(name)


async def cached_program(name: ProgramName) -> Path:
    return _cached(name) or await _install(name)


def _cached(name: ProgramName) -> Path | None:
    cached = _prefix(name) / "bin" / name
    return cached if _marker(name).exists() and os.access(cached, os.X_OK) else None


async def install_package(package: str, prefix: Path) -> None:
    """Install a conda-forge package, and what it depends on, so that its programs are in `prefix/bin`."""
    import rattler

    downloads = cache_folder() / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


async def _install(name: ProgramName) -> Path:
    from filelock import AsyncFileLock

    (package, by_hand), prefix = _SOURCES[name], _prefix(name)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(f"{prefix}.lock"):
            if installed_meanwhile := _cached(name):
                return installed_meanwhile
            _marker(name).unlink(missing_ok=True)
            shutil.rmtree(prefix, ignore_errors=True)
            await install_package(package, prefix)
            _marker(name).touch()
    except Exception as error:  # rattler's errors share no base class
        raise TreadleError(
            f"PATH has no usable `{name}`, and installing {package} from conda-forge into {prefix} "
            f"failed: {one_line(str(error), 300)}\n{by_hand}, then try again."
        ) from error
    return prefix / "bin" / name


def cache_folder() -> Path:
    return platformdirs.user_cache_path("treadle")


def _prefix(name: ProgramName) -> Path:
    return cache_folder() / "programs" / (f"{name}-{TEMPORAL_VERSION}" if name == "temporal" else name)


def _marker(name: ProgramName) -> Path:
    """Written last, so that an install which was cut short is made again."""
    return _prefix(name) / ".complete"
