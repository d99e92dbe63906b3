"""What in a run needs a person. The page, the report, the pull request and the terminal all lead with it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from treadle.protocol.drops import PROTECTED
from treadle.protocol.events import AcceptanceCheck, Flake
from treadle.protocol.halts import Reason
from treadle.protocol.text import counted, one_line
from treadle.protocol.value import Value
from treadle.reporting.phrases import HOLDOUT, Tone, how_it_went, outlook
from treadle.reporting.story import Story
from treadle.reporting.tasks import TaskRow

Kind = Literal[
    "failed",
    "failing",
    "question",
    "changed",
    "dropped",
    "open",
    "claimed",
    "flaky",
    "skipped",
    "excused",
    "merge",
]

_TESTS_NAMED = 10


class Entry(Value):
    subject: str = ""
    """A task's title, a check's name or a path."""
    text: str = ""
    task_id: str | None = None
    iteration: int | None = None
    output: str = ""
    """Of the check that fails. Never a holdout's."""
    holdout: bool = False
    tests: tuple[str, ...] = ()
    """Of a flaky check."""

    @property
    def line(self) -> str:
        if self.tests:
            named = self.tests[:_TESTS_NAMED]
            return Flake(name=self.subject, tests=named, more=len(self.tests) - len(named)).label
        subject = f"{self.subject} ({self.task_id})" if self.subject and self.task_id else self.subject
        said = f"{self.text} {HOLDOUT}".strip() if self.holdout else self.text
        return ": ".join(filter(None, [subject, said]))


class Concern(Value):
    kind: Kind
    tone: Tone
    brief: str
    """In two or three words."""
    title: str
    entries: tuple[Entry, ...] = ()


class Attention(Value):
    concerns: tuple[Concern, ...]
    """The most pressing first."""
    why: str
    last_words: str
    """The status's `detail` and `last_summary`, each empty where it would say a thing twice."""

    @property
    def needs_a_person(self) -> bool:
        return any(concern.tone in ("bad", "warn") for concern in self.concerns)


def attention_of(story: Story) -> Attention:
    status = story.status
    finders = (_failed, _failing, _questions, _changed, _dropped, _unverified, _unsure, _merge)
    concerns = tuple(concern for find in finders for concern in find(story))
    failed = [task.change.why for task in _failures(story) if task.change]
    # A waiting call is shown whole, where the detail has one line of it.
    is_told = (status.approvals and status.state == "waiting") or any(
        _says(why, status.detail) for why in failed
    )
    said = [status.detail, *failed, *story.questions]
    last_words = "" if any(_says(text, status.last_summary) for text in said) else status.last_summary
    return Attention(concerns=concerns, why="" if is_told else status.detail, last_words=last_words)


def _says(text: str, words: str) -> bool:
    """Also where `words` were cut short."""
    return one_line(words, 400).removesuffix("…") in one_line(text, 2_000)


def _failures(story: Story) -> list[TaskRow]:
    return [task for task in story.tasks.get("set_aside", ()) if not task.waits_for]


def _failed(story: Story) -> Iterator[Concern]:
    waiting = Counter(task.waits_for for task in story.tasks.get("set_aside", ()) if task.waits_for)
    entries = [
        _of_task(task, f"It holds up {counted(waiting[task.id], 'task')}." if waiting[task.id] else "")
        for task in _failures(story)
    ]
    if entries:
        brief = f"{counted(len(entries), 'task')} failed"
        title = f"{brief}, holding up {waiting.total():,} more" if waiting else brief
        yield Concern(kind="failed", tone="bad", brief=brief, title=title, entries=tuple(entries))


def _failing(story: Story) -> Iterator[Concern]:
    """While a run works, a check that fails is only what is left to do."""
    entries = [
        _showing(Entry(subject=one.name, text=one.remark), one.latest)
        for one in story.criteria
        if story.halted and not one.passed
    ]
    if story.status.reason is Reason.SETUP_FAILED:
        # That halt's own words end with the output.
        entries = [one.but(output="") if _says(story.status.detail, one.output) else one for one in entries]
    if entries:
        title = f"{counted(len(entries), 'check')} {'fails' if len(entries) == 1 else 'fail'}"
        yield Concern(kind="failing", tone="bad", brief=title, title=title, entries=tuple(entries))


def _questions(story: Story) -> Iterator[Concern]:
    entries = (Entry(text=q.text, task_id=q.task_id, iteration=q.iteration) for q in story.open_questions)
    yield from _counting("question", "open question", "", entries)


def _changed(story: Story) -> Iterator[Concern]:
    changes = (change for change in story.status.test_changes if story.halted and not change.answer)
    entries = (Entry(subject=change.path) for change in changes)
    yield from _counting("changed", "changed test", " to approve", entries)


def _dropped(story: Story) -> Iterator[Concern]:
    dropped = story.dropped or {path: [] for path in story.status.dropped}
    entries = (
        Entry(
            subject=path,
            text=story.why_dropped.get(path, PROTECTED if by else ""),
            iteration=max(by, default=None),
        )
        for path, by in dropped.items()
    )
    yield from _counting("dropped", "dropped change", ", left out of the branch", entries)


def _unverified(story: Story) -> Iterator[Concern]:
    if story.halted and any(row.role != "plan" for row in story.finished):
        # Those that were begun have something to show.
        left = sorted(story.tasks.get("open", ()), key=lambda task: not task.iterations)
        yield from _counting("open", "open task", "", map(_of_task, left))
    claimed = map(_of_task, story.tasks.get("claimed", ()))
    yield from _counting("claimed", "unverified task", ", done only on the agent's word", claimed)


def _unsure(story: Story) -> Iterator[Concern]:
    """Where a pass shows less than it seems to."""
    status = story.status
    flaky = (Entry(subject=name, tests=tests) for name, tests in story.flaky.items())
    yield from _counting("flaky", "flaky check", ", which both passed and failed on the same files", flaky)
    if total := sum(status.skipped.values()):
        skipped = (
            Entry(text=f"{counted(n, 'test')} of the check {name!r}") for name, n in status.skipped.items()
        )
        title = counted(total, "skipped test")
        yield Concern(kind="skipped", tone="warn", brief=title, title=title, entries=tuple(skipped))
    # The status names only the first few.
    checks = (one.latest for one in story.criteria if one.latest and one.latest.excused)
    tests = sorted({test for check in checks for test in check.failures}) or status.excused
    excused = (Entry(subject=test) for test in tests)
    yield from _counting("excused", "excused test", ", failing as at the start", excused)


def _merge(story: Story) -> Iterator[Concern]:
    """A branch with changed tests that wait is not one to merge."""
    if (merge := story.status.merge) and not story.status.test_changes:
        brief = {"conflicts": "does not merge", "merged": "merged"}.get(merge.state, "merges cleanly")
        yield Concern(
            kind="merge", tone="bad" if merge.conflicts else "good", brief=brief, title=outlook(merge)
        )


def _counting(kind: Kind, noun: str, rest: str, entries: Iterable[Entry]) -> Iterator[Concern]:
    if found := tuple(entries):
        brief = counted(len(found), noun)
        yield Concern(kind=kind, tone="warn", brief=brief, title=brief + rest, entries=found)


def _of_task(task: TaskRow, remark: str = "") -> Entry:
    check = next(iter(task.failing), None)
    fails = (
        f"The check {one_line(check.name, 40)!r} fails: {how_it_went(check).removesuffix('.')}."
        if check
        else ""
    )
    why = task.why if task.why.endswith((".", "?", "!", "…")) or not task.why else f"{task.why}."
    last = task.iterations[-1].number if task.iterations else None
    text = " ".join(filter(None, [why, fails, remark]))
    return _showing(Entry(subject=task.title, text=text, task_id=task.id, iteration=last), check)


def _showing(entry: Entry, check: AcceptanceCheck | None) -> Entry:
    return entry.but(output=check.output, holdout=check.holdout, iteration=check.iter) if check else entry
