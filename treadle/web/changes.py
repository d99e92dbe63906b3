"""Which of a run's changes a page draws. However large the diff, a page holds only so much of it."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlencode

from markupsafe import Markup

from treadle.checks.protection.rules import is_test
from treadle.git.diffs import FileDiff, Span, files_by_task, files_changed, patches_of
from treadle.git.store import Store
from treadle.protocol.text import visible
from treadle.reporting.story import Story
from treadle.storage.secrets import redact
from treadle.web.patches import CONTEXT, PAGE, Patch

_LINES_AROUND_A_FILE = 10


@dataclass(frozen=True)
class Room:
    """In changed lines, but for `longest`, which is a line's characters."""

    lines: int
    of_one_file: int
    coloured: int
    longest: int = 1_000


RUN_PAGE = Room(lines=1_000, of_one_file=300, coloured=1_000)
DIFF_PAGE = Room(lines=3_000, of_one_file=PAGE // 2, coloured=3_000)
REPORT = Room(lines=100_000, of_one_file=100_000, coloured=8_000)


@dataclass
class ShownFile:
    diff: FileDiff
    pages: list[Markup] = field(default_factory=list)
    """Empty where there was no room for it."""

    @property
    def name(self) -> str:
        return visible(redact(self.diff.path))

    @property
    def size(self) -> int:
        return self.diff.insertions + self.diff.deletions

    @property
    def remark(self) -> str:
        old, new = self.diff.old, self.diff.new
        what = "new" if not old else "deleted" if not new else f"mode {new.mode}" * (old.mode != new.mode)
        return ", ".join(
            filter(
                None,
                [
                    self.diff.was and f"was {visible(redact(self.diff.was))}",
                    what,
                    "binary" * self.diff.binary,
                ],
            )
        )

    @property
    def query(self) -> str:
        """Names it to the dashboard. A path need not be UTF-8."""
        old, new = self.diff.span
        return urlencode({"old": old, "new": new, "file": os.fsencode(self.diff.path).hex()})


@dataclass(frozen=True)
class Diff:
    files: Sequence[ShownFile] = ()

    @property
    def groups(self) -> list[tuple[str, list[ShownFile]]]:
        tests = [file for file in self.files if is_test(file.diff.path)]
        code = [file for file in self.files if not is_test(file.diff.path)]
        return [(name, files) for name, files in (("Tests", tests), ("Code", code)) if files]

    @property
    def is_cut(self) -> bool:
        return any(file.size and not file.pages for file in self.files)

    @property
    def insertions(self) -> int:
        return sum(file.diff.insertions for file in self.files)

    @property
    def deletions(self) -> int:
        return sum(file.diff.deletions for file in self.files)


@dataclass(frozen=True)
class Changes:
    whole: Diff
    """In a run with tasks, only theirs are drawn."""
    by_task: dict[str | None, Diff]


def span_of(story: Story) -> Span | None:
    base, head = story.status.base_commit, story.status.commit
    return (base, head) if base and head else None


async def diff_of(store: Store, span: Span) -> Diff:
    return Diff([ShownFile(one) for one in (await files_changed(store, [span]))[span].values()])


async def diffs_by_task(store: Store, span: Span, story: Story) -> dict[str | None, Diff]:
    known = {task.id for task in story.task_rows}
    task_of = {row.number: row.task_id for row in story.iterations if row.task_id in known}
    found = await files_by_task(store, span, task_of)
    return {task: Diff([ShownFile(one) for one in files]) for task, files in found.items()}


async def changes_of(store: Store, span: Span, story: Story, room: Room) -> Changes:
    whole, by_task = (
        await diff_of(store, span),
        await diffs_by_task(store, span, story) if story.tasks else {},
    )
    in_order = [by_task[name] for name in (*(task.id for task in story.task_rows), None) if name in by_task]
    await draw(store, in_order or [whole], room)
    return Changes(whole, by_task)


async def draw(store: Store, diffs: Sequence[Diff], room: Room) -> None:
    """Give their files pages, in order, passing over each that does not fit."""
    chosen, left = [], room.lines
    for file in (file for diff in diffs for _, files in diff.groups for file in files):
        if 0 < file.size <= min(left, room.of_one_file):
            chosen.append(file)
            left -= file.size + _LINES_AROUND_A_FILE
    patches = await patches_of(store, [file.diff for file in chosen], CONTEXT)

    def paint() -> None:
        colour = room.coloured
        # The small files are what people read, so they are the first to get colours.
        for file in sorted(chosen, key=lambda file: file.size):
            patch = Patch(file.diff.path, patches[file.diff])
            for index in range(patch.pages):
                file.pages.append(patch.page(index, coloured=colour > 0, longest=room.longest))
                colour -= min(file.size, PAGE) + _LINES_AROUND_A_FILE

    await asyncio.to_thread(paint)
