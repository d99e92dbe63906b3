"""What `init` learns about one language's part of a repository."""

import json
import os
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from treadle.errors import TreadleError

Purpose = Literal["tests", "types", "lint", "build", "pre-commit"]

_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": yaml.safe_load,
}


@dataclass(frozen=True)
class Place:
    """Where commands will run."""

    root: Path
    folder: Path

    @property
    def upwards(self) -> list[Path]:
        """The folder, then each one around it within the repository."""
        return [path for path in (self.folder, *self.folder.parents) if path.is_relative_to(self.root)]

    def run_in(self, other: Path, command: str) -> str:
        if other == self.folder:
            return command
        return f"(cd {shlex.quote(os.path.relpath(other, self.folder))} && {command})"


@dataclass(frozen=True)
class Check:
    purpose: Purpose
    run: str
    junit: str | None = None
    # Set-up that only this check needs.
    setup: str | None = None
    # The package of a workspace that it is for.
    member: str = ""


@dataclass(frozen=True)
class Project:
    """Checks have no network, so `setup` fetches everything.

    It also runs after an agent has edited a manifest. So it never insists on the lock file as it is, and
    never repeats a version that a manifest gives.
    """

    language: str
    setup: tuple[str, ...]
    checks: tuple[Check, ...]
    programs: tuple[str, ...]
    notes: tuple[str, ...] = ()


def text_of(path: Path) -> str:
    """Empty if there is no such file."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def settings_of(path: Path) -> dict[str, Any]:
    """A JSON, TOML or YAML file's keys. Empty if there is no such file."""
    try:
        return dict(_PARSERS[path.suffix](text_of(path)) or {}) if path.is_file() else {}
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: Exception) -> TreadleError:
    cause = " ".join(str(error).split())
    return TreadleError(f"{path} cannot be read ({cause}). Mend it, then run `treadle init` again.")
