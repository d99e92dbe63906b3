"""What `init` learns about one language's part of a repository."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treadle.errors import TreadleError

Purpose = Literal["tests", "types", "lint", "build"]


@dataclass(frozen=True)
class Check:
    purpose: Purpose
    run: str
    junit: str | None = None
    # Set-up that only this check needs.
    setup: str | None = None


@dataclass(frozen=True)
class Project:
    """Checks have no network, so `setup` fetches everything.

    It also runs after an agent has edited a manifest, so it never insists on the lock file as it is.
    """

    language: str
    setup: tuple[str, ...]
    checks: tuple[Check, ...]
    programs: tuple[str, ...]
    notes: tuple[str, ...] = ()


def text_of(path: Path) -> str:
    """Empty if there is no such file."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def unreadable(path: Path, error: Exception) -> TreadleError:
    return TreadleError(f"{path} cannot be read ({error}). Mend it, then run `treadle init` again.")
