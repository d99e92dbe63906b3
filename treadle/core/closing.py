"""Whether an iteration finishes its task."""

from treadle.core import measure
from treadle.core.outcome import PROVIDER_FAULTS, Outcome
from treadle.core.results import MOST_FAILURES, CheckResults
from treadle.prd.schema import Prd
from treadle.protocol.standing import FINISH, CheckScore, Standing
from treadle.protocol.tasks import all_closed, mark

_MOST_HOLDS = 3
_PATHS_TOLD = 20


def closes(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> bool:
    """Whether the iteration finishes its task."""
    if outcome.sent_back or outcome.unreviewed or checked.setup_failed:
        return False
    if awaits_telling(standing, outcome):
        return False
    if outcome.task == FINISH:
        return checked.passed
    if prd.tasks[outcome.task].acceptance_criteria:
        passes = all(check.passed for check in checked.checks if check.task_id is not None)
        return passes and not breaks_more(prd, standing, outcome, checked)
    return (
        outcome.handoff.status == "done"
        and (standing.effort(outcome.task).changed_files or not outcome.in_vain)
        and not _would_accept_on_claims(standing, outcome, checked)
        and not left_broken(prd, standing, outcome, checked)
    )


def awaits_telling(standing: Standing, outcome: Outcome) -> bool:
    """Whether changes were dropped that no agent on the task has been told of.

    Ever new ones, such as generated files, keep it open only so often.
    """
    effort = standing.effort(outcome.task)
    if effort.unheard and (not outcome.attended or outcome.ending.how in PROVIDER_FAULTS):
        return True
    return effort.times_held < _MOST_HOLDS and not set(outcome.unheard_drops) <= set(effort.told)


def with_drops_to_tell(standing: Standing, task: int, paths: tuple[str, ...], *, held: bool) -> Standing:
    effort = standing.effort(task)
    is_new = held and not set(paths) <= set(effort.told)
    told = tuple(dict.fromkeys([*paths, *effort.told]))[:_PATHS_TOLD]
    return standing.with_effort(task, unheard=held, told=told, times_held=effort.times_held + is_new)


def breaks_more(prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults) -> bool:
    """New tests that pass would hide a broken one from a count, so the names are compared too."""
    if outcome.failing_before is None:
        return False
    failing = (check for check in checked.checks if check.task_id is None and not check.passed)
    named = {test for check in failing if len(check.failures) < MOST_FAILURES for test in check.failures}
    return bool(named - outcome.failing_before or left_broken(prd, standing, outcome, checked))


def left_broken(
    prd: Prd, standing: Standing, outcome: Outcome, checked: CheckResults
) -> tuple[CheckScore, ...]:
    """What this task broke, now or in an earlier iteration, and has not mended."""
    before = {score.name: score for score in (*standing.checks, *standing.effort(outcome.task).broke)}
    return measure.broken(before, measure.scores(prd, checked))


def _would_accept_on_claims(standing: Standing, outcome: Outcome, checked: CheckResults) -> bool:
    """A task may need no change, but the last one stays open while the whole run has nothing to show."""
    is_last = all_closed(mark(standing.tasks, [outcome.task], "claimed")) and not outcome.undone
    shown = standing.evidenced or turned_green(standing, checked)
    return is_last and checked.passed and outcome.nothing_to_show and not shown


def turned_green(standing: Standing, checked: CheckResults) -> bool:
    """On the way back from a break by this run, that shows nothing."""
    failing = {score.name for score in standing.checks if not score.passed} - {*standing.passed_at_best}
    return any(check.passed and check.task_id is None and check.name in failing for check in checked.checks)


def why_not_done(prd: Prd, standing: Standing, outcome: Outcome) -> str:
    task = outcome.task
    if task == FINISH or prd.tasks[task].acceptance_criteria:
        return "The last iteration said that it was done, but the checks disagree."
    cause = "no file has changed" + ("" if outcome.in_vain else " in the whole run")
    if standing.effort(task).broke:
        cause = "its work broke a check"
    return f"The last iteration said that this task was done, but it stays open because {cause}."
