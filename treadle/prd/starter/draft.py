"""The text of a starter PRD."""

import json
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from treadle.prd.schema import Budget, Task
from treadle.prd.starter.find import Starter, criterion_of, purposes_in
from treadle.prd.starter.project import Purpose
from treadle.prd.task_files.formats import load_task_file
from treadle.protocol.text import shorten

WRITE_A_TEST_SCRIPT = (
    "Write tests as you go, under `tests/`, and a script `test.sh` that finds and runs them all, "
    "and fails if any does."
)
_COST_CAP_USD = 25
_TITLE_LENGTH = 200
_OTHER_AGENTS = (
    "# agent: claude-code  # or codex, or {command: ./my-agent.sh}; by default, the built-in agent"
)


@dataclass(frozen=True)
class Wishes:
    """What the user asks for, beyond what is found."""

    goal: str | None = None
    task_file: Path | None = None
    tasks: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    pre_commit: bool = False
    copy: tuple[str, ...] = ()
    agent: dict[str, str] | None = None
    review: dict[str, str] | None = None
    """The reviewer's keys. With none in it, the run's agent reviews."""
    read: tuple[str, ...] = ()


@dataclass(frozen=True)
class Draft:
    text: str
    notes: tuple[str, ...]


def draft_prd(starter: Starter, wishes: Wishes, destination: Path) -> Draft:
    goal, task_file, notes = wishes.goal, wishes.task_file, starter.notes
    tasks = tuple(Task.model_validate(text) for text in wishes.tasks)
    if task_file:
        loaded = load_task_file(task_file, destination.parent)
        tasks = loaded.tasks
        notes += loaded.warnings
        goal = goal or f"Finish the tasks in {task_file.name}" + (
            f": {loaded.subject}" if loaded.subject else "."
        )
    elif tasks:
        goal = goal or (wishes.tasks[0] if len(tasks) == 1 else "Finish the tasks.")
    wanted = purposes_in(tasks)
    notes += [
        f"The tasks ask for a check of {purpose}, and the repository has no command for it. Add a criterion."
        for purpose in sorted(wanted - {check.purpose for check in starter.checks.values()})
    ]
    if wishes.pre_commit:
        wanted.add("pre-commit")
    elif starter.hooks:
        notes.append("The repository has pre-commit hooks. To make them a check, add --pre-commit.")

    found = starter.prd_keys(wanted)
    writes_tests = starter.from_scratch and not wishes.checks
    if starter.from_scratch and wishes.checks:
        del found["acceptance_criteria"][0], notes[0]
    found["acceptance_criteria"] += [{"run": command} for command in wishes.checks]
    setup = {"setup": found.pop("setup")} if "setup" in found else {}
    plan = os.path.relpath(task_file, destination.parent) if task_file else list(map(_task, wishes.tasks))
    open_tasks = sum(not task.done for task in tasks)
    lines = [
        "---",
        *_keys({"goal": goal or "Make the tests pass.", **found}),
        *_suggestions(starter, wanted),
        *_keys({**setup, "copy": list(wishes.copy), "tasks": plan}),
        "budget:",
        f"  max_iterations: {max(Budget().max_iterations, 2 * open_tasks)}",
        f"  max_cost_usd: {_COST_CAP_USD}",
        "sandbox:",
        '  setup_network: ["*"]  # for `setup` alone; `network` opens hosts to the agent and the checks',
        *(textwrap.indent(key, "  ") for key in _keys({"read": list(wishes.read)})),
        "out_of_scope: []  # sentences that every prompt repeats",
        *(_keys({"agent": wishes.agent}) or [_OTHER_AGENTS]),
        *(() if wishes.review is None else _keys({"review": wishes.review or True})),
        # In the front matter, since all the text below it reaches the agent.
        "# Below the line, add what a new colleague would need. It goes into every prompt.",
        "---",
    ]
    if writes_tests:
        lines += ["", WRITE_A_TEST_SCRIPT]
    return Draft("\n".join(lines) + "\n", tuple(notes))


def _task(text: str) -> str | dict[str, str]:
    title = shorten(text.partition("\n")[0], _TITLE_LENGTH)
    return text if title == text else {"title": title, "description": text}


def _suggestions(starter: Starter, wanted: set[Purpose]) -> Iterator[str]:
    """The checks that were not asked for, as comments."""
    for name, check in starter.checks.items():
        if check.purpose not in wanted:
            needs = f"  # add to setup: {check.setup}" if check.setup else ""
            yield textwrap.indent(_item(criterion_of(name, check)) + needs, "  # ")


def _keys(keys: dict[str, Any]) -> list[str]:
    """Those that say something."""
    return [_entry(f"{name}:", value) for name, value in keys.items() if value]


def _item(value: Any) -> str:
    if isinstance(value, dict):
        return "- " + textwrap.indent("\n".join(_keys(value)), "  ").lstrip()
    return _entry("-", value)


def _entry(lead: str, value: Any) -> str:
    if isinstance(value, list | dict):
        inner = _keys(value) if isinstance(value, dict) else map(_item, value)
        return f"{lead}\n" + textwrap.indent("\n".join(inner), "  ")
    if not isinstance(value, str):
        return f"{lead} {json.dumps(value)}"
    lines = value.strip().split("\n")
    if not all(line.isprintable() for line in lines):
        return f"{lead} {json.dumps(value.encode(errors='replace').decode(), ensure_ascii=False)}"
    if len(lines) > 1:
        return "\n  ".join([f"{lead} |", *lines])
    return f"{lead} " + yaml.safe_dump(lines, allow_unicode=True, width=10**6).removeprefix("- ").rstrip()
