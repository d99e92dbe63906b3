"""What `status` prints, and a run as it ends."""

from collections.abc import Iterator

from rich.text import Text

from treadle.cli.folding import terminal_width
from treadle.cli.lines import TONES, folded, mark, quoted, shown_call, spend
from treadle.protocol import events as e
from treadle.protocol.changed_tests import ChangedTest
from treadle.protocol.halts import Reason
from treadle.protocol.status import Status
from treadle.protocol.steps import ApprovalRequest
from treadle.protocol.text import counted, one_line, plain
from treadle.reporting.attention import Attention, Concern, attention_of
from treadle.reporting.phrases import (
    answered,
    diff_cut_notice,
    duration,
    ending,
    evidence_line,
    gain_of,
    has_landed_work,
    headline_of,
    how_to_answer,
    is_undelivered,
    next_command,
    wish,
    work_beyond_the_branch,
)
from treadle.reporting.story import tell

Row = tuple[str, Text | str | None]

_LABEL_WIDTH = 11
# Rows that people copy, so no line break may be put into them.
_UNBROKEN = ("history", "request", "next")
_MOST_ENTRIES = 6
_MOST_CHECKS = 12
_LINES_OF_OUTPUT = 4


def summary(status: Status, ui_url: str | None = None, attention: Attention | None = None) -> Text:
    """Why the run ended or what it is doing, what to review, what it cost, and what to type next."""
    words, width = headline_of(status), terminal_width()
    halt = status if isinstance(status, e.LoopHalt) else None
    attention = attention or attention_of(tell(status, [halt] if halt else []))
    reason = f" ({status.reason})" if status.reason and status.reason is not Reason.ACCEPTED else ""
    why = Text.assemble((words.text, f"bold {TONES[words.tone]}"), f"{reason}. {plain(attention.why)}")
    told = {entry.subject for one in attention.concerns if one.kind == "failing" for entry in one.entries}
    checks = sorted((one for one in status.checks if one.name not in told), key=lambda one: one.passed)
    rows: list[Row] = [
        *(row for concern in attention.concerns for row in _concern(concern, status, width)),
        (
            "checks",
            Text("\n" + " " * _LABEL_WIDTH).join(mark(c.name, c.passed) for c in checks[:_MOST_CHECKS]),
        ),
        ("tasks", ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in status.tasks if count)),
        *(
            ("", one_line(f"{one.task_id}: {evidence_line(one, named=3)}", 500))
            for one in (halt.evidence if halt else ())
            if one.checks
        ),
        ("gain", gain_of(status)),
        ("last", one_line(attention.last_words, 300)),
        ("spent", f"{spend(status)}, {counted(status.iter, 'iteration')}, {duration(status.elapsed_s)}"),
        ("branch", _branch(status, halt)),
        ("ready", f"{status.ready.branch} at {status.ready.commit[:8]}" if status.ready else None),
        ("work", work_beyond_the_branch(status)),
        ("request", one_line(halt.pull_request or "") if halt else None),
        *(("approve", _request(ask, status.loop_id, width)) for ask in status.approvals),
        *(("review", _changed_test(change, status, width)) for change in status.test_changes),
        ("answer", how_to_answer(status)),
        ("history", ui_url),
        ("next", Text(next_command(status) or "", "bold")),
    ]
    shown = [folded(why, width, 2)]
    for label, value in rows:
        if value:
            row = Text.assemble((f"  {label}".ljust(_LABEL_WIDTH), "dim"), value)
            shown.append(folded(row, None if label in _UNBROKEN else width, _LABEL_WIDTH))
    return Text("\n").join(shown)


def _concern(concern: Concern, status: Status, width: int | None) -> Iterator[Row]:
    if concern.kind == "changed":
        # Their diffs come last, beside the commands that answer them.
        return
    shown, left = concern.entries[:_MOST_ENTRIES], len(concern.entries[_MOST_ENTRIES:])
    if not shown or (left and concern.kind in ("claimed", "open")):
        yield concern.kind, one_line(concern.title, 500)
        return
    if concern.kind in ("dropped", "excused"):
        yield concern.kind, one_line(", ".join(entry.subject for entry in concern.entries), 1_000)
        return
    for position, entry in enumerate(shown):
        line = one_line(entry.line, 600)
        rows = [Text.assemble(("✗ ", "red"), line) if concern.tone == "bad" else Text(line)]
        for text in ending(entry.output, _LINES_OF_OUTPUT):
            rows += quoted(text, " " * (_LABEL_WIDTH - 1), width, "dim")
        yield "" if position else concern.kind, Text("\n").join(rows)
    if left:
        yield "", Text(f"and {left:,} more: see treadle report {status.loop_id}", "dim")


def _changed_test(change: ChangedTest, status: Status, width: int | None) -> Text:
    answer = f" ({answered(change)})" if change.answer else ""
    rows = [Text.assemble((one_line(change.path), "bold"), f"{answer}: {one_line(change.why, 1_000)}")]
    for line in change.lines:
        style = {"+": "green", "-": "red", "@": "dim"}.get(line[:1], "")
        rows += quoted(line.rstrip(), " " * (_LABEL_WIDTH - 1), width, style)
    if not change.whole:
        rows.append(Text(" " * _LABEL_WIDTH + diff_cut_notice(change, status), "bold red"))
    return Text("\n").join(rows)


def _request(ask: ApprovalRequest, run_id: str, width: int | None) -> Text:
    return Text.assemble(f"{ask.id} asks to {wish(ask)}:\n", shown_call(ask, run_id, width))


def _branch(status: Status, halt: e.LoopHalt | None) -> str | None:
    if not status.commit or status.reason is Reason.ALREADY_PASSING:
        return None
    text = f"{status.branch} at {status.commit[:8]}"
    if not has_landed_work(status):
        text += ", with no work on it"
    elif diff := halt.diff if halt else status.merge:
        text += f" ({counted(diff.files, 'file')}, +{diff.insertions} -{diff.deletions})"
    if status.reason is Reason.DRIFT and status.best_commit:
        text += f"; the best commit is {status.best_commit[:8]}"
    return f"{text}, not delivered" if is_undelivered(status) else text
