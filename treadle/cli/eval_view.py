"""Showing an evaluation: a line a run as it goes, then the table. With `--json`, words go to stderr."""

import sys
from collections.abc import Iterator, Sequence
from typing import Self

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from treadle.cli.folding import terminal_width
from treadle.cli.lines import TONES, folded
from treadle.cli.view import console
from treadle.evaluation import phrases
from treadle.evaluation.evaluation import Evaluation
from treadle.evaluation.results import Grade, Result, Trial
from treadle.protocol.text import counted, one_line, plain
from treadle.reporting.phrases import compact, duration, money

_MARKS: dict[Grade, str] = {"solved": "✓", "accepted_but_wrong": "!", "failed": "✗", "unscored": "?"}
_LEAST_TITLE = 12


class EvaluationView:
    def __init__(self, evaluation: Evaluation, *, as_json: bool) -> None:
        self._evaluation, self._as_json, self._console = evaluation, as_json, console()
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(
            console=self._console, transient=True, refresh_per_second=8, get_renderable=self._now
        )

    def __enter__(self) -> Self:
        evaluation, cap = self._evaluation, self._evaluation.cap
        caps = [
            "no cap on cost" if cap.cost is None else f"a cap of {money(float(cap.cost))}",
            *([f"{compact(cap.tokens)} tokens"] if cap.tokens else []),
            *([duration(evaluation.hours * 3600)] if evaluation.hours else []),
        ]
        names = ", ".join(one.name for one in evaluation.contenders)
        commits = counted(evaluation.asked.commits, "commit")
        self.say(f"Evaluating {names} on up to {commits}. All runs together have {', '.join(caps)}.")
        for caution in evaluation.cautions:
            self.say(f"warning: {caution}")
        if self._console.is_terminal and not self._as_json:
            self._live.start()
            self._console.show_cursor()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._live.stop()

    def say(self, words: str) -> None:
        if self._as_json:
            print(plain(words), file=sys.stderr)
        else:
            self._print(folded(Text(plain(words)), terminal_width(), 2))

    def show(self, run: Trial) -> None:
        if self._as_json:
            print(run.model_dump_json())
            return
        grade, why = phrases.GRADES[run.grade], f"  {run.detail}" if run.grade == "unscored" else ""
        line = Text.assemble(
            (f"{grade.text:<20}", TONES[grade.tone]), f"{money(run.cost_usd):>8}  {run.loop_id}{why}"
        )
        self._print(folded(line, terminal_width(), 2))

    def sum_up(self, result: Result) -> None:
        if not self._as_json:
            for part in _report(result, terminal_width()):
                self._print(Text("\n") + Text("\n").join(part))
            return
        print(result.model_dump_json())
        if result.reason:
            self.say(f"{result.detail}\n{phrases.way_on(result)}")
        for change in result.changes:
            self.say(phrases.change_line(change))

    def _print(self, text: Text) -> None:
        if self._console.is_terminal:
            self._console.print(text)
        else:
            print(text.plain)

    def _now(self) -> Spinner:
        evaluation = self._evaluation
        words = (
            f"Mining: {counted(len(evaluation.tasks), 'task')} in {counted(len(evaluation.mined), 'commit')}"
        )
        if runner := evaluation.runner:
            records = list(runner.records.values())
            spent = money(float(sum(record.spend.cost for record in records)))
            doing = ", ".join(f"{one.contender.name} on {one.task.commit[:7]}" for one in runner.at_work)
            scored = sum(bool(record.score) for record in records)
            words = f"{scored} of {len(runner.plan)} scored for {spent} · {doing}"
        self._spinner.update(text=Text(one_line(words, max(self._console.width - 3, 10))))
        return self._spinner


def _report(result: Result, width: int | None) -> Iterator[list[Text]]:
    """In paragraphs, with what matters most at the end, where the eye is."""

    def prose(words: str, style: str = "", indent: int = 2) -> Text:
        return folded(Text(plain(words), style), width, indent)

    if result.unused:
        groups = [
            prose(f"{len(group.commits):>5}  {group.sentence} {group.example}".rstrip(), indent=7)
            for group in result.unused
        ]
        yield [prose(f"{phrases.unused_heading(result)}:"), *groups]
    if result.runs:
        legend = "  ".join(f"{mark} {phrases.GRADES[grade].text}" for grade, mark in _MARKS.items())
        yield [*_grid(result, width), prose(legend, "dim")]
    if result.agents[0].tasks:
        yield [*_scores(result, width), prose("In brackets: 95% intervals, over tasks.", "dim")]
        lines = [*map(prose, phrases.ranking(result))]
        lines += [prose(phrases.change_line(one), "red" if one.regressed else "") for one in result.changes]
        yield from [lines] if lines else []
    if result.tasks or result.reason:
        headline = phrases.headline(result)
        why = f" {result.detail}" if result.reason else ""
        last = Text.assemble(
            (headline.text, f"bold {TONES[headline.tone]}"), f". {phrases.extent(result)}{why}"
        )
        yield [
            folded(last, width, 2),
            *([prose(phrases.way_on(result))] if result.reason else []),
            *([Text(f"The page: {plain(result.page)}")] if result.page else []),
        ]


def _scores(result: Result, width: int | None) -> list[Text]:
    """An agent a row, or where that is too wide, a figure a row."""
    names = [Text(f"{agent.rank}. {agent.name}") for agent in result.ranked]
    columns = {
        heading: [Text.assemble(figure, (f" ({span})" if span else "", "dim")) for figure, span in cells]
        for heading, cells in phrases.columns(result)
    }
    for cell, agent in zip(columns["Accepted but wrong"], result.ranked, strict=True):
        cell.style = "red" if agent.accepted_but_wrong else ""
    headings = [Text(heading.upper(), "dim") for heading in ("Agent", *columns)]
    rows = list(zip(names, *columns.values(), strict=True))
    table = _aligned([headings, *rows])
    if width is None or max(line.cell_len for line in table) <= width:
        return table
    labels = [Text(f"  {heading}", "dim") for heading in columns]
    return [
        line for name, *cells in rows for line in (name, *_aligned(list(zip(labels, cells, strict=True))))
    ]


def _grid(result: Result, width: int | None) -> list[Text]:
    def marks(agent: str, commit: str) -> Text:
        runs = result.runs_of(agent, commit)
        return Text.assemble(*((_MARKS[run.grade], TONES[phrases.GRADES[run.grade].tone]) for run in runs))

    names = [agent.name for agent in result.ranked]
    rows = [[Text(task.commit[:7]), *(marks(name, task.commit) for name in names)] for task in result.tasks]
    heading = [Text(words, "dim") for words in ("TASK", *names)]
    taken = max(line.cell_len for line in _aligned([[*row, Text("-")] for row in (heading, *rows)]))
    room = width - taken if width else 80
    titles = [Text(one_line(task.title, room) if room >= _LEAST_TITLE else "") for task in result.tasks]
    return _aligned([[*heading, Text()], *([*row, title] for row, title in zip(rows, titles, strict=True))])


def _aligned(rows: Sequence[Sequence[Text]]) -> list[Text]:
    widths = [max(cell.cell_len for cell in column) + 2 for column in zip(*rows, strict=True)]
    lines = [
        Text().join(
            Text.assemble(cell, " " * (size - cell.cell_len)) for cell, size in zip(row, widths, strict=True)
        )
        for row in rows
    ]
    for line in lines:
        line.rstrip()
    return lines
