"""Markdown checklists, Kiro's `tasks.md` among them: a task is a box with no box beneath it."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from treadle.prd.schema import PRIORITY_WORDS, Task
from treadle.prd.task_files.entry import Entry, TaskFile, passed_over
from treadle.prd.task_files.markdown import Line, read_lines, subject_of
from treadle.prd.task_files.references import References
from treadle.prd.task_graph import refuse_too_many

# T001, **SC-001**:, [AUTH-2], 1.2., Task 3:. A bare number needs its point: "5 verbs work" has no id.
_ID = re.compile(
    r"(?P<open>\*\*|[\[`])?(?:Task )?(?P<id>T\d{1,6}[a-z]?(?:\.\d+)*|[A-Z]{1,10}-\d{1,6}[a-z]?(?:\.\d+)*"
    r"|[A-Z]{1,3}\d{1,6}(?:\.\d+)*(?=[:*\]])|\d{1,4}(?:\.\d{1,4}){1,5}[a-z]?|\d{1,4}(?=[.):]))"
    r"[.):]?(?P<close>\*\*|[\]`])?[.:]?\s+(?:[-\u2013\u2014]\s+)?(?=\S)"
)
_NOT_IDS = re.compile(r"(?:UTF|SHA|ISO|RFC|AES|GPT|CVE|PEP)-")
_PRIORITY = re.compile(
    r"\b(critical|high|medium|low)[ -]priority|priority:? (critical|high|medium|low)", re.I
)
# Context is repeated in each task beneath it, so it has a limit.
_CONTEXT_LENGTH = 1_500
_DEPTH = 10


@dataclass(eq=False)
class _Part:
    """A heading or a list item, with the text that belongs to it."""

    line: Line
    parents: "tuple[_Part, ...]"
    notes: list[str] = field(default_factory=list)
    has_box_beneath: bool = False

    @property
    def is_task(self) -> bool:
        box = self.line.box
        return box is not None and box.counts and bool(box.label) and not self.has_box_beneath

    @cached_property
    def written_id(self) -> str:
        return _split_id(self.line.box.label)[0] if self.line.box else ""

    @cached_property
    def label(self) -> str:
        written = self.line.box.label if self.line.box else self.line.text.lstrip(" \t-*+")
        return (self.line.heading or written).replace("**", "")[:200].strip(": ")

    @cached_property
    def text(self) -> str:
        return re.sub(r"\n{3,}", "\n\n", textwrap.dedent("\n".join(self.notes).expandtabs(4))).strip("\n")


def read(text: str) -> TaskFile:
    lines = read_lines(text)
    parts = _outline(lines)
    leaves = [part for part in parts if part.is_task]
    refuse_too_many(len(leaves))
    # Numbers that start again in each section are no ids.
    uses = Counter(leaf.written_id for leaf in leaves)
    ids = {leaf: leaf.written_id for leaf in leaves if leaf.written_id and uses[leaf.written_id] == 1}
    # A parent's id stands for the tasks beneath it.
    meanings: dict[str, list[str]] = {part.written_id: [] for part in parts if part.written_id}
    for leaf, task_id in ids.items():
        for part in (*leaf.parents, leaf):
            meanings.get(part.written_id, []).append(task_id)
    references = References(meanings)
    entries = tuple(_entry(leaf, ids.get(leaf, ""), references) for leaf in leaves)
    odd = [line.number for line in lines if line.box and not line.box.counts]
    return TaskFile(entries, subject_of(lines), passed_over(odd, "with a mark other than [ ] or [x]"))


def _entry(leaf: _Part, task_id: str, references: References) -> Entry:
    box = leaf.line.box
    assert box
    title = _split_id(box.label)[1] if task_id else box.label
    parents = [parent for parent in leaf.parents if parent.line.level != 1]
    group = " / ".join(parent.label for parent in parents)
    context = [f"Part of: {parent.label}\n{parent.text[:_CONTEXT_LENGTH]}".strip() for parent in parents]
    urgency = _PRIORITY.search(group)
    task = Task(
        id=task_id,
        title=title,
        description="\n\n".join(filter(None, [leaf.text, *context])),
        depends_on=references.dependencies_of(task_id, f"{title}\n{leaf.text}"),
        priority=PRIORITY_WORDS[(urgency[1] or urgency[2]).lower()] if urgency else None,
        group=group or None,
        done=box.ticked,
    )
    return Entry(task, leaf.line.number, (box.flip,))


def _outline(lines: list[Line]) -> list[_Part]:
    parts: list[_Part] = []
    headings: list[_Part] = []
    items: list[_Part] = []
    after_blank = False
    for line in lines:
        if line.level:
            headings = [heading for heading in headings if heading.line.level < line.level]
            headings.append(_Part(line, tuple(headings)))
            parts.append(headings[-1])
            items = []
            continue
        if line.is_item or (line.text and after_blank and not line.in_code):
            # One stray space does not nest an item.
            while items and items[-1].line.indent + 1 >= line.indent:
                items.pop()
        after_blank = not line.text
        if re.fullmatch(r"[-=*_]{3,}", line.text) and not line.in_code:
            continue
        part = _Part(line, (*headings, *items[-_DEPTH:]))
        if line.box and line.box.counts:
            for parent in (*headings, *items[-_DEPTH:]):
                parent.has_box_beneath = True
        else:
            owner = next((item for item in reversed(items) if item.line.box), None)
            if owner or (headings and not line.box and not headings[-1].has_box_beneath):
                (owner or headings[-1]).notes.append(line.text)
        if line.is_item:
            parts.append(part)
            items.append(part)
    return parts


def _split_id(label: str) -> tuple[str, str]:
    match = _ID.match(label)
    if not match or _NOT_IDS.match(match["id"]):
        return "", label
    return match["id"], ("" if match["close"] else match["open"] or "") + label[match.end() :]
