"""One agent's turn, in a fresh context. The built-in agent's steps are activities, each or in series."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import FailureError

from treadle.protocol.activities import (
    BEGIN,
    CALL_MODEL,
    CALL_TOOL,
    PASS_DECISION,
    RUN_AGENT,
    TAKE_STEPS,
    A,
    Activity,
    R,
    StepCall,
    Turn,
)
from treadle.protocol.ending import Ending, How
from treadle.protocol.request import TURN_WORKFLOW
from treadle.protocol.steps import LONGEST_BACK_OFF, MOST_STEPS, ApprovalRequest, Decision, ModelStep, Stride
from treadle.workflows.effects import perform
from treadle.workflows.waiting import wait_until

MOST_EVENTS = 10_000
STOPPED = Ending(how=How.STOPPED)


@workflow.defn(name=TURN_WORKFLOW)
class AgentTurn:
    @workflow.init
    def __init__(self, turn: Turn) -> None:
        self._stopped = False
        self._decisions: dict[str, Decision] = {}
        self._asked: set[str] = set()
        self._started_at = self._deadline = workflow.now()
        self._turn = turn

    @workflow.run
    async def run(self, turn: Turn) -> Ending:
        begun = await self._perform(BEGIN, turn, "Prepare the working copy and the prompt")
        if begun.ending:
            return begun.ending
        self._started_at = workflow.now()
        seconds = turn.state.ledger.caps.iteration_seconds if begun.seconds is None else begun.seconds
        self._deadline = workflow.now() + timedelta(seconds=seconds)
        if not begun.builtin:
            return await self._run_outside(begun.agent)
        step = begun.step
        while (at := await self._stride(step, begun.agent)).step < MOST_STEPS:
            answer = at.answer or await self._call_model(at.step, begun.agent, begun.retries)
            for index, label in list(enumerate(answer.tool_calls))[at.index :]:
                if ending := await self._call_tool(at.step, index, label):
                    return ending
            if answer.ending:
                return answer.ending
            if workflow.info().get_current_history_length() > MOST_EVENTS:
                break
            step = at.step + 1
        return Ending(how=How.LIMIT, detail="The iteration reached its limit on steps.")

    @workflow.signal
    def stop(self) -> None:
        self._stopped = True

    @workflow.signal
    def decide(self, decision: Decision) -> None:
        self._decisions.setdefault(decision.request, decision)

    @workflow.signal
    async def ask(self, request: ApprovalRequest) -> None:
        """From an outside agent's activity. No older history holds this signal, so it needs no patch."""
        if request.id in self._asked or self._stopped:
            return
        self._asked.add(request.id)
        decision = await self._ask(request.but(turn=workflow.info().workflow_id))
        if request.id in self._decisions or not self._stopped:
            # What fails here fails the agent's own activity too, which reports it.
            with suppress(FailureError):
                await self._perform(
                    PASS_DECISION, self._call().but(decision=decision), "Pass the decision on"
                )

    async def _run_outside(self, agent: str) -> Ending:
        try:
            return await self._perform(RUN_AGENT, self._call(), f"Run {agent}")
        finally:
            if self._asked:
                self._stopped = True
                await workflow.wait_condition(workflow.all_handlers_finished)

    async def _stride(self, step: int, model: str) -> Stride:
        """Where activities are billed, one takes all the steps up to the next wait."""
        if self._turn.state.host.sparing and workflow.patched("steps-in-series"):
            return await self._perform(
                TAKE_STEPS, self._call().but(step=step), f"From step {step + 1}: run {model}"
            )
        return Stride(step=step)

    async def _call_model(self, step: int, model: str, retries: int) -> ModelStep:
        retry = 0
        while True:
            call = self._call().but(step=step, retry=retry)
            answer = await self._perform(CALL_MODEL, call, f"Step {step + 1}: ask {model}")
            if answer.retry_after is None:
                return answer
            if retry == retries:
                return ModelStep(ending=Ending(how=How.PROVIDER_FAILED, detail=answer.failure))
            back_off = answer.retry_after or min(2**retry, LONGEST_BACK_OFF)
            await self._wait(lambda: False, back_off, "Back off from the provider")
            if self._stopped:
                return ModelStep(ending=STOPPED)
            retry += 1

    async def _call_tool(self, step: int, index: int, label: str) -> Ending | None:
        call = self._call().but(step=step, index=index)
        result = await self._perform(CALL_TOOL, call, label)
        if result.approval:
            decision = await self._ask(result.approval.but(turn=workflow.info().workflow_id))
            if self._stopped:
                return STOPPED
            result = await self._perform(
                CALL_TOOL, call.but(decision=decision, deadline=self._deadline), label
            )
        return result.ending

    async def _ask(self, request: ApprovalRequest) -> Decision:
        run = workflow.get_external_workflow_handle(self._turn.run_id)
        with suppress(FailureError):
            await run.signal("approval_wanted", args=[self._turn.iteration.number, request])
            await self._wait(lambda: request.id in self._decisions, request.timeout, "Wait for approval")
            await run.signal("approval_over", request.id)
        return self._decisions.get(request.id, Decision(request=request.id, approved=False, actor="timeout"))

    async def _wait(self, condition: Callable[[], bool], seconds: float, summary: str) -> None:
        """Waiting counts against the run's wall clock, but not against the iteration's."""
        start = workflow.now()
        seconds = min(seconds, self._turn.state.ledger.caps.seconds)
        await wait_until(lambda: self._stopped or condition(), timedelta(seconds=seconds), summary)
        self._deadline += workflow.now() - start

    async def _perform(self, activity: Activity[A, R], argument: A, summary: str) -> R:
        return await perform(activity, argument, summary, sparing=self._turn.state.host.sparing)

    def _call(self) -> StepCall:
        turn = self._turn
        return StepCall(
            run_id=turn.run_id,
            iteration=turn.iteration.number,
            try_number=turn.iteration.try_number,
            role=turn.role,
            round=turn.round,
            deadline=self._deadline,
            started_at=self._started_at,
        )
