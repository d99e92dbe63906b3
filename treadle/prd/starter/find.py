"""How the project around a folder is set up and checked, as values. Nothing here writes or runs anything."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle.prd.schema import Task
from treadle.prd.starter import go, hooks, make, node, python, rust
from treadle.prd.starter.project import Check, Place, Project, Purpose

_LANGUAGES = (python.detect, node.detect, rust.detect, go.detect)
_MANIFESTS = (
    *("pyproject.toml", "setup.py", "package.json", "pnpm-workspace.yaml"),
    *("Cargo.toml", "go.mod", "go.work"),
)
_NO_PROJECTS = re.compile(r"\..*|node_modules|vendor|target|venv|tests?|fixtures|examples?|docs?|third_party")
_DEEPEST_PROJECT = 3
_FROM_SCRATCH = Project(
    language="",
    setup=(),
    checks=(Check("tests", "bash test.sh"),),
    programs=(),
    notes=(
        "Found no test command, so the agent is asked to write test.sh. A check of your own proves more: "
        "add one that fails until the goal is met.",
    ),
)
# How the prose criteria of a task file ask for each kind of check.
_MET = r"\b[^\n]{0,30}\b(?:pass(?:es)?|succeeds?|clean|green|without errors)\b"
_ASKED_FOR: dict[Purpose, str] = {
    "types": rf"\b(?:type[ -]?check(?:s|ing)?|tsc|mypy|pyright){_MET}"
    r"|\bno type(?:script)? errors|command: .*typecheck",
    "lint": rf"\b(?:lint(?:er|ing)?|clippy){_MET}|\bno lint(?:er|ing)? (?:errors|warnings)",
    "build": r"\bbuild (?:passes|succeeds)",
}


@dataclass(frozen=True)
class Starter:
    place: Place
    projects: tuple[Project, ...]
    hooks: Check | None = None
    elsewhere: tuple[str, ...] = ()
    """Where nothing was found: the folders below that hold a project."""

    @property
    def workdir(self) -> str:
        return self.place.folder.relative_to(self.place.root).as_posix()

    @property
    def from_scratch(self) -> bool:
        """It knows of no test command, and its one check is a `test.sh` that may not exist yet."""
        return self.projects == (_FROM_SCRATCH,)

    @property
    def languages(self) -> list[str]:
        return [project.language for project in self.projects if project.language]

    @property
    def checks(self) -> dict[str, Check]:
        """All that it can offer, by name."""
        several, named = len(self.projects) > 1, {}
        for project in self.projects:
            for check in project.checks:
                words = [project.language if several else "", check.member, check.purpose]
                named[" ".join(filter(None, words))] = check
        return named | ({"pre-commit": self.hooks} if self.hooks else {})

    @property
    def notes(self) -> list[str]:
        notes = [note for project in self.projects for note in project.notes]
        if self.elsewhere:
            notes.append(f"There are projects in {', '.join(self.elsewhere[:5])}. To use one, start there.")
        return notes + [
            f"`{program}` is not on PATH. Install it, or change the commands."
            for project in self.projects
            for program in project.programs
            if not shutil.which(program)
        ]

    def prd_keys(self, wanted: Collection[str] = ("tests",)) -> dict[str, Any]:
        """`acceptance_criteria`, and `setup` and `workdir` where needed, for `Prd.model_validate`."""
        checks = {name: check for name, check in self.checks.items() if check.purpose in wanted}
        setup = [command for project in self.projects for command in project.setup]
        setup += [check.setup for check in checks.values() if check.setup]
        return {
            **({} if self.workdir == "." else {"workdir": self.workdir}),
            "acceptance_criteria": [criterion_of(name, check) for name, check in checks.items()],
            **({"setup": "\n".join(setup)} if setup else {}),
        }


def find_starter(here: Path) -> Starter:
    """For the nearest project from `here` upwards, or else the only one below."""
    here = here.resolve()
    place = Place(root_of(here) or here, here)
    folder = next(filter(_holds_a_project, place.upwards), place.root)
    place = Place(place.root, folder)
    projects, below = _projects_at(place), []
    if not projects and not (folder / "test.sh").is_file():
        below = sorted(_projects_below(here, _DEEPEST_PROJECT))
    if len(below) == 1:
        place = Place(place.root, below.pop())
        projects = _projects_at(place)
    install = python.installer(place) if any(one.language == "Python" for one in projects) else None
    elsewhere = tuple(os.path.relpath(path, here) for path in below)
    return Starter(place, projects or (_FROM_SCRATCH,), hooks.detect(place, install), elsewhere)


def root_of(here: Path) -> Path | None:
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)


def criterion_of(name: str, check: Check) -> dict[str, str]:
    return {"name": name, "run": check.run, **({"junit": check.junit} if check.junit else {})}


def purposes_in(tasks: Sequence[Task]) -> set[Purpose]:
    """Tests, and the other checks that the tasks' prose asks for."""
    prose = "\n".join(f"{task.title}\n{task.description}" for task in tasks)
    return {
        "tests",
        *(purpose for purpose, form in _ASKED_FOR.items() if re.search(form, prose, re.IGNORECASE)),
    }


def _projects_at(place: Place) -> tuple[Project, ...]:
    found = tuple(project for detect in _LANGUAGES if (project := detect(place)))
    return found or tuple(filter(None, [make.detect(place.folder)]))


def _holds_a_project(folder: Path) -> bool:
    """A folder of docs has requirements and a Makefile too, so those count only with tests."""
    if any((folder / name).is_file() for name in _MANIFESTS):
        return True
    has_tests = (folder / "requirements.txt").is_file() and python.has_tests(folder)
    return (has_tests or make.detect(folder) is not None) and not _NO_PROJECTS.fullmatch(folder.name)


def _projects_below(folder: Path, depth: int) -> Iterator[Path]:
    for child in folder.glob("*/") if depth else ():
        if (
            child.is_symlink()
            or _NO_PROJECTS.fullmatch(child.name)
            or not os.access(child, os.R_OK | os.X_OK)
        ):
            continue
        if not (child / ".git").exists():
            yield from [child] if _holds_a_project(child) else _projects_below(child, depth - 1)
