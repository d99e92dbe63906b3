"""The two judgements of the whole tree: the baseline, and the final confirmation."""

from collections.abc import Sequence

from treadle.core import measure, plan
from treadle.core.plan import ready_tasks
from treadle.core.results import CheckResults
from treadle.prd.schema import Prd, Task
from treadle.protocol.changed_tests import ChangedTest, waiting
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.tasks import all_closed, bring_back, is_closed, mark, status_of
from treadle.protocol.text import counted

_NO_PART_IN_CHECKS = {
    *("goal", "budget", "stagnation", "drift", "on_regression", "out_of_scope", "escalation", "agent"),
    *("policy", "review", "tasks", "parallel", "deliver", "plan", "test_first", "prompts", "memory"),
    "attempts",
}


def verified_tasks(prd: Prd, standing: Standing) -> list[Task]:
    return [task for n, task in enumerate(prd.tasks) if status_of(standing.tasks, n) == "verified"]


def looks_done(standing: Standing) -> bool:
    all_heard = standing.noted_after is None and not standing.effort(FINISH).unheard
    return all_closed(standing.tasks) and _all_pass(standing) and all_heard and not standing.unplanned


def has_only_claims(before: Standing) -> bool:
    """Its checks passed all along, and its tasks were closed on the agent's word."""
    return "c" in before.tasks and _all_pass(before) and not (before.evidenced or before.accepted)


def at_baseline(prd: Prd, standing: Standing, checked: CheckResults) -> Standing:
    """Start measuring from the checked commit."""
    return at_known_head(prd, measure.taken(prd, _reopen_broken(prd, standing, checked), checked))


def at_known_head(prd: Prd, standing: Standing) -> Standing:
    """Start measuring from what the head's last checks found."""
    if _all_pass(standing) and not (prd.review and FINISH in standing.efforts):
        standing = standing.but(goal_first=False)
    standing = measure.recounted(prd, standing).but(measured=True, known_head="")
    return measure.as_best(standing.but(ready=ready_tasks(prd, standing)))


def in_conflict(standing: Standing, head: str) -> Standing:
    """A head that lacks some of the work is not worth checking, and no best to hold the resolution to."""
    return standing.but(
        head=head, measured=True, known_head="", accepted=False, best=None, passed_at_best=(), ready=(FINISH,)
    )


def checks_alike(old: Prd, before: Standing, new: Prd, after: Standing) -> bool:
    """Whether a baseline would find under `new` what it found under `old`. Holdouts are frozen anew."""

    def checked(prd: Prd, standing: Standing) -> object:
        of_tasks = {task.id: task.acceptance_criteria for task in verified_tasks(prd, standing)}
        return prd.model_dump(exclude=_NO_PART_IN_CHECKS), of_tasks

    criteria = [*new.acceptance_criteria, *(c for task in new.tasks for c in task.acceptance_criteria)]
    return checked(old, before) == checked(new, after) and not any(one.holdout for one in criteria)


def confirmed(prd: Prd, standing: Standing, checked: CheckResults) -> Standing:
    """Accept the head, or else reopen what a fresh copy shows to be broken."""
    if checked.passed:
        return standing.but(accepted=True)
    reopened = _reopen_broken(prd, standing, checked).but(checks=measure.scores(prd, checked))
    if reopened.tasks == standing.tasks:
        return reopened
    broken = [n for n in range(len(prd.tasks)) if not is_closed(reopened.tasks, n)]
    reopened = plan.reopen(prd, reopened, broken)
    reopened = reopened.but(ready=ready_tasks(prd, reopened))
    if prd.progress:
        return reopened
    # The count included tasks that were not really done, so it would be unfair to hold the run to it.
    return measure.as_best(measure.taken(prd, reopened, checked))


def after_putting_back(prd: Prd, standing: Standing, checked: CheckResults) -> Standing:
    """Test files that hid a failure are gone. What was counted with them is no measure for later work."""
    standing = at_baseline(prd, standing, checked).but(reopenings=standing.reopenings + 1)
    if standing.reopenings >= prd.stagnation.iterations:
        why = f"The checks passed {counted(standing.reopenings, 'time')} only because test files had changed."
        return standing.but(ready=(), stalled=why)
    return standing.with_effort(FINISH, unheard=True) if looks_done(standing) else standing


def held_for_review(standing: Standing, changes: Sequence[ChangedTest]) -> Standing:
    return standing.but(test_changes=tuple(changes), needs_review=waiting(changes))


def denied(standing: Standing, tasks: Sequence[int]) -> Standing:
    """Reopen the tasks that asked. Their other work stays, and may be all that they need."""
    for task in tasks:
        standing = standing.with_effort(task, unheard=True, changed_files=True, handoff=standing.handoff)
    return standing.but(tasks=mark(standing.tasks, [task for task in tasks if task != FINISH], "open"))


def with_a_clean_slate(standing: Standing) -> Standing:
    """After a halt: streaks are forgotten and set-aside tasks come back. The work so far is kept."""
    return Standing(
        head=standing.head,
        known_head=standing.head if standing.measured else standing.known_head,
        delivered=standing.delivered,
        goal_first=standing.goal_first,
        unplanned=standing.unplanned,
        excused=standing.excused,
        noted_after=standing.noted_after,
        checks=standing.checks,
        measure=standing.measure,
        best_commit=standing.best_commit,
        spread=standing.spread,
        gain=standing.gain,
        accepted=standing.accepted,
        evidenced=standing.evidenced,
        tasks=bring_back(standing.tasks),
        efforts={
            task: effort.but(
                stalled=0, silent=0, setups=0, rung=0, best_count=0, times_sent_back=0, to_split=False
            )
            for task, effort in standing.efforts.items()
        },
        handoff=standing.handoff,
        last_summary=standing.last_summary,
        dropped=standing.dropped,
        questions=standing.questions,
        test_changes=standing.test_changes,
        confirmed=standing.confirmed,
        memory=standing.memory,
    )


def _all_pass(standing: Standing) -> bool:
    return all(check.passed for check in standing.checks)


def _reopen_broken(prd: Prd, standing: Standing, checked: CheckResults) -> Standing:
    failing = {check.task_id for check in checked.checks if not check.passed}
    broken = [index for index, task in enumerate(prd.tasks) if task.id in failing]
    return standing.but(tasks=mark(standing.tasks, broken, "open"))
