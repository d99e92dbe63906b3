"""What `do` and `plan` do: make the PRD, show it, ask, and follow the run."""

import asyncio
import select
import sys
from dataclasses import replace
from pathlib import Path

import typer

from treadle.agents.preflight import describe_agent
from treadle.cli import attending
from treadle.cli.folding import fold, terminal_width
from treadle.client.intake import Intake
from treadle.client.means import require_means
from treadle.client.sentence import prd_of_sentence, read_issue
from treadle.errors import TreadleError
from treadle.prd.schema import LoadedPrd
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.events import LoopHalt
from treadle.protocol.halts import Reason
from treadle.protocol.text import counted, one_line, plain
from treadle.reporting.phrases import duration, money
from treadle.storage.secrets import redact

# Whoever started the run may have gone to bed while it was setting up.
_SECONDS_TO_ANSWER = 60


async def prd_asked_for(
    text: str, issue: int | None, task_file: Path | None, *, review_plan: bool, allow_failing: bool
) -> LoadedPrd:
    goal, here = plain(text).strip(), Path.cwd()
    if not (goal or issue or task_file):
        raise TreadleError('Say what you want, as in `treadle do "Add a --quiet flag"`, or give --issue N.')
    quoted = await read_issue(issue, here) if issue else None
    goal = goal or (quoted.goal if quoted else f"Finish the tasks in {task_file and task_file.name}.")
    loaded = await prd_of_sentence(
        goal,
        here,
        review_plan=review_plan,
        allow_failing=allow_failing,
        task_file=task_file and task_file.resolve(),
    )
    return quoted.added_to(loaded) if quoted else loaded


def start(intake: Intake, *, yes: bool, as_json: bool, detach: bool) -> int:
    prd = intake.loaded.prd
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        asyncio.run(require_means(prd))
        _show(intake)
        typer.confirm("Start?", default=True, abort=True, err=True)
        asks = not (detach or as_json or prd.allow_failing or prd.plan == "review")
        intake = replace(intake, loaded=intake.loaded.but(asks_about_failures=asks))
    halts: list[LoopHalt] = []

    def is_for_the_terminal(halt: LoopHalt) -> bool:
        halts.append(halt)
        return intake.loaded.asks_about_failures and halt.reason is Reason.NEEDS_REVIEW and not halt.iter

    code = attending.run(intake, as_json=as_json, detach=detach, packed=True, hides=is_for_the_terminal)
    if not halts or halts[-1].reason is not Reason.NEEDS_REVIEW:
        return code
    if is_for_the_terminal(halts[-1]):
        excused = _excuses(halts[-1].detail.partition("\n")[0])
        return attending.resume(
            intake.run_id, None, CapChanges(), allow_failing=excused, as_json=False, detach=False
        )
    return 0 if prd.plan == "review" else code


def _show(intake: Intake) -> None:
    prd, budget = intake.loaded.prd, intake.loaded.prd.budget
    cost = "no cost cap" if budget.max_cost_usd is None else money(float(budget.max_cost_usd))
    time = duration(budget.max_wall_clock_hours * 3600)
    rows = [
        ("goal", prd.goal),
        *([("tasks", counted(sum(not task.done for task in prd.tasks), "open task"))] if prd.tasks else []),
        *([("folder", prd.workdir)] if prd.workdir != "." else []),
        *(("setup", command) for command in (prd.setup or "").splitlines()),
        *(("check", criterion.run) for criterion in prd.acceptance_criteria),
        ("agent", describe_agent(prd.agent)),
        ("cap", f"{cost}, {counted(budget.max_iterations, 'iteration')}, {time}"),
    ]
    for label, words in rows:
        typer.echo(
            "\n".join(fold(f"  {label:<7}{one_line(redact(words), 300)}", terminal_width(), 9)), err=True
        )


def _excuses(failing: str) -> bool:
    typer.echo("\n".join(fold(failing, terminal_width(), 2)), err=True)
    question = f"Let them go on failing? If not, or in {_SECONDS_TO_ANSWER} s, they are mended too. [y/N]: "
    typer.echo(question, nl=False, err=True)
    if not select.select([sys.stdin], [], [], _SECONDS_TO_ANSWER)[0]:
        typer.echo(err=True)
        return False
    return sys.stdin.readline().strip().lower() in ("y", "yes")
