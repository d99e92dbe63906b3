"""`treadle init`: a first PRD for the project around the current folder."""

import asyncio
import os
import re
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.agents.kinds import KINDS
from treadle.cli.folding import fold, terminal_width
from treadle.errors import TreadleError
from treadle.protocol.text import one_line, plain

if TYPE_CHECKING:
    from treadle.prd.schema import LoadedPrd
    from treadle.prd.starter.draft import Draft, Wishes
    from treadle.prd.starter.find import Starter

_NAMED_KINDS = ", ".join(name for name, kind in KINDS.items() if not kind.runs_command)
_AS_A_TASK = "so the goal is written as a task. It closes on the agent's word, while the checks pass."


def init(
    goal: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the run is for, in a sentence.")
    ] = None,
    task_file: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A task file to write the PRD around.")
    ] = None,
    tasks: Annotated[
        list[str] | None, typer.Option("--task", metavar="TEXT", help="A task. May be repeated.")
    ] = None,
    checks: Annotated[
        list[str] | None, typer.Option("--check", metavar="COMMAND", help="A further check. May be repeated.")
    ] = None,
    pre_commit: Annotated[
        bool, typer.Option("--pre-commit", help="Make the repository's pre-commit hooks a check.")
    ] = False,
    copy: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="An ignored file that the checks need.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="KIND_OR_COMMAND", help=f"{_NAMED_KINDS}, or a shell command.")
    ] = None,
    review: Annotated[bool, typer.Option("--review", help="Have the same agent review the work.")] = False,
    reviewer: Annotated[
        str | None, typer.Option(metavar="KIND_OR_COMMAND", help="Have another agent review it.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write. By default, prd.md."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a starter PRD for the project around this folder.

    It finds the set-up and test commands of Python, Node, Rust, Go and make. Given a goal and no tasks, it
    tries them in a copy: if they pass already, the goal becomes a task.

    Example: treadle init --goal "Make the importer's tests pass."
    """
    from treadle.prd.starter.draft import Wishes
    from treadle.prd.starter.find import find_starter, root_of

    destination, starter = _destination(output, task_file, force=force), find_starter(Path.cwd())
    if task_file and tasks:
        raise TreadleError(f"Give --from or --task, not both. Add those tasks to {task_file}.")
    if pre_commit and not starter.hooks:
        raise TreadleError("Found no pre-commit hook that checks all files. Give its command with --check.")
    wishes = Wishes(
        goal=goal and goal.strip(),
        task_file=task_file and task_file.resolve(),
        tasks=_texts("--task", tasks),
        checks=_texts("--check", checks),
        pre_commit=pre_commit,
        copy=tuple(_from_the_root(starter, name) for name in _texts("--copy", copy)),
        agent=_agent("--agent", agent) if agent else None,
        review=_agent("--reviewer", reviewer) if reviewer else {} if review else None,
        read=_outside_files(starter, f"{agent or ''} {reviewer or ''}"),
    )
    draft, loaded = _drafted(starter, wishes, destination)
    notes = []
    if root_of(Path.cwd()) is None:
        notes.append("A run needs a git repository. Make one with `git init`, and commit your files.")
    elif wishes.goal and not loaded.prd.tasks and not _must_fail(starter, wishes):
        typer.echo("Trying the set-up and the checks in a copy...", err=True)
        as_a_task, note = asyncio.run(_try(loaded))
        notes.append(note)
        if as_a_task:
            draft, loaded = _drafted(starter, replace(wishes, tasks=(wishes.goal,)), destination)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_text(draft.text, encoding="utf-8")
    except OSError as error:
        raise TreadleError(
            f"Cannot write {destination}: {error.strerror}. Choose a place with --output."
        ) from None
    _show(destination, starter, wishes, loaded, [*draft.notes, *notes])


def _drafted(starter: "Starter", wishes: "Wishes", destination: Path) -> "tuple[Draft, LoadedPrd]":
    """It is loaded from a scratch file, so that a mistake leaves nothing behind."""
    from treadle.prd.loader import load_prd
    from treadle.prd.starter.draft import draft_prd

    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch).resolve() / "prd.md"
        trial.write_text(draft_prd(starter, wishes, trial).text, encoding="utf-8")
        try:
            loaded = load_prd(trial).but(path=str(destination.resolve()))
        except TreadleError as error:
            raise TreadleError(re.sub(rf"{re.escape(str(trial))}[:\d]* ", "", str(error))) from None
    return draft_prd(starter, wishes, destination.resolve()), loaded


def _must_fail(starter: "Starter", wishes: "Wishes") -> bool:
    return starter.from_scratch and not wishes.checks and not (starter.place.folder / "test.sh").exists()


async def _try(loaded: "LoadedPrd") -> tuple[bool, str]:
    """Whether the goal must be a task, and why. In doubt it must: that is right whatever the checks say."""
    from treadle.client.dry_run import rehearse
    from treadle.client.intake import Intake
    from treadle.git.origin import find_origin
    from treadle.protocol.cap_changes import CapChanges
    from treadle.protocol.halts import Reason

    origin = await find_origin(None, None, around=Path.cwd(), ignoring=loaded.files)
    rehearsal = await rehearse(Intake(loaded, origin, "init", (), CapChanges()))
    if rehearsal.halt and rehearsal.halt.reason is Reason.ALREADY_PASSING:
        return True, f"The checks pass already, {_AS_A_TASK}"
    if problem := rehearsal.halt.detail if rehearsal.halt else " ".join(rehearsal.not_started):
        return True, f"{one_line(problem, 700)}\nThe checks could not be tried, {_AS_A_TASK}"
    return False, "The checks fail now, so they decide when the goal is met. If they cannot, add --task TEXT."


def _show(
    destination: Path, starter: "Starter", wishes: "Wishes", loaded: "LoadedPrd", notes: list[str]
) -> None:
    prd, languages = loaded.prd, " and ".join(starter.languages)
    where = "" if prd.workdir == "." else f" in {prd.workdir}/"
    lines = [f"Wrote {destination}" + (f" for {languages}{where}." if languages else ".")]
    lines += [f"  setup  {one_line(command)}" for command in (prd.setup or "").splitlines()]
    lines += [f"  check  {one_line(line)}" for c in prd.acceptance_criteria for line in c.run.splitlines()]
    if wishes.task_file:
        done = sum(task.done for task in prd.tasks)
        lines.append(f"  tasks  {len(prd.tasks)} in {os.path.relpath(wishes.task_file)}, {done} done")
    else:
        lines += [f"  task   {one_line(task.title)}" for task in prd.tasks]
    lines += [f"Note: {line}" for note in notes for line in note.splitlines()]
    width = terminal_width()
    lines = [piece for line in lines for piece in fold(line, width, 9 if line.startswith(" ") else 2)]
    first = "Read it" if wishes.goal or prd.tasks else "Write your goal in it"
    lines.append(f"{first}, then try it at no cost: treadle run {shlex.quote(str(destination))} --dry-run")
    typer.echo(plain("\n".join(lines)))


def _texts(flag: str, given: list[str] | None) -> tuple[str, ...]:
    texts = tuple(text.strip() for text in given or ())
    if not all(texts):
        raise TreadleError(f"{flag} is empty. Give it a value, or leave it out.")
    return texts


def _from_the_root(starter: "Starter", name: str) -> str:
    here = Path.cwd().resolve()
    if not any(here.glob(os.path.relpath(name, here))):
        raise TreadleError(f"--copy: there is no {name} here.")
    return os.path.relpath(here / name, starter.place.root)


def _agent(flag: str, given: str) -> dict[str, str]:
    """A lone word is a kind, so that a misspelt one is not taken for a program."""
    if not re.fullmatch(r"[\w-]+", given := given.strip()):
        return {"command": given}
    if given not in KINDS or KINDS[given].runs_command:
        raise TreadleError(
            f"{flag} {given} is no kind of agent. Give {_NAMED_KINDS}, or a command such as ./agent.sh."
        )
    return {"kind": given}


def _outside_files(starter: "Starter", command: str) -> tuple[str, ...]:
    """The files outside the repository that an agent's command names, which the sandbox would hide."""
    words = re.findall(r"""["']([/~][^"']+)["']|(?<![^\s=<])([/~][^\s;&|)'"]+)""", command)
    paths = [Path(os.path.expanduser(quoted or bare)) for quoted, bare in words]  # noqa: PTH111
    outside = (path for path in paths if not path.resolve().is_relative_to(starter.place.root))
    return tuple({str(path): None for path in outside if os.path.isfile(path)})  # noqa: PTH113


def _destination(output: Path | None, task_file: Path | None, *, force: bool) -> Path:
    # Many task files are themselves called PRD.md.
    taken = task_file is not None and task_file.name.lower() == "prd.md"
    destination = output or Path("treadle.md" if taken else "prd.md")
    if task_file and destination.resolve() == task_file.resolve():
        raise TreadleError(f"{destination} is the task file itself. Choose another name with --output.")
    if destination.exists() and not force:
        raise TreadleError(f"{destination} exists. Replace it with --force, or choose a name with --output.")
    return destination
