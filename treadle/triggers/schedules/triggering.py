"""Firing a schedule now: for a person, or for a signed delivery from another service."""

import asyncio
import hashlib
import hmac
import json
import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Literal

from temporalio.api.enums.v1 import ScheduleOverlapPolicy
from temporalio.api.schedule.v1 import SchedulePatch, TriggerImmediatelyRequest
from temporalio.api.workflowservice.v1 import PatchScheduleRequest
from temporalio.client import Client, ScheduleDescription
from temporalio.exceptions import WorkflowAlreadyStartedError

from treadle.activities.firing import describe_schedule
from treadle.activities.lookup import if_found
from treadle.errors import TreadleError
from treadle.storage.folder import branch_of
from treadle.triggers.schedules.reading import secret_of

Outcome = Literal["triggered", "duplicate", "ignored", "unsigned"]

_RECEIPT = "TreadleDelivery"


async def trigger(client: Client, found: ScheduleDescription, request_id: str | None = None) -> None:
    """A firing under way may have missed the cause, so one more follows it, however many ask."""
    if found.schedule.state.paused:
        name = found.id.partition(":")[2]
        raise TreadleError(f"The schedule {name} is paused. Type `treadle schedule unpause {name}` first.")
    now = TriggerImmediatelyRequest(overlap_policy=ScheduleOverlapPolicy.SCHEDULE_OVERLAP_POLICY_BUFFER_ONE)
    now.scheduled_time.GetCurrentTime()
    # The SDK's own `trigger` takes no request id, by which Temporal drops a repeat.
    request = PatchScheduleRequest(
        namespace=client.namespace,
        schedule_id=found.id,
        patch=SchedulePatch(trigger_immediately=now),
        identity=client.identity,
        request_id=request_id or str(uuid.uuid4()),
    )
    await client.workflow_service.patch_schedule(request, retry=True)


class Deliveries:
    """A delivery is known by its body. A header is not signed, so a replay could bear any."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._one_at_a_time = asyncio.Lock()

    async def take(self, name: str, body: bytes, signature: str, event: str) -> Outcome:
        """`signature` and `event` are as GitHub sends them. A stranger cannot tell which schedules exist."""
        found = await describe_schedule(self._client, name)
        if found is None:
            return "unsigned"
        digest = hmac.new((await secret_of(found)).encode(), body, hashlib.sha256)
        given = signature.strip().lower().encode(errors="replace")
        if not hmac.compare_digest(given, f"sha256={digest.hexdigest()}".encode()):
            return "unsigned"
        if event == "ping" or _is_about_a_runs_branch(body):
            return "ignored"
        key = hashlib.sha256(digest.digest()).hexdigest()[:32]
        receipt = f"delivery:{name}:{key}"
        async with self._one_at_a_time:
            if await if_found(self._client.get_workflow_handle(receipt).describe()):
                return "duplicate"
            # The receipt comes last, so a crash loses nothing. The sender's retry has the same request id.
            await trigger(self._client, found, str(uuid.UUID(key)))
            return await self._keep(receipt)

    async def _keep(self, receipt: str) -> Outcome:
        """As a workflow that no worker takes, so that every dashboard of the namespace knows of it."""
        with suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                _RECEIPT, id=receipt, task_queue=_RECEIPT, execution_timeout=timedelta(seconds=1)
            )
            return "triggered"
        return "duplicate"


def _is_about_a_runs_branch(body: bytes) -> bool:
    """A run's own push must not start the next run."""
    try:
        ref = json.loads(body)["ref"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
    return isinstance(ref, str) and ref.removeprefix("refs/heads/").startswith(branch_of(""))
