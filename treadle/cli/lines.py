"""Events and statuses as lines for a person. Nothing from a run is ever read as markup."""

from collections.abc import Iterator

from rich.cells import chop_cells
from rich.text import Text

from treadle.cli.folding import fold
from treadle.prompts.roles import ROLES
from treadle.protocol import events as e
from treadle.protocol.drops import described
from treadle.protocol.ending import How
from treadle.protocol.standing import CheckMark
from treadle.protocol.status import Status
from treadle.protocol.steps import ShownCall
from treadle.protocol.text import one_line, run_on, shorten
from treadle.reporting.phrases import (
    DONE_TO,
    compact,
    cut_notice,
    duration,
    money,
    nearly_spent,
    number,
    wish,
)
from treadle.reporting.tries import of_try, row_of

TONES = {"good": "green", "bad": "red", "warn": "yellow", "live": "cyan", "plain": "default"}
_RESULTS: dict[e.IterationResult, str] = {
    "progress": "green",
    "no_progress": "yellow",
    "worse": "red",
    "reverted": "red",
    "conflict": "yellow",
    "sent_back": "yellow",
    "unchecked": "default",
    "planned": "cyan",
    "tested": "cyan",
    "untested": "yellow",
}
INDENT = 5
# With less room than this beside its figures, an iteration's summary goes below them.
_LEAST_ROOM = 40
_TASKS_SHOWN = 20
_TASKS_IN_FULL = 6


def headline(event: e.Event, width: int | None = None) -> Text | None:
    """The line that `run` prints for an event, if it prints one."""
    match event:
        case e.LoopStarted():
            return Text.assemble(
                (event.loop_id, "bold"),
                f"  {one_line(event.goal, 100)}\n",
                (f"{one_line(event.agent)}, from {event.base_commit[:8]} of {one_line(event.repo)}\n", "dim"),
            )
        case e.LoopResumed():
            return _note(f"Resumed by {event.actor}{''.join(f'; {change}' for change in event.changes)}.")
        case e.Baseline():
            return Text.assemble(f"{'baseline':<17}", _score(event.checks, event.progress_metric))
        case e.IterCompleted():
            return Text("\n").join([_iteration(event, width), *_tries(event)])
        case e.Compared():
            return _note(f"Iteration {event.iter} against the best: {event.problem or event.in_words}")
        case e.TaskChanged():
            # Why it has no tests was said when its test writer gave none.
            was_said = event.evidence and event.evidence.why_untested
            reason = event.why.removeprefix(f"Task {event.task_id}: ")
            why = f" ({reason})" if reason and not was_said else ""
            task, state = _task(event.task_id, event.title), event.status.replace("_", " ")
            return _note(f"{task[0].upper()}{task[1:]} is {state}: {event.title}{why}")
        case e.Planned():
            return _plan(event)
        case e.ChangesDropped():
            kept = f" They are kept in {event.ref}." if event.ref else ""
            return _warning(f"Dropped changes to {described(event.drops, 10)}.{kept}")
        case e.BudgetWarning():
            return _warning(f"The {nearly_spent(event)}.")
        case e.ApprovalRequested():
            answers = [f"treadle {verb} {event.loop_id} {event.request}" for verb in ("approve", "deny")]
            waiting = _warning(f"Waiting for approval to {wish(event)}:")
            return Text("\n").join([waiting, shown_call(event, event.loop_id, width), *map(_note, answers)])
        case e.Intervention() if event.action != "kill":
            return _note(f"{DONE_TO[event.action]} by {event.actor}{f': {event.text}' if event.text else ''}")
        case e.Notice():
            return _warning(event.text) if event.level == "warning" else _note(event.text)
        case e.AcceptanceCheck(phase="confirm", passed=False):
            return _warning(f"{event.name} failed in a fresh copy. {event.problem}")
    return None


def step_line(event: e.Event) -> Text | None:
    """The further lines that `logs` prints."""
    match event:
        case e.IterStarted():
            task = (
                f", {_task(event.task_id, event.task_title or '')}: {event.task_title}"
                if event.task_id
                else ""
            )
            which = f", try {event.try_number} of {event.tries}," if event.try_number else ""
            return _note(f"{ROLES[event.role].title} {event.iter}{which} with {event.agent}{task}")
        case e.ModelCall():
            outcome = event.error or f"{event.usage.tokens:,} tokens, {money(event.cost_usd)}"
            return _note(of_try(event.try_number, f"{event.model}: {outcome}"))
        case e.ToolCall():
            gate = "" if event.gate == "allowed" else f" [{event.gate}: {event.rule or event.actor}]"
            return _note(
                of_try(event.try_number, f"{event.label}{gate}{' (failed)' if event.failed else ''}")
            )
        case e.Step():
            return _note(of_try(event.try_number, event.text))
        case e.AcceptanceCheck():
            tests = f"{event.tests.passed} passed, {event.tests.failed} failed" if event.tests else ""
            tests += f", {event.tests.skipped} skipped" if event.tests and event.tests.skipped else ""
            code = f"exit code {event.exit_code}" if event.exit_code and not event.tests else ""
            runs = f"{event.runs} runs" if event.runs > 1 else ""
            flaky = "flaky" if event.flaky else ""
            facts = [f"  {fact}" for fact in (tests, code, runs, flaky, one_line(event.problem)) if fact]
            return Text.assemble(" " * INDENT, mark(event.name, event.passed), *facts)
        case e.Intervention():
            return _note(f"{DONE_TO[event.action]} by {event.actor}: {event.text}")
    return None


def shown_call(call: ShownCall, run_id: str, width: int | None) -> Text:
    """Numbered, so that no line can pass for treadle's own, nor the rest of a long line for a new one."""
    rows = [] if call.whole else [Text(" " * INDENT + cut_notice(run_id), "bold red")]
    for count, line in enumerate(call.lines, 1):
        rows += quoted(line, f"{count:>{INDENT + 2}}", width)
    return Text("\n").join(rows)


def quoted(line: str, label: str, width: int | None, style: str = "") -> Iterator[Text]:
    margin = f"{label} │ "
    for piece in chop_cells(line.expandtabs(4), width - len(margin)) if width and line else [line]:
        # Where a line is folded, `rm a b` must not read as `rm ab`.
        spaces = "␣" * (len(piece) - len(piece.rstrip()))
        yield Text.assemble((margin, "dim"), (piece.rstrip(), style), (spaces, "dim"))
        margin = f"{' ' * len(label)} ┆ "


def _task(task_id: str, title: str) -> str:
    """An id that was made from the title would only say it twice."""
    from treadle.prd.task_graph import id_from

    return "task" if task_id == id_from(title) else f"task {task_id}"


def _plan(plan: e.Planned) -> Text:
    """On one screen: a waiting plan of a few tasks has their descriptions too."""
    margin, whole = " " * INDENT, plan.file and len(plan.tasks) <= _TASKS_IN_FULL
    rows = [_note(f"Task {plan.instead_of} is split into:")] if plan.instead_of else []
    for task in plan.tasks[:_TASKS_SHOWN]:
        after = f" (after {one_line(', '.join(task.depends_on), 80)})" if task.depends_on else ""
        rows.append(
            Text.assemble(margin, (one_line(task.id), "bold"), f"  {one_line(task.title)}", (after, "dim"))
        )
        rows += [Text(margin + one_line(task.description, 300), "dim")] if whole and task.description else []
    rows += [_note(f"and {len(plan.tasks) - _TASKS_SHOWN:,} more")] if len(plan.tasks) > _TASKS_SHOWN else []
    rows += [_note(f"Assumed: {assumption}") for assumption in plan.assumptions]
    rows += [Text(f"{margin}To change the plan, edit {one_line(plan.file, 1_000)}")] if plan.file else []
    return Text("\n").join(rows)


def folded(text: Text, width: int | None, indent: int) -> Text:
    """`fold` for every line, with the styles kept."""
    pieces = []
    for line in text.split(allow_blank=True):
        line.rstrip()
        end = 0
        for piece in fold(line.plain, width, indent):
            words = piece[indent:] if end else piece
            start = line.plain.index(words, end)
            end = start + len(words)
            pieces.append(Text.assemble(" " * (len(piece) - len(words)), line[start:end]))
    return Text("\n").join(pieces)


def spend(status: Status) -> str:
    cap = "" if status.max_cost_usd is None else f" of {money(status.max_cost_usd)}"
    return f"{money(status.cost_usd, status.cost_status)}{cap}, {compact(status.tokens_used)} tokens"


def _iteration(event: e.IterCompleted, width: int | None) -> Text:
    errored = event.ending not in (How.FINISHED, How.STOPPED, How.LIMIT, How.ALLOWANCE)
    label, colour = (event.result.replace("_", " "), _RESULTS[event.result])
    if errored and event.result == "no_progress":
        label, colour = "error", "red"
    trouble = event.detail if event.ending is not How.FINISHED else ""
    words = run_on(trouble or event.handoff.summary)
    figures = Text.assemble(
        f"{event.iter:>3}  ",
        (f"{label:<12}", colour),
        _score(event.checks, event.progress_metric),
        (f"{money(event.cost_usd):>7} {duration(event.duration_s):>7}  ", "dim"),
    )
    room = len(words) if width is None else width - len(figures)
    if room >= len(words) or (room >= _LEAST_ROOM and not trouble):
        return figures + shorten(words, room)
    below = words if trouble else shorten(words, room + len(figures) - INDENT)
    return figures + f"\n{' ' * INDENT}{below}"


def _tries(event: e.IterCompleted) -> Iterator[Text]:
    """In the columns of the iteration's own line. Agents are named only where they differ."""
    rows = [row_of(event, one) for one in event.tries]
    for_measure = max((len(row.measure) for row in rows), default=0)
    for_diff = max([7, *(len(row.diff) for row in rows)])
    for one, row in zip(event.tries, rows, strict=True):
        score = _score_columns(row.checks, row.measure.ljust(for_measure))
        figures = f"{f'try {row.number}':<12}{score}{row.cost:>7} {row.diff:>{for_diff}}"
        yield Text(f"{' ' * INDENT}{figures}  {row.outcome}", "" if one.won else "dim")
        if row.agent and len({other.agent for other in rows if other.agent}) > 1:
            yield Text(f"{' ' * (INDENT + 12)}{one_line(row.agent)}", "dim")
    if ref := next((one.ref for one in event.tries if one.ref and not one.won), None):
        yield _note(f"To see a try that did not land: git show {ref}")


def _score(checks: tuple[CheckMark, ...], measure: float | None) -> str:
    if not checks:
        return " " * 26
    return _score_columns(f"{sum(check.passed for check in checks)}/{len(checks)}", number(measure))


def _score_columns(passing: str, measure: str) -> str:
    return f"checks {passing:<5} measure {measure:<4} "


def mark(name: str, passed: bool) -> Text:
    return Text.assemble(("✓ ", "green") if passed else ("✗ ", "red"), one_line(name, 100))


def _note(text: str) -> Text:
    return Text(" " * INDENT + one_line(text, 400), "dim")


def _warning(text: str) -> Text:
    return Text.assemble(("warning: ", "yellow"), one_line(text, 1_000))
