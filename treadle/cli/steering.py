"""`treadle kill`, `pause`, `steer`, `approve` and `deny`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import options as o
from treadle.cli.session import with_control
from treadle.errors import TreadleError

if TYPE_CHECKING:
    from treadle.client.control import Control

Request = Annotated[
    str | None,
    typer.Argument(metavar="REQUEST", help="One of several requests, or the path of one changed test."),
]


def kill(
    run_id: o.OptionalRunId = None,
    every: Annotated[bool, typer.Option("--all", help="Kill every open run.")] = False,
    labels: o.Labels = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Recorded with the halt.")] = "",
) -> None:
    """End every process of a run now. Its work so far is committed, and it can be resumed.

    Example: treadle kill fix-importer --reason "wrong branch"
    """
    from treadle.client.kill_switch import local_actor, stop_all_here, stop_evaluations_here, stop_here
    from treadle.storage.folder import RunFolder

    if bool(run_id) == bool(every or labels):
        raise TreadleError("Name one run to kill, or give --all or --label.")
    actor = local_actor()
    if run_id:
        stop_here(RunFolder.of(run_id), reason, actor)
    stopped = [run_id] if run_id else stop_all_here(labels or (), reason, actor)
    if not run_id and stop_evaluations_here(labels or (), reason, actor):
        print("`treadle eval` is stopped. The same command goes on with it.")

    async def finish(control: "Control") -> None:
        listed = [] if run_id else await control.runs(labels or (), limit=0)
        others = [run.loop_id for run in listed if run.state != "halted"]
        names = list(dict.fromkeys([*stopped, *others]))
        for line in await asyncio.gather(*(_kill(control, name, reason, actor) for name in names)):
            print(line)
        if not names:
            print("No run is open.")

    with_control(finish)


def pause(run_id: o.RunId) -> None:
    """Start no more iterations once the work in hand has landed. The wall clock stops too.

    Example: treadle pause fix-importer
    """
    from treadle.client.kill_switch import local_actor

    with_control(lambda control: control.pause(run_id, local_actor()))
    print(f"{run_id} pauses once the work in hand has landed. Go on with `treadle resume {run_id}`.")


def steer(
    run_id: o.RunId, text: Annotated[str, typer.Argument(metavar="TEXT", help="What to tell the agent.")]
) -> None:
    """Add an instruction to the prompt of every later iteration.

    Example: treadle steer fix-importer "Use the csv module, not pandas."
    """
    from treadle.client.kill_switch import local_actor

    with_control(lambda control: control.steer(run_id, text, local_actor()))
    print(f"{run_id} will have that in every prompt, from its next iteration on.")


def approve(run_id: o.RunId, request: Request = None) -> None:
    """Let a waiting tool call run, or accept changed tests. Those wait in a needs_review halt.

    Example: treadle approve fix-importer
    """
    _decide(run_id, request, approved=True)


def deny(run_id: o.RunId, request: Request = None) -> None:
    """Refuse a waiting tool call, or changed tests. The next resume puts those back. The agent is told.

    Example: treadle deny fix-importer
    """
    _decide(run_id, request, approved=False)


def _decide(run_id: str, request: str | None, *, approved: bool) -> None:
    from treadle.cli.folding import terminal_width
    from treadle.cli.lines import shown_call
    from treadle.client.kill_switch import local_actor
    from treadle.protocol.text import one_line
    from treadle.reporting.phrases import next_command, still_holds_the_denied, wish

    async def decide(control: "Control") -> None:
        decided = await control.decide(run_id, request, approved, local_actor())
        if isinstance(decided, list):
            for change in decided:
                print(f"{'Approved' if approved else 'Denied'} the change to {one_line(change.path)}.")
            status = await control.status(run_id)
            if not approved:
                print(still_holds_the_denied(status))
                print("On resume it is put back, and the agent goes on with the task that asked for it.")
            print(f"Next: {next_command(status)}")
            return
        print(f"{'Approved' if approved else 'Denied'}. Request {decided.id} was to {wish(decided)}:")
        print(shown_call(decided, run_id, terminal_width()).plain)
        if (status := await control.status(run_id)).state == "orphaned":
            print(f"The run has yet to act on it. {status.detail}")

    with_control(decide)


async def _kill(control: "Control", run_id: str, reason: str, actor: str) -> str:
    from treadle.client.follow import halts_soon
    from treadle.reporting.phrases import where_the_work_is

    await control.kill(run_id, reason, actor)
    await halts_soon(control, run_id)
    status = await control.status(run_id)
    if status.state == "halted":
        return f"{run_id} has halted ({status.reason}). {where_the_work_is(status)}"
    held = "the kill holds and nothing more is spent. It is reported when a worker takes the run."
    return f"{run_id}: {held} {where_the_work_is(status)}"
