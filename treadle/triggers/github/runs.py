"""The watcher's runs. Each has a host of its own, which outlives the watcher."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from treadle.client.control import Control, NoSuchRun
from treadle.client.detach import host_in_background
from treadle.client.follow_ups import following_up
from treadle.client.intake import Intake
from treadle.client.means import require_means
from treadle.client.pools import require_pool
from treadle.client.readying import ready_request
from treadle.client.sentence import Issue
from treadle.host.ownership import is_local, private_queue
from treadle.prd.loader import under_caps
from treadle.prd.schema import LoadedPrd
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.events import LoopHalt, LoopResumed
from treadle.protocol.halts import Reason
from treadle.protocol.ready import ReadyRequest, ready_branch_of
from treadle.protocol.request import STEERING_TOKENS, Resumption
from treadle.protocol.status import Status
from treadle.protocol.text import count_tokens
from treadle.reporting.story import tell
from treadle.reporting.tasks import TaskRow
from treadle.storage.fault_points import fault_point
from treadle.storage.folder import RunFolder
from treadle.storage.handoffs import Handoffs
from treadle.storage.secrets import redact
from treadle.triggers.github.checkout import Checkout
from treadle.triggers.github.facts import Case, Order, Outcome, Pull, Run

_PULL = re.compile(r"/pull/(\d+)$")


@dataclass(frozen=True)
class Runs:
    control: Control
    checkout: Checkout
    base: str
    pool: str | None
    no_pool: bool

    async def settings(self, goal: str) -> tuple[LoadedPrd, CapChanges, str]:
        """From the newest base, whose ref comes last. Raises unless they can run here."""
        ref = await self.checkout.newest(self.base)
        loaded = await self.checkout.prd_on(ref, goal)
        pool = await require_pool(self.control.client, loaded.prd, self.pool, no_pool=self.no_pool)
        await require_means(under_caps(loaded, CapChanges(pool=pool)).prd)
        return loaded, CapChanges(pool=pool), ref

    async def start(self, case: Case, issue: Issue) -> None:
        loaded, caps, ref = await self.settings(redact(issue.goal))
        labels, repo = ("watch", f"issue={case.issue}"), str(self.checkout.top)
        intake = await Intake.of(
            issue.added_to(loaded), caps, repo=repo, base=ref, run_id=case.run_id, labels=labels
        )
        queue = private_queue(case.run_id)
        fault_point("watch-start:before")
        await self.control.start(intake.request(packed=True).but(triggered=True), intake.first_status(queue))
        fault_point("watch-start:done")
        await host_in_background(case.run_id, queue)

    async def host(self, status: Status) -> None:
        if is_local(status.queue):
            await host_in_background(status.loop_id, status.queue)

    async def resume(
        self, case: Case, order: Order, tasks: Sequence[str], run: Run, pull: Pull | None
    ) -> None:
        resumption = following_up(
            RunFolder.of(case.run_id), Resumption(actor=order.actor), tasks, order.notes
        )
        if order.ready:
            await self.checkout.newest(self.base)
            if pull and pull.head not in case.pushed:
                await self.checkout.take(ready_branch_of(run.status.branch))
            asked = ReadyRequest(pull_request=True, closes=case.issue)
            # A stuck run may get further tasks. It is made ready once they are done.
            resumption = resumption.but(ready=await ready_request(run.status.but(readying=True), asked))
        fault_point("watch-resume:before")
        # At a spent cap it takes the tasks and halts, since no cap of an accepted run can be raised.
        await self.control.resume_or_warn(case.run_id, resumption)
        fault_point("watch-resume:done")

    async def kill(self, run_id: str, why: str) -> None:
        await self.control.kill(run_id, why, "treadle watch")

    async def is_open(self, run_id: str) -> bool:
        return (status := await self._status(run_id)) is not None and status.state != "halted"

    async def _status(self, run_id: str) -> Status | None:
        try:
            return await self.control.status(run_id)
        except NoSuchRun:
            return None

    async def find(self, run_id: str) -> Run | None:
        if (status := await self._status(run_id)) is None:
            return None
        _, events, tasks = await self.control.account_of(status, without=("step",))
        story = tell(status, events, tasks)
        halts = [event for event in events if isinstance(event, LoopHalt)]
        pulls = [int(found[1]) for halt in halts if (found := _PULL.search(halt.pull_request or ""))]
        has_nothing = status.ready is not None and status.ready.commit == status.base_commit
        is_accepted = status.state == "halted" and status.reason is Reason.ACCEPTED
        notes = Handoffs(RunFolder.of(run_id)).steering()
        return Run(
            status=status,
            halted_at=halts[-1].time if halts else None,
            resumed_by=frozenset(event.actor for event in events if isinstance(event, LoopResumed)),
            pull=pulls[-1] if pulls else None,
            delivered=is_accepted and bool(has_nothing or (halts and halts[-1].pull_request)),
            questions=story.questions,
            outcomes={task.title: _outcome(task) for task in story.task_rows},
            room_for_notes=STEERING_TOKENS - sum(map(count_tokens, notes)),
        )


def _outcome(task: TaskRow) -> Outcome:
    """Whether it changed anything is taken from the branch, and not from the agent."""
    turns = [row.done for row in task.iterations if row.done and row.done.role == "work"]
    is_done = task.status in ("verified", "claimed")
    words = turns[-1].handoff.summary if turns and is_done else task.why
    # One that was split is closed by the work of its last part.
    changed = task.status == "verified" or any(turn.commit and turn.diff.files for turn in turns)
    return Outcome(done=is_done, changed=changed, words=words)
