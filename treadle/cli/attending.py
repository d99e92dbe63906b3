"""What `run`, `submit`, `resume` and `ready` do. Each function returns the exit code."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.cli.hang_up import outlive_the_terminal
from treadle.cli.interrupts import on_interrupt
from treadle.cli.session import has_workers_or_warn, with_control
from treadle.cli.view import HaltFilter, View
from treadle.client.follow_ups import following_up, is_settled
from treadle.client.intake import Intake
from treadle.client.kill_switch import local_actor, stop_here
from treadle.client.means import require_means
from treadle.client.resuming import AtCap, PoolSpent, require_room, require_the_new_pool
from treadle.host.ownership import private_queue, worker_log
from treadle.prd.loader import load_prd, pack, with_caps
from treadle.prd.schema import Budget
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.events import LoopHalt
from treadle.protocol.halts import EXIT_CODES, Reason
from treadle.protocol.ready import ReadyRequest
from treadle.protocol.request import Resumption
from treadle.protocol.status import Status
from treadle.protocol.text import plain
from treadle.storage.folder import RunFolder

if TYPE_CHECKING:
    from treadle.client.control import Control


def run(
    intake: Intake, *, as_json: bool, detach: bool, packed: bool = False, hides: HaltFilter | None = None
) -> int:
    """`packed` is for a PRD that is not as any file has it."""
    outlive_the_terminal(worker_log(intake.run_id))
    asyncio.run(require_means(intake.loaded.prd))
    queue = private_queue(intake.run_id)

    async def go(control: "Control") -> int:
        from treadle.client.starting import require_its_pool, start_detached

        if detach:
            await start_detached(control, intake, packed=packed)
            return _print_id(intake.run_id, as_json=as_json)
        await control.require_free_id(intake.run_id)
        await require_its_pool(control, intake)

        async def begin() -> None:
            await control.start(intake.request(packed=packed), intake.first_status(queue))

        return await _attend(control, intake.run_id, queue, begin, View(as_json=as_json, hides=hides))

    return with_control(go)


def submit(intake: Intake, *, as_json: bool) -> int:
    async def go(control: "Control") -> int:
        from treadle.client.starting import hand_to_workers

        await hand_to_workers(control, intake)
        await has_workers_or_warn(control)
        return _print_id(intake.run_id, as_json=as_json)

    return with_control(go)


def resume(
    run_id: str,
    prd: Path | None,
    caps: CapChanges,
    *,
    tasks: Sequence[str] = (),
    notes: Sequence[str] = (),
    allow_failing: bool = False,
    as_json: bool,
    detach: bool,
) -> int:
    folder, loaded = RunFolder.of(run_id), load_prd(prd) if prd else None
    outlive_the_terminal(worker_log(run_id))
    budget = with_caps(Budget(), **caps.model_dump(exclude_none=True))
    resumption = Resumption(actor=local_actor(), caps=caps, packed_prd=pack(loaded) if loaded else None)
    resumption = following_up(folder, resumption.but(allow_failing=allow_failing), tasks, notes)

    async def go(control: "Control") -> int:
        status = await control.status(run_id)
        if await is_settled(status, resumption):
            return await _repeat_the_halt(control, run_id, as_json=as_json)
        try:
            if detach:
                await control.resume_or_warn(run_id, resumption)
                return _print_id(run_id, as_json=as_json)
            await require_the_new_pool(control.client, resumption)
            # An amendment is kept even at a cap, since the halt that follows is seen here.
            if not resumption.amends:
                await require_room(control.client, status, resumption)
        except (AtCap, PoolSpent) as refusal:
            if not detach:
                await _repeat_the_halt(control, run_id, as_json=as_json)
            print(f"error: {refusal}", file=sys.stderr)
            return EXIT_CODES[refusal.caps[0].reason if isinstance(refusal, AtCap) else Reason.COST_CAP]
        queue = await control.prepare_to_resume(status, resumption)
        given = {name: getattr(budget, name) for name in caps.model_dump(exclude_none=True)}
        view = View(as_json=as_json, so_far=Status.model_validate(dict(status) | given))
        return await _attend(control, run_id, queue, lambda: control.reopen(run_id, resumption, queue), view)

    return with_control(go)


def ready(run_id: str, asked: ReadyRequest, *, as_json: bool) -> int:
    outlive_the_terminal(worker_log(RunFolder.of(run_id).run_id))

    async def go(control: "Control") -> int:
        from treadle.client.readying import ready_request

        status = await control.status(run_id)
        resumption = Resumption(actor=local_actor(), ready=await ready_request(status, asked))
        if status.state != "halted":
            print("warning: An earlier `treadle ready` goes on, with the options it had.", file=sys.stderr)
        queue = await control.prepare_to_resume(status, resumption)
        view = View(as_json=as_json, so_far=status)
        return await _attend(control, run_id, queue, lambda: control.reopen(run_id, resumption, queue), view)

    return with_control(go)


def dry_run(intake: Intake, *, as_json: bool) -> int:
    from treadle.client.dry_run import rehearse

    rehearsal = asyncio.run(rehearse(intake))
    prompt, halt = rehearsal.prompt, rehearsal.halt
    with View(as_json=as_json, steps=True) as view:
        for event in rehearsal.events:
            if event.event != "step":
                view.show(event)
    if as_json:
        fields = rehearsal.model_dump(mode="json", include={"prompt", "halt", "not_started"})
        time = intake.first_status("").model_dump(mode="json")["started_at"]
        print(json.dumps({"event": "dry_run", "loop_id": intake.run_id, "time": time, **fields}))
    elif prompt:
        print(
            f"\n--- The system prompt\n{plain(prompt.system)}\n\n--- The first message\n{plain(prompt.user)}"
        )
        advice = "Start the run with the same command, without --dry-run."
        if rehearsal.not_started:
            advice = "Unless the work is to make that check run, mend its command or `setup` first."
        print("", *(f"--- {plain(line)}" for line in rehearsal.not_started), sep="\n")
        print(f"--- Nothing was spent. {advice}")
    elif halt:
        print(f"\nA run would halt at once ({halt.reason}). {plain(halt.detail)}")
    return EXIT_CODES[halt.reason] if halt else 0


async def _attend(
    control: "Control", run_id: str, queue: str, begin: Callable[[], Awaitable[object]], view: View
) -> int:
    from treadle.client.follow import attend

    interrupted: asyncio.Future[str] = asyncio.Future()
    begun = asyncio.Event()

    def interrupt(reason: str) -> None:
        stop_here(RunFolder.of(run_id), reason, local_actor())
        interrupted.set_result(reason)

    async def begin_once_ready() -> None:
        await begin()
        begun.set()

    async def kill_when_interrupted() -> None:
        reason = await interrupted
        await begun.wait()
        await control.signal(run_id, "kill", reason, local_actor())

    on_interrupt(interrupt, view.close)
    killer = asyncio.create_task(kill_when_interrupted())
    try:
        with view:
            halt = await attend(control, run_id, queue, view.show, begin_once_ready)
            await view.sum_up(control)
            return halt.exit_code
    finally:
        killer.cancel()


async def _repeat_the_halt(control: "Control", run_id: str, *, as_json: bool) -> int:
    from treadle.client.follow import follow

    last = [event async for event in follow(control, run_id)][-1]
    assert isinstance(last, LoopHalt)
    with View(as_json=as_json) as view:
        view.show(last)
        await view.sum_up(control)
    return last.exit_code


def _print_id(run_id: str, *, as_json: bool) -> int:
    print(json.dumps({"loop_id": run_id}) if as_json else run_id)
    if sys.stderr.isatty():
        print(f"Follow it with `treadle logs {run_id} -f`.", file=sys.stderr)
    return 0
