"""What each role is told of its own turn."""

from collections.abc import Sequence

from treadle.core import handoff_record as handoffs
from treadle.core import measure
from treadle.core.handoff_record import HandoffRecord, LoggedChoice
from treadle.core.plan import lines, task_at
from treadle.core.preparation import pending_tests
from treadle.core.results import CheckResult
from treadle.core.trim import trim
from treadle.prd.schema import LoadedPrd, Prd
from treadle.prompts.file_map import file_map
from treadle.prompts.layout import bullets, criteria_list, fenced, join
from treadle.protocol.events import Flake
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.state import RunState
from treadle.protocol.tasks import closed_count
from treadle.protocol.text import counted, shorten
from treadle.protocol.value import Value

_FAILURE_CHARACTERS = 16_000
_MOST_FAILURES = 12
_SPLIT = (
    "Agents have stalled on this task. Replace it with two or more smaller ones, in order, by another way "
    "if theirs has failed. Its unfinished work may be gone. The last one waits for all the others, and must "
    "pass this task's checks."
)
_TESTS_WRITTEN = (
    "They are written, and frozen, in {files}. Make them pass by doing all that the task asks, also where "
    "they do not look. Your work reaches the branch when they pass and nothing else has broken."
)
_MAY_DISPUTE = (
    "If one is wrong, or no right code can pass it, do not bend the code to it: say why in your handoff's "
    '"dispute". You can do that once.'
)
_CLASHED = "This task had tests, but another task has since added a file or a test of the same name."
_DRAFT = "An earlier try at these tests is in your files: `git status` shows it."
_DISPUTED = (
    "This task has tests already, in {files}. The agent that works on it says that they are wrong:"
    "\n{dispute}\n"
    "Judge that by the task alone. If the tests are right, change nothing, and say why. If not, mend them in "
    "place. The checks stay the same, and must still fail now. A person will review your change."
)
_FLAKY = (
    "These have both passed and failed on the same files. So one failure need not be your doing, and one "
    "pass does not show that you mended it. The work must pass each several times in a row."
)


class Briefing(Value):
    """What the run knows that this turn should."""

    loaded: LoadedPrd
    state: RunState
    task: int
    elapsed: float = 0
    record: HandoffRecord | None = None
    decisions: tuple[LoggedChoice, ...] = ()
    remarks: tuple[str, ...] = ()
    failing: tuple[CheckResult, ...] = ()
    taken_back: tuple[CheckResult, ...] = ()
    flaky: tuple[Flake, ...] = ()
    steering: tuple[str, ...] = ()
    diff: str = ""
    asked: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The repository's."""


def for_the_worker(briefing: Briefing) -> dict[str, str]:
    loaded, state, task, record = briefing.loaded, briefing.state, briefing.task, briefing.record
    written = pending_tests(loaded, task_at(loaded.prd, task))
    if written and record and record.handoff.summary == written.summary:
        record = None  # the test writer's, which is shown with its tests
    return {
        "Your task": join([_task(loaded.prd, task), _place_in_the_plan(loaded, state.standing, task)]),
        "Its tests": _written_tests(loaded, task),
        "Instructions from the user, which outrank all notes": bullets(briefing.steering),
        "Handoff": handoffs.render(record, briefing.decisions),
        "From the loop": bullets(briefing.remarks),
        "Failing checks": _failures(briefing.failing),
        "Checks that failed on the work that was taken back": _failures(briefing.taken_back),
        "Flaky checks": _flaky(briefing.flaky),
        "Progress": _progress(loaded.prd, state.standing),
        "Budget": _budget(state, briefing.elapsed),
    }


def for_the_planner(briefing: Briefing) -> dict[str, str]:
    prd, state = briefing.loaded.prd, briefing.state
    stalled = briefing.task != FINISH
    each = 2 if prd.test_first else 1
    return {
        "The task to split": join([_SPLIT, _task(prd, briefing.task)]) if stalled else "",
        "Instructions and answers from the user": bullets(briefing.steering),
        "Handoff": handoffs.render(briefing.record, briefing.decisions),
        "From the loop": bullets(briefing.remarks),
        "Failing checks": _failures(briefing.failing) if stalled else _failing_already(briefing.failing),
        "Files": file_map(briefing.files),
        "Budget": f"A task takes {counted(each, 'iteration')} or more. {_budget(state, briefing.elapsed)}",
    }


def for_the_test_writer(briefing: Briefing) -> dict[str, str]:
    """It hears no worker's account of the code, so that its tests follow the task alone."""
    loaded, standing, task = briefing.loaded, briefing.state.standing, briefing.task
    written, dispute = pending_tests(loaded, loaded.prd.tasks[task]), standing.effort(task).dispute
    others = [
        line.title
        for n, line in enumerate(lines(loaded.prd.tasks, standing.tasks))
        if n != task and line.status == "open"
    ]
    return {
        "The task to test": _task(loaded.prd, task),
        "Other open tasks, which your tests must not need": bullets(others[:_MOST_FAILURES]),
        "A dispute": _DISPUTED.format(files=", ".join(written.files), dispute=fenced(dispute))
        if written and dispute
        else "",
        "Write them anew": _CLASHED if written and not dispute else "",
        "Instructions from the user": bullets(briefing.steering),
        "Handoff": handoffs.render(
            briefing.record if standing.effort(task).draft else None, briefing.decisions
        ),
        "Your files": _DRAFT if standing.effort(task).draft else "",
        "From the loop": bullets(briefing.remarks),
        "What the checks gave": _failures(briefing.taken_back),
        "Test files": file_map(briefing.files),
    }


def for_the_reviewer(briefing: Briefing) -> dict[str, str]:
    prd = briefing.loaded.prd
    return {
        "The task under review": _task(prd, briefing.task),
        "Why no tests were written before the work": _why_untested(briefing.loaded, briefing.task),
        "Instructions from the user": bullets(briefing.steering),
        "What to look for": prd.review.instructions or "" if prd.review else "",
        "Existing tests that it asks to change, which a person will review too": bullets(briefing.asked),
        "The change": fenced(briefing.diff) if briefing.diff else "No file changed.",
    }


def _task(prd: Prd, index: int) -> str:
    if index == FINISH:
        return "Reach the goal, so that every acceptance criterion passes."
    task = prd.tasks[index]
    own = criteria_list(task.acceptance_criteria)
    return join(
        [
            f"Task {task.id}: {task.title}" + (f" (part of: {task.group})" if task.group else ""),
            task.description,
            f"Its own checks:\n{own}" if own else "",
        ]
    )


def _written_tests(loaded: LoadedPrd, task: int) -> str:
    if (written := pending_tests(loaded, task_at(loaded.prd, task))) is None:
        return ""
    answered = "A test writer has answered a dispute of them, and that answer stands."
    words = _TESTS_WRITTEN.format(files=", ".join(written.files))
    return join([f"{words} {answered if written.dispute else _MAY_DISPUTE}", _said(written.summary)])


def _why_untested(loaded: LoadedPrd, index: int) -> str:
    written = loaded.preparation.tests.get(task.id) if (task := task_at(loaded.prd, index)) else None
    return _said(written.summary) if written and not written.commit else ""


def _said(summary: str) -> str:
    return handoffs.indented(f"From the test writer: {summary}")


def _failing_already(failing: Sequence[CheckResult]) -> str:
    names = shorten(", ".join(check.name for check in failing), 2_000)
    return names and f"These fail already: {names}. The loop has them mended last, so they need no task."


def _place_in_the_plan(loaded: LoadedPrd, standing: Standing, task: int) -> str:
    if not standing.tasks:
        return ""
    alone = "" if task == FINISH else "Work on this task alone. "
    ticks = " The loop ticks them in the task file: leave that as it is." if loaded.task_file else ""
    return f"{alone}Tasks finished: {closed_count(standing.tasks)} of {len(standing.tasks)}.{ticks}"


def _progress(prd: Prd, standing: Standing) -> str:
    if measure.versus_best(prd, standing) <= measure.Versus.WORSE:
        why = measure.why_worse(prd, standing)
        return f"The code is worse than at its best commit, {standing.best_commit[:12]}: {why}."
    if prd.progress and standing.measure is not None:
        return f"The measure is now {measure.shown(standing.measure)}."
    return ""


def _failures(failing: Sequence[CheckResult]) -> str:
    shown = failing[:_MOST_FAILURES]

    def report(check: CheckResult) -> str:
        if check.holdout:
            return f"## {check.name}\nIt failed. Its output is hidden."
        output = trim(check.output, _FAILURE_CHARACTERS // len(shown))
        code = f"Exit code {check.exit_code}." if check.exit_code else ""
        lines = [f"## {check.name}", code, check.problem, fenced(output) if output.strip() else ""]
        return "\n".join(line for line in lines if line)

    others = shorten(", ".join(check.name for check in failing[_MOST_FAILURES:]), 2_000)
    return join([*map(report, shown), f"Also failing: {others}" if others else ""])


def _flaky(flakes: Sequence[Flake]) -> str:
    return f"{_FLAKY}\n{bullets([flake.label for flake in flakes[:_MOST_FAILURES]])}" if flakes else ""


def _budget(state: RunState, elapsed: float) -> str:
    caps, spent = state.ledger.caps, state.ledger.spent
    money = "" if caps.cost is None else f"${max(caps.cost - spent.cost, 0):.2f}, "
    return (
        f"This is iteration {state.iteration} of at most {caps.iterations}. The run has {money}"
        f"{max(caps.tokens - spent.tokens, 0):,} tokens and {max(caps.seconds - elapsed, 0) / 60:.0f} "
        f"minutes left. This iteration ends after {caps.iteration_seconds / 60:g} minutes or "
        f"{caps.iteration_tokens:,} tokens; its files are kept."
    )
