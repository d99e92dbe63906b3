"""The report as GitHub's Markdown, short enough for the body of a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from treadle.core.plan import TaskLine
from treadle.protocol.events import Event
from treadle.protocol.status import Status
from treadle.protocol.text import counted, last_lines, one_line, plain
from treadle.reporting.attention import Attention, attention_of
from treadle.reporting.iterations import IterationRow
from treadle.reporting.phrases import (
    answered,
    compact,
    cut_notice,
    diff_cut_notice,
    duration,
    gain_of,
    headline_of,
    how_to_answer,
    money,
    next_command,
    number,
    work_beyond_the_branch,
)
from treadle.reporting.story import Story, tell
from treadle.reporting.tries import HEADINGS, WITHOUT_HOLDOUTS, row_of

_PULL_REQUEST_LIMIT = 65_000
"""GitHub refuses a body of more than 65,536 characters."""

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")
# GitHub finds mentions, issues to close, links and emoji after it has undone the escapes.
_LIVE = re.compile(
    r"(?<=@)(?<![a-z0-9]@)(?=\w)|(?<=#)(?=\d)|(?<=\bGH-)(?=\d)|(?<=:)(?=//|[\w+-]+:)|(?<=\bwww)(?=\.)", re.I
)
_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 40
_OUTPUT = 800


def render_markdown(
    status: Status,
    events: Iterable[Event],
    tasks: Sequence[TaskLine] = (),
) -> str:
    """Long lists are cut, as far as it takes to fit, and say how much was left out."""
    story = tell(status, events, tasks)
    rows = 1024
    while (
        len(text := "\n\n".join(filter(None, _blocks(story, rows))) + "\n") > _PULL_REQUEST_LIMIT and rows > 1
    ):
        rows //= 2
    return text


def inert(text: str, limit: int = 300) -> str:
    """One line that Markdown shows as it is, in a paragraph, a list or a table."""
    inert = _LIVE.sub("\N{ZERO WIDTH SPACE}", one_line(text, limit))
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", inert))


def _blocks(story: Story, rows: int) -> Iterator[str]:
    status, attention = story.status, attention_of(story)
    yield f"# {headline_of(status).text}: {inert(status.goal or status.loop_id, 160)}"
    yield inert(attention.why, 1000)
    yield from _to_review(attention, rows)
    yield _table(["Run", inert(status.loop_id)], list(_facts(story)), 20)
    if attention.last_words:
        yield f"**The agent's last summary:** {inert(attention.last_words, 1500)}"
    if command := next_command(status):
        yield f"Next: `{command}`"
    yield from _changed_tests(status, rows)
    yield from _checks(story, rows)
    yield from _tasks(story, rows)
    yield from _changes(story, rows)
    yield from _timeline(story, rows)
    yield from _tries(story, rows)
    if story.happenings:
        yield "## Notices and interventions"
        yield _list(list(_happenings(story)), rows)


def _to_review(attention: Attention, rows: int) -> Iterator[str]:
    if attention.concerns:
        yield "## To review"
    for concern in attention.concerns:
        yield f"**{inert(concern.title, 600)}**"
        items = []
        for entry in concern.entries:
            output = last_lines(plain(entry.output), min(rows * 60, _OUTPUT))
            items.append(inert(entry.line, 1000) + (_in_a_list(output.split("\n")) if output else ""))
        yield _list(items, rows)
    if attention.concerns:
        yield "## The run"


def _in_a_list(lines: Sequence[str]) -> str:
    fence = _fence("\n".join(lines))
    return "".join(f"\n  {part}" for part in (fence, *lines, fence))


def _fence(text: str) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])


def _changed_tests(status: Status, rows: int) -> Iterator[str]:
    if status.test_changes:
        yield "## Changed tests"
        yield how_to_answer(status)
    for change in status.test_changes[:rows]:
        answer = f" ({inert(answered(change))})" if change.answer else ""
        yield f"**{inert(change.path)}**{answer}: {inert(change.why, 1_000)}"
        shown = change.diff[: rows * 60]
        fence = _fence(shown)
        yield f"{fence}diff\n{shown}\n{fence}"
        if not change.whole or shown != change.diff:
            yield inert(diff_cut_notice(change, status), 1_000)
    if len(status.test_changes) > rows:
        yield f"`treadle status {status.loop_id}` shows {len(status.test_changes) - rows:,} more."


def _happenings(story: Story) -> Iterator[str]:
    """The latest first. A command is given whole or not at all, and leaves room for the rest."""
    room, run_id = _PULL_REQUEST_LIMIT // 2, story.status.loop_id
    for entry in reversed(story.happenings):
        line = f"{entry.time:%Y-%m-%d %H:%M} UTC: {inert(entry.text)}"
        if call := entry.call:
            block = _in_a_list(call.lines)
            fits = len(block) <= room
            room -= len(block) * fits
            line += ("" if call.whole and fits else f". {cut_notice(run_id)}") + (block if fits else "")
        yield line


def _facts(story: Story) -> Iterator[list[str]]:
    status = story.status

    def of(used: str, cap: str | None) -> str:
        return f"{used} of {cap}" if cap else used

    if status.reason:
        yield ["Reason", f"`{status.reason}`"]
    if story.criteria:
        yield ["Checks", f"{story.checks_line} pass"]
    if story.tasks:
        yield ["Tasks", story.tasks_line]
    if story.measures and not story.counts_tasks:
        better = "lower" if story.lower_is_better else "higher"
        change = f"{number(story.measures[0])} → {number(story.measure)}"
        yield ["Measure", f"{change} ({better} is better) {_chart(story.measures)}"]
    if gain := gain_of(status):
        yield ["Gain", inert(gain, 500)]
    cost_cap = money(status.max_cost_usd) if status.max_cost_usd else None
    costs = [done.cumulative_cost_usd for done in story.finished if done.cumulative_cost_usd]
    chart = _chart(costs, (0, max([status.max_cost_usd or 0, *costs])))
    yield ["Cost", f"{of(money(status.cost_usd, status.cost_status), cost_cap)} {chart}"]
    token_cap = compact(status.max_tokens_total) if status.max_tokens_total else None
    yield ["Tokens", of(compact(status.tokens_used), token_cap)]
    iterations = of(f"{status.iter:,}", f"{status.max_iterations:,}" if status.max_iterations else None)
    yield ["Iterations", f"{iterations} in {duration(status.elapsed_s)}"]
    if status.commit:
        yield ["Branch", f"{inert(status.branch)} at {status.commit[:10]}"]
    if elsewhere := work_beyond_the_branch(status):
        yield ["Other work", inert(elsewhere)]
    if status.best_commit not in (None, status.commit):
        yield ["Best commit", str(status.best_commit)[:10]]
    if story.contact:
        yield ["Contact", inert(story.contact)]


def _checks(story: Story, rows: int) -> Iterator[str]:
    words = {True: "passed", False: "failed", None: ""}
    table = [
        [inert(c.name), "passes" if c.passed else "**fails**", words[c.passed_at_start], inert(c.remark)]
        for c in story.criteria
    ]
    if table:
        yield "## Checks"
        yield _table(["Criterion", "Now", "At the start", "Detail"], table, rows)


def _tasks(story: Story, rows: int) -> Iterator[str]:
    table = [
        [inert(task.id, 60), inert(task.title, 160), status.replace("_", " "), inert(task.remark, 1000)]
        for status, tasks in story.tasks.items()
        for task in tasks
    ]
    if table:
        yield "## Tasks"
        yield _table(["Id", "Task", "Status", "Evidence"], table, rows)
    if story.assumptions:
        yield "**The plan assumes:**\n" + _list([inert(one, 500) for one in story.assumptions], rows)


def _changes(story: Story, rows: int) -> Iterator[str]:
    if diff := story.diff:
        yield "## Changes"
        yield f"{counted(diff.files, 'file')} changed, +{diff.insertions:,} -{diff.deletions:,}"
        yield _list([inert(path) for path in diff.paths], rows, diff.files)


def _timeline(story: Story, rows: int) -> Iterator[str]:
    if story.iterations:
        yield "## Iterations"
        table = [_iteration(story, iteration) for iteration in story.iterations[: -rows - 1 : -1]]
        yield _table(
            ["#", "Result", "Measure", "Cost", "Time", "Handoff"], table, rows, len(story.iterations)
        )


def _iteration(story: Story, iteration: IterationRow) -> list[str]:
    start = [str(iteration.number), story.result_of(iteration)[0]]
    if (done := iteration.done) is None:
        return [*start, "", "", "", inert(iteration.task)]
    handoff = done.handoff
    parts = [
        iteration.task and f"**{inert(iteration.task, 100)}**",
        inert(iteration.trouble),
        f"Against the best: {iteration.compared.in_words}." if iteration.compared else "",
        inert(handoff.summary),
        handoff.failed and f"Did not work: {inert(handoff.failed)}",
        handoff.next and f"Next: {inert(handoff.next)}",
    ]
    measure = "" if done.progress_metric is None else number(done.progress_metric)
    return [*start, measure, money(done.cost_usd), duration(done.duration_s), " ".join(filter(None, parts))]


def _tries(story: Story, rows: int) -> Iterator[str]:
    table = [
        [str(done.iter), *map(inert, row_of(done, one)), f"`{one.ref}`" if one.ref else ""]
        for done in reversed(story.finished)
        for one in done.tries
    ]
    if table:
        yield "## Tries"
        yield WITHOUT_HOLDOUTS if any(row.has_holdouts for row in story.iterations) else ""
        yield _table(["#", *HEADINGS, "Kept under"], table, rows)


def _table(heads: list[str], table: list[list[str]], rows: int, total: int = 0) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *table[:rows]]]
    return "\n".join(lines) + _more(max(total, len(table)) - len(table[:rows]))


def _list(items: list[str], rows: int, total: int = 0) -> str:
    return "\n".join(f"- {item}" for item in items[:rows]) + _more(max(total, len(items)) - len(items[:rows]))


def _more(count: int) -> str:
    return (
        f"\n\n…and {count:,} more. The page that `treadle report` writes has them all." if count > 0 else ""
    )


def _chart(values: list[float], scale: tuple[float, float] | None = None) -> str:
    if len(values) < 3:
        return ""
    low, high = scale or (min(values), max(values))
    width = min(len(values), _CHART_WIDTH)
    picked = [values[round(i * (len(values) - 1) / (width - 1))] for i in range(width)]
    return "".join(_BARS[round((value - low) / (high - low or 1) * (len(_BARS) - 1))] for value in picked)
