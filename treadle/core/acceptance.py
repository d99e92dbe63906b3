"""The two judgements of the whole tree: the baseline, and the final confirmation."""

from treadle.core import measure, plan
from treadle.core.judge import ready_tasks
from treadle.core.results import CheckResults
from treadle.prd.schema import Prd, Task
from treadle.protocol.standing import Standing
from treadle.protocol.tasks import all_closed, bring_back, is_closed, mark, status_of


def verified_tasks(prd: Prd, standing: Standing) -> list[Task]:
    return [task for n, task in enumerate(prd.tasks) if status_of(standing.tasks, n) == "verified"]


def looks_done(standing: Standing) -> bool:
    return all_closed(standing.tasks) and all(check.passed for check in standing.checks)


def at_baseline(prd: Prd, standing: Standing, checked: CheckResults) -> Standing:
    """Start measuring from the checked commit."""
    standing = measure.taken(prd, _reopen_broken(prd, standing, checked), checked)
    return measure.as_best(standing.but(measured=True, ready=ready_tasks(prd, standing)))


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


def with_a_clean_slate(standing: Standing) -> Standing:
    """After a halt: streaks are forgotten and set-aside tasks come back. The work so far is kept."""
    return Standing(
        head=standing.head,
        checks=standing.checks,
        measure=standing.measure,
        best_commit=standing.best_commit,
        accepted=standing.accepted,
        tasks=bring_back(standing.tasks),
        efforts={
            task: effort.but(stalled=0, rung=0, best_count=0, times_sent_back=0)
            for task, effort in standing.efforts.items()
        },
        handoff=standing.handoff,
        last_summary=standing.last_summary,
        dropped=standing.dropped,
        questions=standing.questions,
    )


def _reopen_broken(prd: Prd, standing: Standing, checked: CheckResults) -> Standing:
    failing = {check.task_id for check in checked.checks if not check.passed}
    broken = [index for index, task in enumerate(prd.tasks) if task.id in failing]
    return standing.but(tasks=mark(standing.tasks, broken, "open"))
