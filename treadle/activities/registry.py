"""Binds each call to its effect. Every activity heartbeats, and turns its errors into a halt."""

import asyncio
import errno
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from treadle.activities import claim, close, iteration, land, prepare, record, watch
from treadle.activities.tenancy import Tenancy
from treadle.core import calls
from treadle.core.calls import HALTED, A, Call, R
from treadle.core.halts import Halt, Reason
from treadle.core.text import plain, shorten
from treadle.errors import TreadleError
from treadle.workspace.faults import fault_point
from treadle.workspace.folder import RunFolder
from treadle.workspace.kill_files import obey_kill_files
from treadle.workspace.secrets import redact
from treadle.workspace.stop import Stopped
from treadle.workspace.store import DeliveryFailed

HEARTBEAT_SECONDS = 2
Activity = Callable[..., Awaitable[Any]]


def for_any_host(tenancy: Tenancy) -> list[Activity]:
    return [
        _bind(tenancy, calls.CLAIM, partial(claim.claim_run, tenancy), Reason.SETUP_FAILED),
        _bind(tenancy, calls.VOLUNTEER, partial(watch.volunteer, tenancy)),
    ]


def for_this_host(tenancy: Tenancy) -> list[Activity]:
    return [
        _bind(tenancy, calls.WATCH, partial(watch.watch_run, tenancy)),
        _bind(tenancy, calls.RELEASE, partial(watch.release_run, tenancy)),
        _bind(tenancy, calls.PREPARE, prepare.prepare_run, Reason.SETUP_FAILED),
        _bind(tenancy, calls.RECORD, record.record_event),
        _bind(tenancy, calls.STOP, watch.stop_run),
        _bind(tenancy, calls.BEGIN, iteration.begin_iteration),
        _bind(tenancy, calls.CALL_MODEL, iteration.call_model),
        _bind(tenancy, calls.CALL_TOOL, iteration.call_tool),
        _bind(tenancy, calls.RUN_AGENT, iteration.run_agent),
        _bind(tenancy, calls.LAND, land.land_iteration),
        _bind(tenancy, calls.CLOSE, partial(close.close_run, tenancy)),
    ]


def _bind(
    tenancy: Tenancy,
    call: Call[A, R],
    effect: Callable[[RunFolder, A], Awaitable[R]],
    mistake: Reason = Reason.INTERNAL_ERROR,
) -> Activity:
    """`mistake` is the halt for an error that the user can mend."""

    async def run(argument: A) -> R:
        if not tenancy.serves(argument.run_id):
            raise ApplicationError("This worker serves another run.")
        heartbeat = asyncio.create_task(_heartbeat())
        try:
            if recovering := tenancy.recovering.get(argument.run_id):
                await asyncio.wait([recovering])
            folder = RunFolder.of(argument.run_id)
            if call is not calls.CLAIM and folder.prd.exists():
                obey_kill_files(folder)
            fault_point(f"{call.name}:started")
            result = await effect(folder, argument)
            fault_point(f"{call.name}:finished")
            return result
        except ApplicationError:
            raise
        except Exception as error:
            halt = _halt_for(error, mistake)
            message = f"{halt.reason}: {halt.detail}"
            raise ApplicationError(message, halt, type=HALTED, non_retryable=True) from None
        finally:
            heartbeat.cancel()

    # Temporal decodes the argument by its annotation.
    run.__annotations__ = {"argument": call.argument, "return": call.result}
    return activity.defn(name=call.name)(run)


async def _heartbeat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()


def _halt_for(error: Exception, mistake: Reason) -> Halt:
    if isinstance(error, Stopped):
        return error.halt
    if isinstance(error, TreadleError):
        reason, detail = Reason.DELIVERY_FAILED if isinstance(error, DeliveryFailed) else mistake, str(error)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        reason, detail = Reason.INTERNAL_ERROR, "The disk is full. Free some space, then resume the run."
    else:
        logging.getLogger(__name__).exception("An activity failed")
        reason, detail = Reason.INTERNAL_ERROR, f"{type(error).__name__}: {error}"
    return Halt(reason=reason, detail=shorten(redact(plain(detail)), 2_000))
