"""`treadle schedule`: runs that start by themselves, on the standing workers."""

import asyncio
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o
from treadle.cli.session import has_workers_or_warn, with_control

if TYPE_CHECKING:
    from treadle.client.control import Control
    from treadle.triggers.schedules.reading import ScheduleLine

app = typer.Typer(help="Runs that start at set times, or when triggered.", no_args_is_help=True)

_START_SECONDS = 5


def _name(written: str) -> str:
    from treadle.triggers.schedules.adding import schedule_name

    return schedule_name(written)


Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule.", callback=_name)]


@app.command()
def add(
    name: Name,
    prd: o.PrdPath,
    cron: Annotated[
        str | None,
        typer.Option(metavar="EXPR", help="When to fire, in UTC unless it starts with CRON_TZ=ZONE."),
    ] = None,
    pool: o.Pool = None,
    no_pool: o.NoPool = False,
    repo: o.Repo = None,
    base: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="The branch to follow. Default: the current one.")
    ] = None,
    labels: o.NewLabels = None,
    replace: Annotated[bool, typer.Option("--replace", help="Change a schedule that exists.")] = False,
) -> None:
    """Run a PRD, as it is now, from the newest commit of a branch at each firing.

    With no --cron it fires only when triggered.

    Example: treadle schedule add keep-green prd.md --cron "0 * * * *" --pool nightly
    """
    from treadle.triggers.schedules.adding import add_schedule, firing_for
    from treadle.triggers.schedules.reading import schedule_line

    async def go(control: "Control") -> None:
        firing = await firing_for(
            control.client,
            name,
            prd,
            cron=cron,
            pool=pool,
            no_pool=no_pool,
            repo=repo,
            base=base,
            labels=labels or (),
        )
        await add_schedule(control, firing, replacing=replace)
        _print([await schedule_line(control.client, name)])
        await has_workers_or_warn(control)

    with_control(go)


@app.command("list")
def list_(as_json: o.Json = False) -> None:
    """Show when each schedule fires next, and how its last run went.

    Example: treadle schedule list
    """
    from treadle.triggers.schedules.reading import schedule_lines

    lines = with_control(lambda control: schedule_lines(control.client))
    if as_json:
        print(json.dumps([line.model_dump(mode="json") for line in lines]))
    elif lines:
        _print(lines)
    else:
        print("No schedules yet. Make one with `treadle schedule add NAME PRD --cron EXPR --pool NAME`.")


@app.command()
def trigger(name: Name) -> None:
    """Fire a schedule now, or once the firing under way has ended.

    Example: treadle schedule trigger keep-green
    """
    from treadle.triggers.schedules import triggering
    from treadle.triggers.schedules.reading import require_schedule, schedule_line

    async def go(control: "Control") -> str:
        before = await schedule_line(control.client, name)
        await triggering.trigger(control.client, await require_schedule(control.client, name))
        has_workers = await has_workers_or_warn(control)
        if before.firing:
            return f"{name} is firing now. It fires once more when that has ended."
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while has_workers:
                    run_id = (await schedule_line(control.client, name)).last_run
                    if run_id and run_id != before.last_run:
                        return f"Started {run_id}. Follow it with `treadle logs -f {run_id}`."
                    await asyncio.sleep(0.1)
        return f"Triggered {name}. Its run starts when a worker takes it."

    print(with_control(go))


@app.command()
def pause(name: Name) -> None:
    """Start no more runs. One that is under way goes on.

    Example: treadle schedule pause keep-green
    """
    from treadle.triggers.schedules.reading import handle_of, schedule_line

    async def go(control: "Control") -> None:
        await (await handle_of(control.client, name)).pause(note="A person paused it.")
        print(f"Paused {name}.{_still_going(await schedule_line(control.client, name))}")

    with_control(go)


@app.command()
def unpause(name: Name) -> None:
    """Let a schedule fire again. The times that it missed are not made up.

    Example: treadle schedule unpause keep-green
    """
    from treadle.triggers.schedules.reading import handle_of, schedule_line

    async def go(control: "Control") -> None:
        await (await handle_of(control.client, name)).unpause()
        _print([await schedule_line(control.client, name)])

    with_control(go)


@app.command()
def remove(name: Name) -> None:
    """Delete a schedule. Its runs stay, and one that is under way goes on.

    Example: treadle schedule remove keep-green
    """
    from treadle.errors import MissingKey
    from treadle.triggers.schedules.reading import handle_of, schedule_line

    async def go(control: "Control") -> None:
        remark = ""
        with suppress(MissingKey):
            remark = _still_going(await schedule_line(control.client, name))
        await (await handle_of(control.client, name)).delete()
        print(f"Removed {name}.{remark}")

    with_control(go)


@app.command()
def secret(name: Name) -> None:
    """Print the secret that signs a POST to the dashboard's /schedules/NAME/trigger.

    Example: treadle schedule secret keep-green
    """
    from treadle.triggers.schedules.reading import require_schedule, secret_of

    async def go(control: "Control") -> str:
        return await secret_of(await require_schedule(control.client, name))

    print(with_control(go))


def _still_going(line: "ScheduleLine") -> str:
    going = line.firing and line.last_run and not line.last_reason
    return f" Its run goes on. To stop it: treadle kill {line.last_run}" if going else ""


def _print(lines: list["ScheduleLine"]) -> None:
    from treadle.cli.folding import fold, terminal_width
    from treadle.protocol.ready import short_name
    from treadle.protocol.text import one_line

    for line in lines:
        print(f"{line.name}: {one_line(line.when, 200)}")
        pool = f"in the pool {line.pool}" if line.pool else "with no pool"
        for text in (f"From {short_name(line.base or 'HEAD')} of {line.repo}, {pool}.", *line.remarks):
            print(*fold(f"  {one_line(text, 600)}", terminal_width(), 2), sep="\n")
