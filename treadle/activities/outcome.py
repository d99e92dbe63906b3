"""Reading what an iteration did from its journals, and explaining how it was judged."""

from treadle.activities.next_handoff import failing_on_the_branch
from treadle.activities.work import (
    Start,
    Work,
    journal_for,
    role_of,
    unheard_drops,
)
from treadle.agents.preflight import describe_agent
from treadle.agents.session import handed_off, handoff_of
from treadle.core.assignment import Assignment
from treadle.core.ladder import workers_for
from treadle.core.outcome import Judgement, Outcome
from treadle.core.plan import task_at
from treadle.core.preparation import is_model_tested, may_split, whole_of
from treadle.core.verdict import Verdict, verdict_of
from treadle.git.copies.setup_output import is_manifest
from treadle.git.store import Store
from treadle.prompts.roles import ROLES
from treadle.protocol.activities import Land
from treadle.protocol.ending import How
from treadle.protocol.events import Notice, Review
from treadle.protocol.handoff import Handoff
from treadle.protocol.state import Iteration
from treadle.protocol.text import one_line
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.secrets import safe_text

_NO_HANDOFF = (
    "The agent left no handoff, and the task {} has no checks that could close it. The agent is reminded to "
    'hand off as "done" (a command writes that to $TREADLE_HANDOFF_FILE).'
)


async def outcome_of(folder: RunFolder, call: Land, iteration: Iteration, work: Work) -> Outcome:
    """`iteration` is the call's, as it began."""
    loaded, standing, store = frozen_run(folder).loaded, call.state.standing, Store(folder)
    journal, task, verdict = (
        journal_for(folder, iteration),
        task_at(loaded.prd, iteration.task),
        _verdict(folder, call),
    )
    changed = work.tree != await store.tree_of(iteration.base)
    handoff, start, assignment = (
        work.handoff,
        journal.get("start", Start),
        journal.get("assignment", Assignment),
    )
    silent = bool(task and not task.acceptance_criteria) and not handed_off(journal)
    has_worked = call.ending.how is How.FINISHED and (
        changed or standing.effort(iteration.task).changed_files
    )
    role = ROLES[role_of(folder, iteration)]
    if silent and has_worked and role.writes == "all" and not loaded.prd.needs_handoff:
        handoff, silent = handoff.but(status="done"), False
    if task and start and start.task_title not in (None, task.title) and handoff.status == "done":
        # An amendment gave its id to a task that the agent never saw.
        handoff = handoff.but(status="continue")
    outcome = Outcome(
        task=iteration.task,
        ending=call.ending,
        handoff=handoff,
        changed=changed,
        held_back=call.state.ledger.held_back_by_a_cap(iteration.number, call.ending.short_of),
        outranked=bool(
            assignment
            and assignment.agent != role.agent(loaded.prd, standing, iteration.task, iteration.try_number)
        ),
        attended=assignment is not None and not call.ending.waits,
    )
    if role.writes != "all":
        return outcome
    goes_on = loaded.prd.setup and handoff.status == "continue"
    changes = await store.changes(iteration.base, work.tree) if goes_on else []
    return outcome.but(
        sent_back=bool(verdict.objection),
        unreviewed=verdict.missing,
        silent=silent,
        in_vain=not changed and bool(work.dropped or work.lost),
        awaits_setup=any(is_manifest(change.path) for change in changes),
        unheard_drops=unheard_drops(folder, journal, work),
        failing_before=failing_on_the_branch(folder, standing) if is_model_tested(loaded, task) else None,
        whole=whole_of(loaded, task),
        may_split=may_split(loaded, task),
    )


def explained(
    folder: RunFolder, call: Land, work: Work, judgement: Judgement
) -> tuple[Judgement, list[Notice]]:
    """Say what the checks do not show, to the next agent and to people."""
    prd, index, verdict = frozen_run(folder).prd, call.iteration.task, _verdict(folder, call)
    task, effort, notices = task_at(prd, index), judgement.standing.effort(index), []
    if call.ending.how is not How.FINISHED:
        judgement = judgement.telling(f"The last iteration ended early. {call.ending.detail}".strip())
    if verdict.objection:
        objection = f"The reviewer sent the work back: {verdict.objection}"
        judgement = judgement.telling(objection)
        notices.append(Notice(level="info", text=objection))
    if verdict.missing:
        notices.append(Notice(text=f"The work waits for its review. {verdict.missing.detail}"))
    elif call.review and not verdict.objection:
        notices.append(Notice(level="info", text="The reviewer approved the work."))
    if task and effort.silent == 1 > call.state.standing.effort(index).silent:
        notices.append(Notice(text=_NO_HANDOFF.format(one_line(task.id))))
    if work.asked and not judgement.standing.test_changes:
        text = (
            f"The agent asks to change {one_line(', '.join(work.asked), 500)}. You will be asked at the end."
        )
        notices.append(Notice(level="info", text=text))
    if effort.dispute:
        notices.append(Notice(level="info", text=f"The agent disputes its task's tests: {effort.dispute}"))
    if effort.to_split:
        notices.append(Notice(level="info", text="The task has stalled, so the planner will split it."))
    if judgement.climbed:
        workers = workers_for(prd, judgement.standing, index)
        agent = ", ".join(map(describe_agent, dict.fromkeys(workers)))
        agent = f"{len(workers)} tries by {agent}" if len(workers) > 1 else agent
        notices.append(Notice(level="info", text=f"The work moves up the ladder, to {agent}."))
    return judgement, notices


def review_of(folder: RunFolder, call: Land) -> Review | None:
    if call.review is None:
        return None
    verdict = _verdict(folder, call)
    if verdict.missing:
        return Review(verdict="none", text=verdict.missing.detail)
    said = safe_text(handoff_of(journal_for(folder, call.iteration, "review")).summary.strip(), 3_000)
    return Review(verdict="sent_back" if verdict.objection else "approved", text=said)


def _verdict(folder: RunFolder, call: Land) -> Verdict:
    if (ending := call.review) is None:
        return Verdict()
    journal = journal_for(folder, call.iteration, "review")
    handoff, written = handoff_of(journal), journal.get("note", Handoff)
    return verdict_of(
        ending,
        handoff.but(summary=safe_text(handoff.summary.strip(), 3_000)),
        handed_off=bool(written and written.summary),
        starved=call.state.ledger.held_back_by_a_cap(call.iteration.number, ending.short_of),
    )
