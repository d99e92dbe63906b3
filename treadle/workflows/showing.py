"""How a run shows in Temporal: the memo that `status` and `list` read, the details, the search attributes."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from treadle.protocol.ending import How
from treadle.protocol.status import MEMO_KEY, Status
from treadle.workflows.effects import as_markdown
from treadle.workflows.run import Run

_STATE = SearchAttributeKey.for_keyword("TreadleState")
_REASON = SearchAttributeKey.for_keyword("TreadleReason")
_ITERATION = SearchAttributeKey.for_int("TreadleIteration")
_COST = SearchAttributeKey.for_float("TreadleCostUsd")
_LABELS = SearchAttributeKey.for_keyword_list("TreadleLabels")


def status_of(run: Run) -> Status:
    if not run.claimed:
        return _without_a_host(run)
    if run.closed:
        return run.state.status(workflow.now())
    status = run.state.but(halt=None).status(workflow.now())
    status = status.but(pausing=run.state.paused and not (run.at_rest or run.halt))
    approvals = tuple(request for _, request in run.approvals.values())
    if run.halt:
        return status.but(halting=True, detail=f"Halting: {run.halt.reason}.")
    if approvals:
        detail = f"Waiting for approval of: {approvals[0].label}"
        return status.but(state="waiting", detail=detail, approvals=approvals)
    if run.at_rest:
        return status.but(state="paused")
    if run.shortfall:
        return status.but(state="waiting", detail=run.waits_because, shortfall=run.shortfall)
    if run.asleep:
        wait = min(run.asleep.values(), key=lambda wait: wait.until or workflow.now())
        if wait.how is not How.USAGE_LIMIT:
            return status.but(state="waiting", detail=f"Waiting to try again. {wait.detail}")
        detail = f"The agent's usage limit is reached until {wait.until:%Y-%m-%d %H:%M} UTC."
        return status.but(state="waiting", detail=detail)
    if run.state.paused:
        return status.but(detail="Pausing once the work in hand has landed.")
    return status if run.prepared else status.but(detail="Setting up, and checking the baseline.")


def _without_a_host(run: Run) -> Status:
    if run.request.state:
        last = run.state.but(halt=None).status(workflow.now()).but(queue="")
    else:
        last = workflow.memo_value(MEMO_KEY, Status(loop_id=run.state.run_id), type_hint=Status)
    if run.closed and run.halt:
        return last.but(state="halted", reason=run.halt.reason, detail=run.halt.detail, shortfall=None)
    detail = run.waits_because or "Waiting for a worker."
    return last.but(state="waiting", detail=detail, shortfall=run.shortfall)


async def keep_showing(run: Run) -> None:
    def sight() -> object:
        waits = list(run.approvals), list(run.asleep)
        return (
            run.state.iteration,
            len(run.turns),
            run.prepared,
            run.state.paused,
            run.at_rest,
            run.halt is None,
            waits,
            run.bound is None,
        )

    while not run.closed:
        show(run)
        shown = sight()
        await workflow.wait_condition(lambda: sight() != shown)  # noqa: B023


def show(run: Run) -> Status:
    status = status_of(run)
    workflow.upsert_memo({MEMO_KEY: status.for_memo()})
    workflow.set_current_details(_details(status))
    if run.claimed and run.state.host.searchable:
        workflow.upsert_search_attributes(
            [
                _STATE.value_set(status.state),
                _REASON.value_set(status.reason.value) if status.reason else _REASON.value_unset(),
                _ITERATION.value_set(status.iter),
                _COST.value_unset() if status.cost_usd is None else _COST.value_set(float(status.cost_usd)),
                _LABELS.value_set(list(status.labels)) if status.labels else _LABELS.value_unset(),
            ]
        )
    return status


def _details(status: Status) -> str:
    cost = "unpriced" if status.cost_usd is None else f"${status.cost_usd:.2f}"
    lines = [
        f"**{status.reason or status.state}** {as_markdown(status.detail, 500)}",
        f"Iteration {status.iter} of {status.max_iterations}, {cost}, {status.tokens_used:,} tokens, "
        f"on {as_markdown(status.branch)}",
        "\n".join(f"- {'✓' if c.passed else '✗'} {as_markdown(c.name)}" for c in status.checks[:20]),
        f"Last summary: {as_markdown(status.last_summary, 500)}" if status.last_summary else "",
    ]
    return "\n\n".join(line for line in lines if line)
