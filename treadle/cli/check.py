"""`treadle check`: is this PRD valid, and what would a run make of it?"""

import asyncio
import json
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli.folding import fold, terminal_width
from treadle.errors import TreadleError
from treadle.protocol.text import one_line

if TYPE_CHECKING:
    from treadle.checks.preview import Preview
    from treadle.prd.schema import Agent, Budget, Criterion, LoadedPrd, Sandbox

_LABEL_WIDTH = 11


def check(
    prd: Annotated[Path, typer.Argument(metavar="PRD", help="The PRD to validate.")] = Path("prd.md"),
    repo: Annotated[
        str | None,
        typer.Option(metavar="DIR_OR_URL", help="The repository. By default, the one around you or the PRD."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the resolved PRD as JSON.")] = False,
) -> None:
    """Validate a PRD, and show what a run would make of it.

    It lists the checks, caps, tasks and protected files. It runs nothing and needs no key.

    Example: treadle check prd.md
    """
    from treadle.prd.loader import load_prd

    loaded = load_prd(prd)
    description = asyncio.run(_describe(loaded, repo))
    warnings = [*loaded.warnings, *_cautions(loaded), *description.warnings]
    if as_json:
        typer.echo(_as_json(loaded, description, warnings))
        return
    lines = [f"{one_line(str(prd), 1000)} is valid.", ""]
    width = terminal_width()
    for label, values in _summary(loaded, description):
        for i, value in enumerate(values):
            lines += fold(f"{'' if i else label:<{_LABEL_WIDTH}}{one_line(value)}", width, _LABEL_WIDTH + 2)
    lines += [""] if warnings else []
    for warning in warnings:
        lines += fold(f"Warning: {one_line(warning, 1000)}", width, 2)
    command = shlex.join(["treadle", "run", str(prd), *(["--repo", repo] if repo else []), "--dry-run"])
    typer.echo("\n".join([*lines, "", f"Try its set-up and checks at no cost: {one_line(command, 1000)}"]))


async def _describe(loaded: "LoadedPrd", repo: str | None) -> "Preview":
    from treadle.checks.preview import Preview, describe
    from treadle.git.origin import find_origin

    for around in Path.cwd(), loaded.files[0].parent:
        try:
            origin = await find_origin(repo, None, around=around, ignoring=loaded.files)
        except TreadleError:
            if repo:
                raise
            continue
        description = await describe(loaded, origin)
        return description.but(warnings=(*origin.warnings, *description.warnings))
    return Preview(warnings=("There is no git repository here. Give --repo to see what is protected.",))


def _cautions(loaded: "LoadedPrd") -> tuple[str, ...]:
    from treadle.prd.loader import agents_of

    # The price table takes long to load, and a default model always has a price.
    if not any(agent.model or agent.auth == "login" for _, agent in agents_of(loaded.prd)):
        return ()
    from treadle.agents.preflight import cautions

    try:
        return cautions(loaded.prd)
    except TreadleError as refusal:
        return (f"A run would be refused. {refusal}",)


def _as_json(loaded: "LoadedPrd", description: "Preview", warnings: list[str]) -> str:
    from treadle.core.prices import model_of

    resolved = loaded.prd.model_dump()
    resolved["agent"]["model"] = model_of(loaded.prd.agent)
    resolved |= loaded.model_dump(include={"body", "path", "task_file"})
    resolved |= {"protected_files": description.protected, "without_census": description.without_census}
    # Money is the one thing that JSON has no type for.
    return json.dumps(resolved | {"warnings": warnings}, indent=2, default=float)


def _summary(loaded: "LoadedPrd", description: "Preview") -> Iterator[tuple[str, Sequence[str]]]:
    prd = loaded.prd
    yield "Goal", [prd.goal]
    yield "Workdir", [] if prd.workdir == "." else [prd.workdir]
    yield "Copy", prd.copied
    yield "Setup", (prd.setup or "").splitlines()
    yield "Checks", [_criterion(criterion) for criterion in prd.acceptance_criteria]
    if prd.progress:
        better = "lower" if prd.progress.direction == "down" else "higher"
        reverts = "; a worse iteration is taken back" if prd.on_regression == "revert" else ""
        confirms = "; fresh samples confirm a gain" if prd.progress.is_noisy else ""
        yield "Progress", [f"{prd.progress.run} ({better} is better{confirms}{reverts})"]
    if tasks := prd.tasks:
        source = f" in {Path(loaded.task_file).name}" if loaded.task_file else ""
        done = sum(task.done for task in tasks)
        checked = sum(bool(task.acceptance_criteria) for task in tasks if not task.done)
        lanes = f", {prd.parallel} at a time" if prd.parallel > 1 else ""
        counts = f"{len(tasks):,}{source}: {done:,} done, {len(tasks) - done:,} open{lanes}"
        rest = "with tests written first" if prd.test_first else "on the agent's word"
        kinds = f"{checked:,} with checks of their own, {len(tasks) - done - checked:,} {rest}"
        yield "Tasks", [counts, kinds] if done < len(tasks) else [counts]
    elif prd.plan:
        waits = ", and wait for you" if prd.plan == "review" else ""
        yield (
            "Tasks",
            [f"come from a planner{waits}", *(["with tests written first"] if prd.test_first else [])],
        )
    yield "Budget", _budget(prd.budget)
    rungs = (f"then {_tries(rung.agent, rung.attempts)}" for rung in prd.escalation.agents)
    own = (f"for {task.id}: {_tries(task.agent, task.attempts)}" for task in prd.tasks if task.attempts)
    yield "Agent", [_tries(prd.agent, None if prd.attempts == 1 else prd.attempts), *rungs, *islice(own, 10)]
    if prd.review:
        yield "Reviewer", [f"{_agent(prd.review.agent or prd.agent)}, max_rounds {prd.review.max_rounds}"]
    yield "Sandbox", [_sandbox(prd.sandbox)]
    yield "Protected", description.protected


def _criterion(criterion: "Criterion") -> str:
    from treadle.prd.criteria import name_from

    name = "" if criterion.name == name_from(criterion.run) else f"{criterion.name}: "
    return ("(holdout) " if criterion.holdout else "") + name + criterion.run.replace("\n", " ↵ ")


def _budget(budget: "Budget") -> list[str]:
    cost = "no cost cap" if budget.max_cost_usd is None else f"${budget.max_cost_usd:,}"
    return [
        f"{cost}, {budget.max_tokens_total:,} tokens, {budget.max_iterations:,} iterations, "
        f"{budget.max_wall_clock_hours:g} h",
        f"each iteration: {budget.max_tokens_per_iteration:,} tokens, "
        f"{budget.max_minutes_per_iteration:g} min",
    ]


def _tries(agent: "Agent | None", attempts: "int | tuple[Agent, ...] | None") -> str:
    if isinstance(attempts, tuple):
        return f"the best of {', '.join(map(_agent, attempts))}"
    name = _agent(agent) if agent else "the same agent"
    if attempts == 1:
        return f"{name}, one try"
    return f"{name}, best of {attempts}" if attempts else name


def _agent(agent: "Agent") -> str:
    if agent.traits.default_model and not agent.model and agent.auth == "key":
        return f"{agent.kind} (its default model)"
    from treadle.agents.preflight import describe_agent

    return describe_agent(agent)


def _sandbox(sandbox: "Sandbox") -> str:
    if sandbox.mode == "off":
        return "off"
    network, for_setup = (
        ("this machine's" if hosts else "none") if isinstance(hosts, bool) else ", ".join(hosts) or "none"
        for hosts in (sandbox.network, sandbox.setup_network)
    )
    return f"{sandbox.mode}; network: {network}; for setup: {for_setup}"
