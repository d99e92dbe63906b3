"""The prompts. The system prompt pins the PRD and never varies within a run; the rest is this iteration's."""

import re
from collections.abc import Sequence

from treadle.core import handoff_record as handoffs
from treadle.core import measure
from treadle.core.assignment import Prompt
from treadle.core.handoff_record import HandoffRecord, LoggedChoice
from treadle.core.plan import lines, task_at
from treadle.core.preparation import pending_tests
from treadle.core.results import CheckResult
from treadle.core.trim import trim
from treadle.prd.schema import Agent, Criterion, LoadedPrd, Prd
from treadle.prompts.file_map import file_map
from treadle.protocol.events import Flake
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.state import RunState
from treadle.protocol.tasks import closed_count
from treadle.protocol.text import counted, shorten
from treadle.protocol.value import Value

_FAILURE_CHARACTERS = 16_000
_MOST_FAILURES = 12

_WORKDIR = (
    "You start in {} of the repository, and the checks run there. The loop names files from the "
    "repository's root."
)
_DEPENDENCIES = (
    "The loop installs them and updates lock files; your own commands may have no network. To add or upgrade "
    "one, write its version in the manifest and {}."
)
_REVERTS = "An iteration that leaves things worse than at their best is taken back whole."
_EXCUSED = "Tests that failed before the run began may go on failing. Leave them alone."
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
    loaded, state, task = briefing.loaded, briefing.state, briefing.task
    return {
        "Your task": _join([_task(loaded.prd, task), _place_in_the_plan(loaded, state.standing, task)]),
        "Its tests": _written_tests(loaded, task),
        "Instructions from the user, which outrank all notes": _bullets(briefing.steering),
        "Handoff": handoffs.render(briefing.record, briefing.decisions),
        "From the loop": _bullets(briefing.remarks),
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
        "The task to split": _join([_SPLIT, _task(prd, briefing.task)]) if stalled else "",
        "Instructions and answers from the user": _bullets(briefing.steering),
        "Handoff": handoffs.render(briefing.record, briefing.decisions),
        "From the loop": _bullets(briefing.remarks),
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
        "Other open tasks, which your tests must not need": _bullets(others[:_MOST_FAILURES]),
        "A dispute": _DISPUTED.format(files=", ".join(written.files), dispute=fenced(dispute))
        if written
        else "",
        "Instructions from the user": _bullets(briefing.steering),
        "Decisions": handoffs.render(None, briefing.decisions),
        "From the loop": _bullets(briefing.remarks),
        "What the checks gave": _failures(briefing.taken_back),
        "Test files": file_map(briefing.files),
    }


def for_the_reviewer(briefing: Briefing) -> dict[str, str]:
    prd = briefing.loaded.prd
    return {
        "The task under review": _task(prd, briefing.task),
        "Why it has no tests": _why_untested(briefing.loaded, briefing.task),
        "Instructions from the user": _bullets(briefing.steering),
        "What to look for": prd.review.instructions or "" if prd.review else "",
        "Existing tests that it asks to change, which a person will review too": _bullets(briefing.asked),
        "The change": fenced(briefing.diff) if briefing.diff else "No file changed.",
    }


def compose(words: str, statuses: str, agent: Agent, loaded: LoadedPrd, sections: dict[str, str]) -> Prompt:
    system = _join([words, _how_to_hand_off(agent, statuses), _pinned(loaded)])
    return Prompt(system=system, user=_join([_section(title, body) for title, body in sections.items()]))


def offering_setup(prompt: Prompt, agent: Agent, prd: Prd) -> Prompt:
    if prd.setup is None:
        return prompt
    then = (
        "call the setup tool"
        if agent.traits.builtin
        else 'hand off with the status "continue": the next iteration starts with it installed'
    )
    section = _section("Dependencies", _DEPENDENCIES.format(then))
    return prompt.but(system=_join([prompt.system, section]), offers_setup=True)


def _how_to_hand_off(agent: Agent, statuses: str) -> str:
    if agent.traits.builtin:
        return f"Before you end your turn, hand off with the tool for it. {statuses}"
    return (
        "Before you end, write a JSON object to the file that the environment variable TREADLE_HANDOFF_FILE "
        'names. Give it "status" and "summary" and, where they help, "failed", "next", "questions" (three at '
        f'most) and "decisions" (objects with "topic" and "decision"). {statuses}'
    )


def _pinned(loaded: LoadedPrd) -> str:
    prd, progress = loaded.prd, loaded.prd.progress
    better = "lower" if progress and progress.direction == "down" else "higher"
    return _join(
        [
            _section("Goal", prd.goal),
            _section("Working folder", "" if prd.workdir == "." else _WORKDIR.format(prd.workdir)),
            _section("Acceptance criteria", _criteria(prd.acceptance_criteria)),
            _section("Measure", f"`{progress.run}` prints it; {better} is better." if progress else ""),
            _section("Excused", _EXCUSED if prd.allow_failing else ""),
            _section("Regressions", _REVERTS if prd.on_regression == "revert" else ""),
            _section("Out of scope", _bullets(prd.out_of_scope)),
            _section("Also protected (a leading ! releases a file)", _bullets(prd.protected)),
            _section("If the same failure keeps coming back", prd.escalation.on_repeated_failure or ""),
            _section("Context", loaded.body.strip()),
            _section("What the plan assumes", _bullets(loaded.preparation.assumptions)),
        ]
    )


def _criteria(criteria: Sequence[Criterion]) -> str:
    def line(criterion: Criterion) -> str:
        often = f" (must pass {criterion.repeat} times in a row)" if criterion.repeat > 1 else ""
        if criterion.holdout:
            return f"- {criterion.name} (a hidden check: you learn only whether it passes){often}"
        named = "" if criterion.name == criterion.run else f"{criterion.name}: "
        return f"- {named}`{criterion.run}`{often}"

    return "\n".join(map(line, criteria))


def _task(prd: Prd, index: int) -> str:
    if index == FINISH:
        return "Reach the goal, so that every acceptance criterion passes."
    task = prd.tasks[index]
    own = _criteria(task.acceptance_criteria)
    return _join(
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
    return _join([f"{words} {answered if written.dispute else _MAY_DISPUTE}", _said(written.summary)])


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
    return _join([*map(report, shown), f"Also failing: {others}" if others else ""])


def _flaky(flakes: Sequence[Flake]) -> str:
    return f"{_FLAKY}\n{_bullets([flake.label for flake in flakes[:_MOST_FAILURES]])}" if flakes else ""


def _budget(state: RunState, elapsed: float) -> str:
    caps, spent = state.ledger.caps, state.ledger.spent
    money = "" if caps.cost is None else f"${max(caps.cost - spent.cost, 0):.2f}, "
    return (
        f"This is iteration {state.iteration} of at most {caps.iterations}. The run has {money}"
        f"{max(caps.tokens - spent.tokens, 0):,} tokens and {max(caps.seconds - elapsed, 0) / 60:.0f} "
        f"minutes left. This iteration ends after {caps.iteration_seconds / 60:g} minutes or "
        f"{caps.iteration_tokens:,} tokens; its files are kept."
    )


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip()}\n{fence}"


def _section(title: str, body: str) -> str:
    return f"# {title}\n{body}" if body else ""


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(handoffs.indented(f"- {item}") for item in items)


def _join(parts: Sequence[str]) -> str:
    return "\n\n".join(part for part in parts if part)
