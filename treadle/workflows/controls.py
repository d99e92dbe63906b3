"""What people can ask of a run, by signal, and how that reaches its turns and its record."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import FailureError

from treadle.protocol.activities import RECORD, STOP, Record, Stop
from treadle.protocol.events import BudgetWarning, Intervention, Notice
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.request import STEERING_TOKENS, Resumption
from treadle.protocol.steps import ApprovalRequest, Decision, actor_of
from treadle.protocol.text import one_line
from treadle.workflows.run import Run


class Controls:
    """Arguments are `Any`, since Temporal drops a signal whose input has another type than declared."""

    _run: Run

    @workflow.signal
    def kill(self, reason: Any = None, actor: Any = None) -> None:
        who = actor_of(actor)
        detail = one_line(str(reason or ""), 500) or f"Killed by {who}."
        self._run.kill = Halt(reason=Reason.KILLED, detail=detail, actor=who)
        self._run.stop(self._run.kill)

    @workflow.signal
    def pause(self, actor: Any = None) -> None:
        self._run.state = self._run.state.but(paused=True)
        self._run.unrecorded.append(Intervention(action="pause", actor=actor_of(actor)))

    @workflow.signal
    def resume(self, actor: Any = None) -> None:
        if self._run.state.paused:
            self._run.state = self._run.state.but(paused=False)
            self._run.unrecorded.append(Intervention(action="resume", actor=actor_of(actor)))

    @workflow.signal
    def steer(self, text: Any = None, actor: Any = None) -> None:
        if text:
            # Cut well past the limit, so that the text is still refused but cannot swell the state.
            words = str(text)[: STEERING_TOKENS * 5]
            self._run.unrecorded.append(Intervention(action="steer", actor=actor_of(actor), text=words))

    @workflow.signal
    def approve(self, request: Any = None, actor: Any = None) -> None:
        self._decide(request, actor, approved=True)

    @workflow.signal
    def deny(self, request: Any = None, actor: Any = None) -> None:
        self._decide(request, actor, approved=False)

    @workflow.signal
    def amend(self, asked: Any = None) -> None:
        try:
            amendment = Resumption.model_validate(asked, extra="forbid")
        except ValidationError as error:
            workflow.logger.error("An amendment was refused: %s", error)
            return
        self._run.amendment = (self._run.amendment or Resumption()).then(amendment)

    @workflow.signal
    def approval_wanted(self, iteration: int, request: ApprovalRequest) -> None:
        self._run.approvals[request.id] = (iteration, request)

    @workflow.signal
    def approval_over(self, request: str) -> None:
        self._run.approvals.pop(request, None)

    @workflow.signal
    def room_at(self, queue: str) -> None:
        self._run.called_by = self._run.called_by or queue

    @workflow.signal
    def pool_changed(self) -> None:
        self._run.pool_changed = True

    @workflow.query
    def pending_halt(self) -> Halt | None:
        """A worker that takes the run over asks this before it does anything."""
        return self._run.halt

    def _decide(self, request: Any, actor: Any, *, approved: bool) -> None:
        """With no request named, the oldest is meant. A decision on nothing is not kept for later."""
        name = str(request) if request else next(iter(self._run.approvals), "")
        if name in self._run.approvals:
            iteration, asked = self._run.approvals.pop(name)
            self._run.decisions.append(
                (iteration, asked.turn, Decision(request=name, approved=approved, actor=actor_of(actor)))
            )


async def enforce_halt(run: Run) -> None:
    """Cancelling activities would wait for their heartbeats; the stop marker ends them at once."""
    await workflow.wait_condition(lambda: run.halt is not None)
    # A hand-over, or the sharing of a steer, may be waiting for the repository.
    may_push = not run.is_version_1 and (run.bound or run.draining or run.unrecorded)
    if run.halt and (run.turns or may_push or not run.prepared):
        await run.perform(STOP, Stop(run_id=run.state.run_id, halt=run.halt), "Stop every process of the run")
        for turn in list(run.at_work.values()):
            await _tell(turn, "stop")
    if run.state.is_writing_ready:
        await workflow.wait_condition(lambda: run.kill is not None)
        assert run.kill
        await run.perform(STOP, Stop(run_id=run.state.run_id, halt=run.kill), "Stop writing the ready branch")


async def pass_on_decisions(run: Run) -> None:
    while True:
        await workflow.wait_condition(lambda: bool(run.decisions))
        number, asker, decision = run.decisions[0]
        if turn := asker if asker in run.at_work.values() else run.at_work.get(str(number)):
            await _tell(turn, "decide", decision)
        del run.decisions[0]


async def record_interventions(run: Run) -> None:
    while run.unrecorded:
        first = run.unrecorded[0]
        await record(run, first, f"Record: {first.action} by {first.actor}")
        del run.unrecorded[0]


async def record_the_rest(run: Run) -> None:
    await record_interventions(run)
    if run.amendment and (run.amendment.changes_the_work or not run.caps_are_current):
        text = (
            "The run halted before its new caps, PRD, tasks or notes took full effect. "
            "Give them to `treadle resume` again."
        )
        await record(run, Notice(text=text), "Warn that an amendment came too late")


async def record(run: Run, event: Intervention | BudgetWarning | Notice, summary: str) -> None:
    key = str(workflow.uuid4())
    await run.perform(RECORD, Record(run_id=run.state.run_id, key=key, event=event), summary)


async def _tell(turn: str, signal: str, *arguments: object) -> None:
    # The turn may have ended since.
    with suppress(FailureError):
        await workflow.get_external_workflow_handle(turn).signal(signal, args=arguments)
