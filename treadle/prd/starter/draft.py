"""The text of a starter PRD."""

import json
import os
import re
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from treadle.prd.schema import Budget, Task
from treadle.prd.starter import go, make, node, python, rust
from treadle.prd.starter.project import Check, Project, Purpose
from treadle.prd.task_files.formats import load_task_file

_LANGUAGES = (python.detect, node.detect, rust.detect, go.detect)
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
_COST_CAP_USD = 25


@dataclass(frozen=True)
class Draft:
    text: str
    languages: tuple[str, ...]
    notes: tuple[str, ...]


def draft_prd(root: Path, destination: Path, goal: str | None, task_file: Path | None) -> Draft:
    projects = [project for detect in _LANGUAGES if (project := detect(root))]
    projects = projects or [make.detect(root) or _FROM_SCRATCH]
    notes = [note for project in projects for note in project.notes]
    notes += [
        f"`{program}` is not on PATH. Install it, or change the commands."
        for project in projects
        for program in project.programs
        if not shutil.which(program)
    ]
    tasks: Sequence[Task] = ()
    if task_file:
        loaded = load_task_file(task_file, destination.parent)
        tasks = loaded.tasks
        notes += loaded.warnings
        goal = goal or f"Finish the tasks in {task_file.name}" + (
            f": {loaded.subject}" if loaded.subject else "."
        )
    wanted = _purposes_in(tasks)
    offered = {check.purpose for project in projects for check in project.checks}
    notes += [
        f"The tasks ask for a check of {purpose}, and the repository has no command for it. Add a criterion."
        for purpose in sorted(wanted - offered)
    ]
    open_tasks = sum(not task.done for task in tasks)
    lines = [
        "---",
        _key("goal", goal or "Make the tests pass."),
        *_commands(projects, wanted),
        *([_key("tasks", os.path.relpath(task_file, destination.parent))] if task_file else []),
        "budget:",
        f"  max_iterations: {max(Budget().max_iterations, 2 * open_tasks)}",
        f"  max_cost_usd: {_COST_CAP_USD}",
        "sandbox:",
        '  setup_network: ["*"]  # for `setup` alone; `network` opens hosts to the agent and the checks',
        "out_of_scope: []  # sentences that every prompt repeats",
        "# agent: claude-code  # or codex, or {command: ./my-agent.sh}; by default, the built-in agent",
        # In the front matter, since all the text below it reaches the agent.
        "# Below the line, add what a new colleague would need. It goes into every prompt.",
        "---",
    ]
    if projects == [_FROM_SCRATCH]:
        lines += [
            "",
            "Write tests as you go, and a script `test.sh` that runs them all and fails if any does.",
        ]
    languages = tuple(project.language for project in projects if project.language)
    return Draft("\n".join(lines) + "\n", languages, tuple(notes))


def _purposes_in(tasks: Sequence[Task]) -> set[Purpose]:
    prose = "\n".join(f"{task.title}\n{task.description}" for task in tasks)
    return {
        "tests",
        *(purpose for purpose, form in _ASKED_FOR.items() if re.search(form, prose, re.IGNORECASE)),
    }


def _commands(projects: Sequence[Project], wanted: set[Purpose]) -> list[str]:
    setup = [command for project in projects for command in project.setup]
    criteria, suggestions = [], []
    for project in projects:
        for check in project.checks:
            name = check.purpose if len(projects) == 1 else f"{project.language} {check.purpose}"
            keys = [_key("run", check.run), *([_key("junit", check.junit)] if check.junit else [])]
            item = f"- name: {name}\n" + textwrap.indent("\n".join(keys), "  ")
            if check.purpose in wanted:
                criteria.append(textwrap.indent(item, "  "))
                setup += [check.setup] if check.setup else []
            else:
                needs = f"  # add to setup: {check.setup}" if check.setup else ""
                suggestions.append(textwrap.indent(item + needs, "  # "))
    return [
        "acceptance_criteria:",
        *criteria,
        *suggestions,
        *([_key("setup", "\n".join(setup))] if setup else []),
    ]


def _key(name: str, value: str) -> str:
    lines = value.strip().splitlines()
    if not all(line.isprintable() for line in lines):
        return f"{name}: {json.dumps(value.encode(errors='replace').decode(), ensure_ascii=False)}"
    if len(lines) > 1:
        return "\n  ".join([f"{name}: |", *lines])
    return yaml.safe_dump({name: value.strip()}, allow_unicode=True, width=10**6).rstrip()
