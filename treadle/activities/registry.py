"""Binds each call to its effect. Every activity heartbeats, and turns its errors into a halt."""

import asyncio
import errno
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from treadle.activities import (
    admission,
    amendment,
    claim,
    close,
    deliver,
    evaluate,
    firing,
    open_turns,
    prepare,
    record,
    tries,
    turn,
    watch,
)
from treadle.activities.heartbeat import keep_beating
from treadle.activities.held_runs import HeldRuns, refusal
from treadle.activities.pools import Pools
from treadle.errors import TreadleError
from treadle.git.remote import DeliveryFailed
from treadle.protocol import activities, schedule
from treadle.protocol.activities import HALTED, A, Activity, R
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.text import plain, shorten
from treadle.storage.fault_points import fault_point
from treadle.storage.folder import RunFolder
from treadle.storage.secrets import redact
from treadle.storage.stop_marker import Stopped, obey_kill_files

Bound = Callable[..., Awaitable[Any]]
_WITHOUT_THE_RUN = (activities.ADMIT, activities.CLAIM, schedule.PAUSE_SCHEDULE, schedule.ALERT_OF_PAUSE)


def for_any_host(held: HeldRuns, pools: Pools) -> list[Bound]:
    return [
        _bind(held, activities.ADMIT, partial(admission.admit_run, pools), Reason.SETUP_FAILED),
        _bind(held, activities.CLAIM, partial(claim.claim_run, held), Reason.SETUP_FAILED),
        _bind(held, activities.VOLUNTEER, partial(watch.volunteer, held)),
        _bind(held, schedule.MAY_FIRE, firing.may_fire),
        _bind(held, schedule.PAUSE_SCHEDULE, firing.pause_schedule),
        _bind(held, schedule.ALERT_OF_PAUSE, firing.alert_of_pause),
    ]


def for_this_host(held: HeldRuns, pools: Pools) -> list[Bound]:
    return [
        _bind(held, activities.WATCH, partial(watch.watch_run, held)),
        _bind(held, activities.RELEASE, partial(watch.release_run, held)),
        _bind(held, activities.PREPARE, prepare.prepare_run, Reason.SETUP_FAILED),
        _bind(held, activities.AMEND, amendment.amend_run, Reason.SETUP_FAILED),
        _bind(held, activities.SUSPENSIONS, watch.list_suspensions),
        _bind(held, activities.RECORD, record.record_event),
        _bind(held, activities.STOP, watch.stop_run),
        _bind(held, activities.BEGIN, turn.begin_iteration),
        _bind(held, activities.CALL_MODEL, partial(turn.call_model, pools)),
        _bind(held, activities.CALL_TOOL, turn.call_tool),
        _bind(held, activities.TAKE_STEPS, partial(turn.take_steps, pools)),
        _bind(held, activities.RUN_AGENT, partial(turn.run_agent, pools)),
        _bind(held, activities.PASS_DECISION, turn.pass_decision),
        _bind(held, activities.JOIN_TURN, open_turns.join_turn),
        _bind(held, activities.COUNT_TRIES, tries.count_tries),
        _bind(held, activities.CHOOSE, tries.choose_try),
        _bind(held, activities.COLLECT, evaluate.collect_work),
        _bind(held, activities.EVALUATE, evaluate.evaluate_iteration),
        _bind(held, activities.DELIVER, deliver.deliver_iteration),
        _bind(held, activities.LAND, deliver.land_in_one_step),
        _bind(held, activities.CLOSE, partial(close.close_run, held, pools)),
    ]


def _bind(
    held: HeldRuns,
    call: Activity[A, R],
    effect: Callable[[RunFolder, A], Awaitable[R]],
    mistake: Reason = Reason.INTERNAL_ERROR,
) -> Bound:
    """`mistake` is the halt for an error that the user can mend."""

    async def run(argument: A) -> R:
        if not held.serves(argument.run_id):
            raise refusal(argument, "This worker serves another run.")
        heartbeat = asyncio.create_task(keep_beating())
        try:
            # Another host may get the next attempt at a claim, so that one has no effect to outlive it.
            return await (
                take(argument) if call is activities.CLAIM else held.effects.join(lambda: take(argument))
            )
        finally:
            heartbeat.cancel()

    async def take(argument: A) -> R:
        try:
            if recovering := held.recovering.get(argument.run_id):
                await asyncio.wait([recovering])
            folder = RunFolder.of(argument.run_id)
            if call not in _WITHOUT_THE_RUN and folder.prd.exists():
                obey_kill_files(folder)
            fault_point(f"{call.name}:started")
            result = await effect(folder, argument)
            fault_point(f"{call.name}:finished")
            return result
        except (ApplicationError, RPCError):
            raise
        except Exception as error:
            halt = _halt_for(error, mistake)
            message = f"{halt.reason}: {halt.detail}"
            raise ApplicationError(message, halt, type=HALTED, non_retryable=True) from None

    # Temporal decodes the argument by its annotation.
    run.__annotations__ = {"argument": call.argument, "return": call.result}
    return activity.defn(name=call.name)(run)


def _halt_for(error: Exception, mistake: Reason) -> Halt:
    if isinstance(error, Stopped):
        return error.halt
    if isinstance(error, TreadleError):
        reason, detail = Reason.DELIVERY_FAILED if isinstance(error, DeliveryFailed) else mistake, str(error)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        reason, detail = Reason.INTERNAL_ERROR, "The disk is full. Try `treadle clean`, then resume."
    else:
        logging.getLogger(__name__).exception("An activity failed")
        reason, detail = Reason.INTERNAL_ERROR, f"{type(error).__name__}: {error}"
    return Halt(reason=reason, detail=shorten(redact(plain(detail)), 2_000))
